"""What the `nms` functions of other libraries have in common."""

from typing import Any

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.ops.suppression.nms import nms


class OperatorError(InputError, RuntimeError):
    """Bad input, for callers who catch the RuntimeError that a torch operator raises."""


def kept(boxes: Any, scores: Any, labels: Array, iou_threshold: float, **options: Any) -> Array:
    """They take any threshold above 1, and a NumPy scalar or a tensor in place of a number."""
    boxes, scores = (
        each.dequantize() if getattr(each, "is_quantized", False) else each
        for each in (boxes, scores)
    )
    try:
        return nms(boxes, scores, min(float(iou_threshold), 1.0), labels=labels, **options)
    except InputError as error:
        raise OperatorError(*error.args) from None


def just_above(threshold: float) -> float:
    """The `score_threshold` that keeps only the float32 scores over this one."""
    return float(np.nextafter(np.float32(threshold), np.float32(np.inf)))
