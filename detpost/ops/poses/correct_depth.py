"""Moving a pose along its line of sight, to where a depth sensor sees the object."""

from collections.abc import Callable
from typing import Any

import numpy as np

from detpost.base.arrays import Array, astype, like, to_numpy
from detpost.base.errors import warn
from detpost.base.formatting import listing
from detpost.base.options import Flag, Integer, Number, option
from detpost.detections import Detections
from detpost.detections.geometry import rotation_matrices
from detpost.ops.poses import maps
from detpost.ops.stage import Arrays, Step

_ROUNDS = 3
_POINTS_IN_A_CELL = 8
_PLAUSIBLE_RATIO = 2

_Gaps = Callable[[Array], Array]
"""From a translation to how far the measured surface lies behind the model's, at many pixels."""


class CorrectDepth(Step):
    """Move each pose along its line of sight, until the model's surface has the measured depth.

    The shift is the median over the object's pixels that have a depth. The model's surface is
    `coordinate_map` within the box, or else the front ones of `points`. The rotation stays. The
    row extra `depth_shift` is the change of z in metres, and NaN where too little was measured.
    It runs on the host, and takes the depth map to be free of lens distortion.
    """

    name = "correct_depth"
    inputs = {
        "depth_map": "(B, H, W) z at each pixel of label_map; 0 or NaN where there is none",
        "label_map": "(B, H, W) the class of each pixel",
        "coordinate_map": "(B, H, W, 3) optional, as for `pnp`",
        "points": "(C, N, 3) points on each label's surface in metres, or else coordinate_map",
        "intrinsics": maps.CAMERA_INPUTS["intrinsics"],
    }
    required = ("depth_map", "label_map", "intrinsics")

    depth_scale: float = option(
        1.0, Number(0, 1e6, above=True), "Metres for each unit of depth_map: 0.001 for millimetres."
    )
    min_points: int = option(10, Integer(1), "With fewer measured points, a pose stays as it is.")
    optional: bool = option(False, Flag(), "Without a depth_map, do nothing instead of failing.")

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        if self.optional and arrays.get("depth_map") is None:
            return detections
        if detections.poses is None or not detections.has_rotation:
            raise self.input_error(
                "it needs poses with rotations: put it after pnp, or after hough with quaternions."
            )
        on_host = detections.numpy()
        poses, shifts = on_host.poses.copy(), np.full(len(on_host), np.nan, np.float32)
        gaps_of = self._measurer(on_host, arrays)
        with np.errstate(all="ignore"):
            rotations = rotation_matrices(poses[:, :4].astype(np.float64))
            for row in range(len(on_host)):
                start = poses[row, 4:].astype(np.float64)
                if (moved := self._moved(start, gaps_of(row, rotations[row]))) is not None:
                    poses[row, 4:], shifts[row] = moved, moved[2] - start[2]
            self._warn(on_host, shifts, poses[:, 6] / on_host.poses[:, 6])
        extras = detections.row_extras | {"depth_shift": like(shifts, detections.scores)}
        return detections.replace(poses=like(poses, detections.poses), row_extras=extras)

    def _moved(self, translation: Array, gaps: _Gaps) -> Array:
        for _ in range(_ROUNDS):
            measured = gaps(translation)
            measured = measured[np.isfinite(measured)]
            if len(measured) < self.min_points:
                return None
            translation = translation * (1 + np.median(measured) / translation[2])
        return translation if translation[2] > 0 and np.isfinite(translation).all() else None

    def _measurer(self, on_host: Detections, arrays: Arrays) -> Callable[[int, Array], _Gaps]:
        """From a row and its rotation to its gaps."""
        labels = to_numpy(maps.label_batch(self, arrays))
        depths = to_numpy(self.need(arrays, "depth_map"))
        if (1,) * (3 - depths.ndim) + depths.shape != labels.shape:
            raise self.wrong_shape("depth_map", depths, f"{labels.shape}, to match label_map")
        if len(labels) != on_host.image_count:
            raise self.wrong_shape("label_map", labels, f"({on_host.image_count}, H, W)")
        depths = depths.reshape(labels.shape)
        cameras = maps.read_cameras(self, {"intrinsics": arrays.get("intrinsics")}, len(labels))

        def depth_at(row: int, pixels: tuple[Any, ...]) -> Array:
            """In metres. NaN where it is unknown, or is that of something else."""
            at = (on_host.image_index[row], *pixels)
            depth = astype(depths[at], "float64") * self.depth_scale
            return np.where((labels[at] == on_host.labels[row]) & (depth > 0), depth, np.nan)

        if arrays.get("coordinate_map") is not None and on_host.box_format == "xyxy":
            coordinates = to_numpy(maps.coordinates(self, arrays, labels))

            def of_map(row: int, rotation: Array) -> _Gaps:
                x1, y1, x2, y2 = np.nan_to_num(on_host.boxes[row]).clip(0, 2**24).astype(int)
                window = slice(y1, y2), slice(x1, x2)
                points = astype(coordinates[(on_host.image_index[row], *window)], "float64")
                behind = depth_at(row, window) - _turned(points, rotation)[2]
                return lambda translation: behind - translation[2]

            return of_map
        if arrays.get("points") is None:
            raise self.input_error(
                "depth_map needs the models' surfaces: an array points (C, N, 3), which --with can "
                "supply, or a coordinate_map."
            )
        model, model_row = maps.model_rows(self, arrays, "points", on_host.labels)

        def of_points(row: int, rotation: Array) -> _Gaps:
            turned = _turned(model[model_row[row]], rotation)

            def gaps(translation: Array) -> Array:
                camera = cameras[on_host.image_index[row]]
                x, y, z = _front_points(turned + translation[:, None], camera, labels.shape[1:])
                return depth_at(row, (y, x)) - z

            return gaps

        return of_points

    def _warn(self, on_host: Detections, shifts: Array, ratios: Array) -> None:
        if (missed := np.isnan(shifts)).any():
            classes = listing(np.unique(on_host.labels[missed]).tolist())
            warn(
                f"{self.name}: objects of class {classes} have too few pixels with a depth, and "
                "stay where they were. Check depth_scale, and that the labels are label_map's."
            )
        if ((ratios > _PLAUSIBLE_RATIO) | (ratios < 1 / _PLAUSIBLE_RATIO)).any():
            warn(
                f"{self.name}: a distance changed by more than a factor of {_PLAUSIBLE_RATIO}. "
                "If depth_map is in millimetres, set depth_scale to 0.001."
            )


