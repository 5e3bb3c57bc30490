"""detectron2's operators on rotated boxes: cx, cy, w, h and counter-clockwise degrees."""

from typing import Any

from detpost.base.arrays import Array
from detpost.compat._greedy import kept
from detpost.ops.iou import iou

__all__ = ["batched_nms_rotated", "nms_rotated", "pairwise_iou_rotated"]

_ROTATED: dict[str, Any] = {"box_format": "rotated", "angle": "ccw_degrees"}


def nms_rotated(boxes: Array, scores: Array, iou_threshold: float) -> Any:
    """The int64 indices of the (N, 5) boxes that survive, by descending score."""
    return kept(boxes, scores, None, iou_threshold, **_ROTATED)


def batched_nms_rotated(boxes: Array, scores: Array, idxs: Array, iou_threshold: float) -> Any:
    """As `nms_rotated`, but only boxes with the same value in `idxs` suppress each other."""
    return kept(boxes, scores, idxs, iou_threshold, **_ROTATED)


def pairwise_iou_rotated(boxes1: Array, boxes2: Array) -> Any:
    """The (N, M) IoU of boxes (N, 5) and (M, 5)."""
    return iou(boxes1, boxes2, **_ROTATED)
