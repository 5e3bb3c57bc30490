"""The shapes and types of the operators' results, from those of their inputs.

Sizes may be symbolic here, so most checks of the input are left to the real call.
"""

from typing import Any

import torch
from torch import Tensor

from detpost.backend.boxes import BOX_FORMATS, is_wide
from detpost.backend.engine import padded_shape
from detpost.base.arrays import Array
from detpost.ops.engine_head import EngineHead
from detpost.ops.heads.pyramid import PyramidHead
from detpost.ops.heads.yolo import Yolo
from detpost.ops.stage import Arrays
from detpost.ops.suppression.decay import Decay
from detpost.ops.suppression.nms import Nms


def nms(boxes: Tensor, *_: Any) -> Tensor:
    return boxes.new_empty((_unknown_size(),), dtype=torch.int64)


def iou(a: Tensor, b: Tensor, paired: bool = False, *_: Any) -> Tensor:
    shape = a.shape[:1] if paired else (*a.shape[:1], *b.shape[:1])
    return a.new_empty(shape, dtype=torch.float64 if is_wide(a) or is_wide(b) else torch.float32)


def padded(stage: EngineHead, arrays: Arrays, device: str | None) -> tuple[Array, ...]:
    images = _images(stage, arrays)
    shape = images, padded_shape(1, stage.max_detections)[1]
    rows = _rows(stage, arrays, shape, indices=2)
    return *rows, rows[-1].new_empty((images,))


def flat(stage: EngineHead, arrays: Arrays, device: str | None) -> tuple[Array, ...]:
    numbers = torch.empty((_images(stage, arrays),), dtype=torch.int64, device="cpu")
    return *_rows(stage, arrays, (_unknown_size(),), indices=3), numbers


def _unknown_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def _images(stage: EngineHead, arrays: Arrays) -> Any:
    if "image_index" in arrays:
        sizes = arrays.get("image_shape")
        listed = sizes is not None and sizes.ndim == 2 and sizes.shape[0] > 1
        return arrays["image_shape"].shape[0] if listed else _unknown_size()
    axes = stage.batch_axes(arrays)
    name = next(name for name in axes if name != "image_shape")
    return arrays[name].shape[0] if axes[name] else 1


def _rows(stage: EngineHead, arrays: Arrays, shape: tuple[Any, ...], indices: int) -> list[Tensor]:
    """Boxes, scores and some arrays of indices, on the device of the head's main input."""
    columns, dtype = 4, torch.float32
    if isinstance(stage, Nms | Decay):
        boxes, _, _, box_format = stage.columns(arrays)
        columns, dtype = BOX_FORMATS[box_format], torch.float64 if is_wide(boxes) else dtype
    elif isinstance(stage, Yolo) and stage.variant == "obb":
        columns = 5
    elif isinstance(stage, PyramidHead):
        columns = stage.box_columns(arrays)
    leader = next(iter(arrays[name] for name in arrays if name not in ("input_hw", "level_sizes")))
    return [
        leader.new_empty((*shape, columns), dtype=dtype),
        leader.new_empty(shape, dtype=torch.float32),
        *(leader.new_empty(shape, dtype=torch.int64) for _ in range(indices)),
    ]
