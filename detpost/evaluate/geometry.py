"""Boxes of any format as the metrics need them: in float64, and two sets in one format."""

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import warn
from detpost.detections.geometry import areas, to_quads
from detpost.detections.result import BOX_FORMATS
from detpost.ops.iou import iou


def corners(boxes: Array) -> Array:
    """(N, 4, 2) corners of xyxy, rotated or quad boxes, in the order of their outline."""
    return to_quads(boxes).reshape(-1, 4, 2)


def enclosing(boxes: Array) -> Array:
    """(N, 4) the smallest upright box around each box."""
    if boxes.shape[1] == 4:
        return np.asarray(boxes, np.float64)
    points = corners(boxes)
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


def in_one_format(a: Array, b: Array) -> tuple[Array, Array]:
    """Rotated boxes meet quads as quads. Either meets upright boxes by its enclosing box."""
    if a.shape[1] == b.shape[1]:
        return np.asarray(a, np.float64), np.asarray(b, np.float64)
    if min(a.shape[1], b.shape[1]) > 4:
        return to_quads(a), to_quads(b)
    if len(a) and len(b):
        turned = BOX_FORMATS[max(a.shape[1], b.shape[1])]
        warn(
            f"one side has upright boxes and the other {turned} boxes, "
            "so each of those is replaced by the upright box around it."
        )
    return enclosing(a), enclosing(b)


def overlaps(a: Array, b: Array, crowd: Array = None) -> Array:
    """IoU row by row. Where `crowd` is true, the share of `a` that lies inside `b`."""
    crowded = crowd is not None and crowd.any()
    if crowded and a.shape[1] == 4:
        # Cut to the detection, a crowd's IoU is that share, with no rounding of its own.
        cut = np.concatenate([np.maximum(a, b)[:, :2], np.minimum(a, b)[:, 2:]], axis=1)
        b = np.where(crowd[:, None], cut, b)
    shares = iou(a, b, box_format=BOX_FORMATS[a.shape[1]], paired=True)
    if crowded and a.shape[1] > 4:
        rows = np.flatnonzero(crowd & (shares > 0))
        shares[rows] *= (1 + areas(b[rows]) / areas(a[rows])) / (1 + shares[rows])
    return shares
