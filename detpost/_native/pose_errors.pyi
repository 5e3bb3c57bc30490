"""Errors between two poses of a model. A sequence has a struct's addresses, then its sizes."""

from collections.abc import Sequence

def mean_distances(pairs: Sequence[int], threads: int, errors: int, /) -> None: ...
def largest_distances(
    pairs: Sequence[int], symmetries: int, count: int, projected: bool, threads: int, errors: int, /
) -> None: ...
def nearest_distances(pairs: Sequence[int], limits: int, threads: int, errors: int, /) -> None: ...
def render_depth(
    mesh: Sequence[int], projection: int, height: int, width: int, depths: int, /
) -> None: ...
def surface_discrepancies(
    mesh: Sequence[int],
    estimated: int,
    truth: int,
    image: Sequence[int],
    margin: float,
    tolerances: int,
    count: int,
    errors: int,
    /,
) -> None: ...
