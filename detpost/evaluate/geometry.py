"""Boxes of any format as the metrics need them: in float64, and two sets in one format."""

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.detections.geometry import to_quads
from detpost.detections.result import BOX_FORMATS


def corners(boxes: Array) -> Array:
    """(N, 4, 2) corners of xyxy, rotated or quad boxes, in the order of their outline."""
    return to_quads(boxes).reshape(-1, 4, 2)


def footprints(boxes: Array) -> Array:
    """(N, 5) 3D boxes from above, as rotated boxes."""
    with np.errstate(over="ignore"):  # A box that is not finite overlaps nothing.
        degrees = np.degrees(boxes[:, 6], dtype=np.float64)
    return np.column_stack([boxes[:, [0, 1, 3, 4]], degrees])


def enclosing(boxes: Array) -> Array:
    """(N, 4) the smallest upright box around each box."""
    if boxes.shape[1] == 4:
        return np.asarray(boxes, np.float64)
    points = corners(footprints(boxes) if boxes.shape[1] == 7 else boxes)
    return np.concatenate([points.min(axis=1), points.max(axis=1)], axis=1)


def in_one_format(a: Array, b: Array) -> tuple[Array, Array]:
    """Rotated boxes meet quads as quads. Either meets upright boxes by its enclosing box."""
    if a.shape[1] == b.shape[1]:
        return np.asarray(a, np.float64), np.asarray(b, np.float64)
    if 7 in (a.shape[1], b.shape[1]):
        if len(a) and len(b):
            raise InputError("one side has 3D boxes and the other boxes on an image.")
        return (a, a[:0]) if len(a) else (b[:0], b)
    if min(a.shape[1], b.shape[1]) > 4:
        return to_quads(a), to_quads(b)
    if len(a) and len(b):
        turned = BOX_FORMATS[max(a.shape[1], b.shape[1])]
        warn(
            f"one side has upright boxes and the other {turned} boxes, "
            "so each of those is replaced by the upright box around it."
        )
    return enclosing(a), enclosing(b)
