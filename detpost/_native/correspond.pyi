"""Keypoint voting and PnP. The tuples are described in csrc/bindings/correspond.cpp."""

from typing import Any

from detpost._native import Context

MOST_INSTANCES: int

def take_census(context: Context, counted: tuple[Any, ...], /) -> None: ...
def vote_keypoints(
    context: Context,
    counted: tuple[Any, ...],
    chosen: tuple[int, int, int],
    field: tuple[Any, ...],
    class_channels: int,
    rules: tuple[Any, ...],
    instances: int,
    keypoints: int,
    /,
) -> None: ...
def poses_from_keypoints(
    context: Context,
    points: int,
    count: int,
    keypoints: int,
    cameras: int,
    rules: tuple[int, int, float, int],
    rows: int,
    /,
) -> None: ...
def poses_from_map(
    context: Context,
    counted: tuple[Any, ...],
    chosen: tuple[int, int, int],
    coordinates: tuple[Any, ...],
    cameras: int,
    rules: tuple[int, int, float, int],
    rows: int,
    /,
) -> None: ...
