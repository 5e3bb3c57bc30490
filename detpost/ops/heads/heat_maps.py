"""Keypoints from the heat maps that a top-down pose network gives for each box."""

from typing import Any

import numpy as np

from detpost.base.arrays import Array, arange, astype, like, namespace, to_numpy
from detpost.base.options import Choice, Flag, Number, option
from detpost.detections import Detections
from detpost.ops.stage import Arrays, Step, lists_rows

_CELLS_AT_ONCE = 2**22


class Keypoints(Step):
    """Give each detection the peaks of its heat maps as keypoints.

    The maps span the crop that the pose network saw: the box, in the frame that it is in by now,
    grown about its centre by `keep_aspect` and `padding`. The source index picks a box's maps. A
    peak is the highest cell, the first on a tie, and its value is the keypoint's score. A map of
    NaN gives an absent keypoint: three zeros.
    """

    name = "keypoints"
    inputs = {"heat_maps": "([B,] N, K, h, w), with N as in the boxes"}
    required = ("heat_maps",)

    padding: float = option(1.0, Number(0, 1e6, above=True), "The crop's sides over the box's.")
    keep_aspect: bool = option(False, Flag(), "The box was first grown to the maps' shape.")
    alignment: str = option(
        "centres",
        Choice("centres", "origin", "corners"),
        "Where cell i of n lies in the crop: at (i + 0.5) / n; at i / n, as in HRNet; or at "
        "i / (n - 1), as with unbiased data processing.",
    )
    refine: str = option(
        "gaussian",
        Choice("none", "quarter", "gaussian"),
        "Along each axis, move a peak a quarter of a cell to its higher neighbour, or to the top "
        "of a Gaussian through the three cells. For values of 0 or less, such as logits, that is a "
        "parabola.",
    )

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        if detections.box_format != "xyxy":
            raise self.input_error(f"it needs upright boxes, got {detections.box_format}.")
        given, images = self.need(arrays, "heat_maps"), detections.image_count
        image, source = to_numpy(detections.image_index), to_numpy(detections.source_index)
        flat = given.ndim == 4 and (images == 1 or lists_rows(arrays))
        maps, least = given[None] if flat else given, int(source.max(initial=-1)) + 1
        if (
            maps.ndim != 5
            or len(maps) != (1 if flat else images)
            or maps.shape[1] < least
            or 0 in maps.shape[2:]
            or (source < 0).any()
        ):
            expected = f"({images}, N, K, h, w), with N at least {least}"
            raise self.wrong_shape("heat_maps", given, expected)
        count, height, width = maps.shape[2:]
        step, points = max(1, _CELLS_AT_ONCE // (count * height * width)), []
        for first in range(0, max(len(source), 1), step):
            rows = [
                like(index[first : first + step], maps) for index in (image * (not flat), source)
            ]
            points.append(self._peaks(astype(maps[rows[0], rows[1]], "float32")))
        peaks = np.concatenate(points)
        with np.errstate(all="ignore"):
            peaks[..., :2] = self._in_frame(peaks[..., :2], detections.boxes, (width, height))
            peaks[peaks[..., 2] == -np.inf] = 0
            return detections.replace(keypoints=like(peaks.astype(np.float32), detections.scores))

    def _peaks(self, maps: Array) -> Array:
        """(M, K, 3) float64 in cells. Only five values of a map leave its device."""
        rows, count, height, width = maps.shape
        xp, cells = namespace(maps), maps.reshape(rows * count, height * width)
        cells = xp.where(cells == cells, cells, -np.inf)
        best = to_numpy(cells.argmax(1))
        around = (best[:, None] + [0, -1, -width, 1, width]).clip(0, height * width - 1)
        values = to_numpy(cells[arange(len(cells), cells)[:, None], like(around, cells)])
        values = values.astype(np.float64)
        peak, before, after = values[:, :1], values[:, 1:3], values[:, 3:]
        places = np.stack([best % width, best // width], 1)
        with np.errstate(all="ignore"):
            shift = np.sign(after - before) / 4 * (self.refine != "none")
            if self.refine == "gaussian":
                positive = (before > 0) & (after > 0)
                low, top, high = (np.where(positive, np.log(v), v) for v in (before, peak, after))
                shift = (high - low) / (2 * (2 * top - low - high))
        inner = (places > 0) & (places < [width - 1, height - 1]) & np.isfinite(shift)
        return np.hstack([places + np.where(inner, shift, 0), peak]).reshape(rows, count, 3)

    def _in_frame(self, cells: Array, boxes: Array, sides: tuple[int, int]) -> Array:
        corners, shape = to_numpy(boxes).astype(np.float64)[:, None], np.array(sides)
        centre, size = (
            (corners[..., :2] + corners[..., 2:]) / 2,
            corners[..., 2:] - corners[..., :2],
        )
        if self.keep_aspect:
            size = (size / shape).max(-1, keepdims=True) * shape
        span = (shape - 1).clip(1) if self.alignment == "corners" else shape
        share = (cells + 0.5 * (self.alignment == "centres")) / span
        return centre + (share - 0.5) * size * self.padding


def keypoints(detections: Detections, heat_maps: Array, **options: Any) -> Detections:
    """The `keypoints` stage, on a result whose source indices pick from `heat_maps`."""
    return Keypoints(**options).apply_to(detections, {"heat_maps": heat_maps})
