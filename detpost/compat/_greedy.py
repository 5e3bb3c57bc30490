"""What the `nms` functions of other libraries have in common."""

from typing import Any

from detpost.base.arrays import Array
from detpost.ops.suppression.nms import nms


def kept(boxes: Array, scores: Array, labels: Array, iou_threshold: float, **options: Any) -> Array:
    """They take any threshold above 1, and a NumPy scalar or a tensor in place of a number."""
    return nms(boxes, scores, min(float(iou_threshold), 1.0), labels=labels, **options)