def _turned(points: Array, rotation: Array) -> Array:
    """(3, ...) from (..., 3). Not a matrix product, whose rounding depends on the machine."""
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    return np.array([row[0] * x + row[1] * y + row[2] * z for row in rotation])


def _front_points(points: Array, camera: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Column, row and z of the nearest of `points` (3, N) in each cell of a coarse grid."""
    fx, skew, px, fy, py = camera[:5]
    x, y, z = points
    x, y = np.round((fx * x + skew * y) / z + px), np.round(fy * y / z + py)
    seen = (z > 0) & (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    x, y, z = x[seen].astype(np.int64), y[seen].astype(np.int64), z[seen]
    if not len(z):
        return x, y, z
    area = (np.ptp(x) + 1) * (np.ptp(y) + 1)
    side = max(int(np.sqrt(area * _POINTS_IN_A_CELL / len(z))), 1)
    cells = y // side * shape[1] + x // side
    by_depth = np.argsort(z, kind="stable")
    nearest = by_depth[np.unique(cells[by_depth], return_index=True)[1]]
    return x[nearest], y[nearest], z[nearest]


def correct_depth(
    detections: Detections,
    depth_map: Array,
    label_map: Array,
    intrinsics: Array,
    *,
    points: Array = None,
    coordinate_map: Array = None,
    **options: Any,
) -> Detections:
    """The `correct_depth` stage. It needs the models' `points` (C, N, 3), or a `coordinate_map`."""
    arrays = {
        "depth_map": depth_map,
        "label_map": label_map,
        "intrinsics": intrinsics,
        "points": points,
        "coordinate_map": coordinate_map,
    }
    return CorrectDepth(**options).apply_to(detections, arrays)
