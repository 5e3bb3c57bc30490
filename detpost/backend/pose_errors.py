"""Errors between two poses of a model. CPU only. See csrc/cpu/match/pose_errors.h and depth.h.

A pose is a (3, 4) matrix [R | t], and `estimated` and `true` are (P, 3, 4).
"""

from collections.abc import Callable

import numpy as np

from detpost.backend.devices import get_threads
from detpost.backend.extension import native
from detpost.base.arrays import Array
from detpost.base.errors import InputError

_LONGEST_SIDE = 2**24


def mean_distances(points: Array, estimated: Array, true: Array) -> Array:
    """(P,) ADD."""
    return _errors(native.pose_errors.mean_distances, points, estimated, true)


def nearest_distances(
    points: Array, estimated: Array, true: Array, limits: Array = np.nan
) -> Array:
    """(P,) ADD-S. With a limit other than NaN, an error is only sure to be on its right side."""
    limits = _doubles(np.broadcast_to(limits, len(true)))
    measure = native.pose_errors.nearest_distances
    return _errors(measure, points, estimated, true, native.address_of(limits))


def largest_distances(
    points: Array, estimated: Array, true: Array, symmetries: Array, intrinsics: Array = None
) -> Array:
    """(P,) MSSD at the best of `symmetries` (S, 3, 4); with `intrinsics` (P, 3, 3), MSPD."""
    if intrinsics is not None:
        estimated, true = intrinsics @ estimated, intrinsics @ true
    symmetries = _doubles(symmetries).reshape(-1, 12)
    further = native.address_of(symmetries), len(symmetries), intrinsics is not None
    return _errors(native.pose_errors.largest_distances, points, estimated, true, *further)


def _errors(
    measure: Callable[..., None], points: Array, estimated: Array, true: Array, *further: int
) -> Array:
    if np.ndim(points) != 2 or np.shape(points)[1] != 3 or not np.size(points):
        raise InputError(f"a model's points must have shape (N, 3), got {np.shape(points)}.")
    if not np.abs(points).max() < 1e15:
        raise InputError("a model has a point that is NaN, infinite or absurdly far away.")
    errors = np.empty(len(true))
    arrays = _doubles(points), *(_doubles(p).reshape(len(errors), 12) for p in (estimated, true))
    pairs = [*map(native.address_of, arrays), len(points), len(errors)]
    measure(pairs, *further, get_threads(), native.address_of(errors))
    return errors


class Renderer:
    """Draws the depth of a mesh. Pixel (x, y) is sampled at (x + 0.5, y + 0.5)."""

    def __init__(self, vertices: Array, triangles: Array) -> None:
        vertices = _doubles(vertices).reshape(-1, 3)
        triangles = np.ascontiguousarray(triangles, np.int64).reshape(-1, 3)
        if len(triangles) and not 0 <= triangles.min() <= triangles.max() < len(vertices):
            raise InputError("a triangle has a corner that is none of the mesh's vertices.")
        self._arrays = vertices, triangles
        self._mesh = [*map(native.address_of, self._arrays), len(vertices), len(triangles)]

    def depth(self, pose: Array, intrinsics: Array, height: int, width: int) -> Array:
        """(H, W) float32 z of the nearest surface, and 0 where there is none."""
        projection = _doubles(intrinsics @ pose).reshape(12)
        depths = np.zeros(_checked((height, width)), np.float32)
        native.pose_errors.render_depth(
            self._mesh, native.address_of(projection), height, width, native.address_of(depths)
        )
        return depths

    def discrepancies(
        self,
        estimated: Array,
        true: Array,
        intrinsics: Array,
        depths: Array,
        margin: float,
        tolerances: Array,
    ) -> Array:
        """VSD of one pair of poses, for each tolerance. `depths` (H, W) is the sensor's."""
        depths, tolerances = np.ascontiguousarray(depths, np.float32), _doubles(tolerances)
        intrinsics, errors = _doubles(intrinsics).reshape(3, 3), np.empty(len(tolerances))
        estimated, true = (_doubles(intrinsics @ pose).reshape(12) for pose in (estimated, true))
        address = native.address_of
        image = [address(depths), address(intrinsics), *_checked(depths.shape)]
        native.pose_errors.surface_discrepancies(
            self._mesh,
            address(estimated),
            address(true),
            image,
            margin,
            address(tolerances),
            len(errors),
            address(errors),
        )
        return errors


def _checked(shape: tuple[int, ...]) -> tuple[int, ...]:
    if len(shape) != 2 or max(shape) >= _LONGEST_SIDE:
        raise InputError(f"a depth image must have one channel, and sides under 2²⁴; got {shape}.")
    return shape


def _doubles(array: Array) -> Array:
    return np.ascontiguousarray(array, np.float64)
