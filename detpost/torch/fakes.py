"""The shapes and types of the operators' results, from those of their inputs.

Sizes may be symbolic here, so most checks of the input are left to the real call.
"""

from typing import Any

import torch
from torch import Tensor

from detpost.backend.boxes import is_wide
from detpost.backend.engine import padded_shape
from detpost.backend.hough import padded_fields
from detpost.backend.plan import Form, result_fields
from detpost.ops.engine_head import EngineHead
from detpost.ops.poses.hough import Hough
from detpost.ops.stage import Arrays, Head
from detpost.pipeline import Pipeline


def nms(boxes: Tensor, *_: Any) -> Tensor:
    return boxes.new_empty((_unknown_size(),), dtype=torch.int64)


def iou(a: Tensor, b: Tensor, paired: bool = False, *_: Any) -> Tensor:
    shape = a.shape[:1] if paired else (*a.shape[:1], *b.shape[:1])
    return a.new_empty(shape, dtype=torch.float64 if is_wide(a) or is_wide(b) else torch.float32)


def padded(stage: EngineHead, arrays: Arrays, device: str | None) -> tuple[Any, ...]:
    return _result(stage, arrays, "padded", padded_shape(1, stage.max_detections)[1])


def flat(stage: EngineHead, arrays: Arrays, device: str | None) -> tuple[Any, ...]:
    numbers = torch.empty((_images(stage, arrays),), dtype=torch.int64, device="cpu")
    return *_result(stage, arrays, "flat", 0), numbers


def padded_poses(stage: Hough, arrays: Arrays, device: str | None) -> tuple[Any, ...]:
    fields = padded_fields(_images(stage, arrays), arrays["extents"].shape[0])
    return tuple(_empty(arrays["vertex_map"], *field) for field in fields)


def flat_poses(stage: Hough, arrays: Arrays, device: str | None) -> tuple[Any, ...]:
    rows, images = _unknown_size(), _images(stage, arrays)
    fields = [
        ((rows, *field.shape), field.dtype) for field in result_fields("flat", 0, 0, 4, "float32")
    ]
    fields += [((rows, 7), "float32"), ((images, 2), "float32")]
    numbers = torch.empty((images,), dtype=torch.int64, device="cpu")
    return *(_empty(arrays["vertex_map"], *field) for field in fields), numbers


def pipeline(stages: Pipeline, arrays: Arrays, device: str | None) -> list[Any]:
    bound = stages.bind(arrays)
    head, tail = stages.padded_parts(bound)
    if isinstance(head, Hough):
        return list(padded_poses(head, bound.arrays, device))
    if not isinstance(head, EngineHead):
        raise head.config_error("", "this stage has no padded form.")
    caps = [
        getattr(stage, "max_detections", None) for stage in (head, *(tail.steps if tail else ()))
    ]
    cap = padded_shape(1, min((cap for cap in caps if cap is not None), default=None))[1]
    return list(_result(head, bound.arrays, "padded", cap))


def _unknown_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def _images(stage: Head, arrays: Arrays) -> Any:
    if "image_index" in arrays:
        sizes = arrays.get("image_shape")
        listed = sizes is not None and sizes.ndim == 2 and sizes.shape[0] > 1
        return arrays["image_shape"].shape[0] if listed else _unknown_size()
    axes = stage.batch_axes(arrays)
    name = next(name for name in axes if name != "image_shape")
    return arrays[name].shape[0] if axes[name] else 1


def _result(stage: EngineHead, arrays: Arrays, form: Form, cap: int) -> tuple[Tensor, ...]:
    """On the device of the head's main input."""
    images, rows = (_images(stage, arrays), ()) if form == "padded" else (0, (_unknown_size(),))
    fields = result_fields(form, images, cap, *stage.box_columns(arrays))
    leader = next(arrays[name] for name in arrays if stage.base_name(name) in stage.required)
    return tuple(_empty(leader, (*rows, *field.shape), field.dtype) for field in fields)


def _empty(beside: Tensor, shape: tuple[Any, ...], dtype: str) -> Tensor:
    return beside.new_empty(shape, dtype=getattr(torch, dtype))
