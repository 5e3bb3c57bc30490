"""`nms`, `batched_nms` and `box_iou` of `torchvision.ops`."""

import math
from typing import Any

import numpy as np

from detpost.backend.boxes import is_wide
from detpost.base.arrays import Array, as_array, astype, full, like, namespace, to_numpy
from detpost.base.errors import ConfigError, InputError
from detpost.base.options import suggest
from detpost.compat._greedy import kept
from detpost.ops.iou import iou

__all__ = ["batched_nms", "box_iou", "nms"]

_FORMATS = {
    "xyxy": "xyxy",
    "xywh": "xywh",
    "cxcywh": "cxcywh",
    "cxcywhr": "rotated",
    "xywhr": "rotated",
    "xyxyxyxy": "quad",
}


def nms(boxes: Array, scores: Array, iou_threshold: float) -> Any:
    """The int64 indices of the (N, 4) xyxy boxes that survive, by descending score."""
    return kept(boxes, scores, None, iou_threshold, box_format="xyxy")


def batched_nms(boxes: Array, scores: Array, idxs: Array, iou_threshold: float) -> Any:
    """As `nms`, but only boxes with the same value in `idxs` suppress each other."""
    if 0 in getattr(boxes, "shape", ()):  # torchvision then looks at no other argument
        return full((0,), 0, "int64", boxes)
    return kept(boxes, scores, idxs, iou_threshold, box_format="xyxy")


def box_iou(boxes1: Array, boxes2: Array, fmt: str = "xyxy") -> Any:
    """The (..., N, M) IoU of boxes (..., N, k) and (..., M, k). Leading axes broadcast.

    `fmt` is xyxy, xywh, cxcywh, cxcywhr, xywhr or xyxyxyxy, with angles in counter-clockwise
    degrees. Empty boxes give 0, where torchvision gives NaN.
    """
    if fmt not in _FORMATS:
        raise ConfigError(f"box_iou: there is no fmt {fmt!r}. {suggest(fmt, _FORMATS)}")
    if fmt == "xywhr":
        boxes1, boxes2 = _centred(as_array(boxes1)), _centred(as_array(boxes2))
    if getattr(boxes1, "ndim", 2) > 2 or getattr(boxes2, "ndim", 2) > 2:
        return _batched_iou(as_array(boxes1), as_array(boxes2), fmt)
    return _iou(boxes1, boxes2, fmt)


def _iou(a: Array, b: Array, fmt: str) -> Array:
    return iou(a, b, box_format=_FORMATS[fmt], angle="ccw_degrees")


def _batched_iou(a: Array, b: Array, fmt: str) -> Array:
    xp = namespace(a)
    try:
        batch = tuple(xp.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
        shape = (*batch, a.shape[-2], b.shape[-2])
    except (ValueError, RuntimeError, IndexError):
        raise InputError(
            "box_iou: the boxes must be (..., N, k) and (..., M, k) with leading axes that "
            f"broadcast; got {tuple(a.shape)} and {tuple(b.shape)}."
        ) from None
    if not (count := math.prod(batch)):
        return full(shape, 0, "float64" if is_wide(a) or is_wide(b) else "float32", a)
    a, b = (namespace(boxes).broadcast_to(boxes, (*batch, *boxes.shape[-2:])) for boxes in (a, b))
    a, b = a.reshape(count, *a.shape[-2:]), b.reshape(count, *b.shape[-2:])
    return xp.stack([_iou(a[i], b[i], fmt) for i in range(count)]).reshape(shape)


def _centred(boxes: Array) -> Array:
    """From xywhr, whose x and y are the corner that the box turns about, to cxcywhr."""
    if boxes.shape[-1:] != (5,):
        raise InputError(f"box_iou: xywhr boxes have 5 columns; got shape {tuple(boxes.shape)}.")
    # On the host for tensors too: a GPU's sine rounds differently.
    x, y, width, height, angle = np.moveaxis(to_numpy(boxes).astype(np.float64), -1, 0)
    with np.errstate(invalid="ignore", over="ignore"):
        cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
        x, y = x + (width * cos + height * sin) / 2, y + (height * cos - width * sin) / 2
    moved = np.stack([x, y, width, height, angle], -1)
    return like(astype(moved, "float64" if is_wide(boxes) else "float32"), boxes)
