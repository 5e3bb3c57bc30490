"""The public calls while torch traces them: arguments in, one operator, results out.

TorchDynamo reads this code, so it keeps to plain Python and leaves the checks to the operators.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.fx.experimental import symbolic_shapes

from detpost.base.arrays import Array
from detpost.detections import Detections, PaddedDetections
from detpost.ops.engine_head import EngineHead
from detpost.ops.stage import Arrays

_SIZES = ("input_hw", "level_sizes")
"""Inputs that the host reads. As plain numbers, they stay out of the GPU's way."""


def nms(
    boxes: Array, scores: Array, labels: Array, options: Mapping[str, Any], device: str | None
) -> Array:
    leader = _tensor(boxes, None)
    scores, labels = _tensor(scores, leader), _tensor(labels, leader)
    return _like(torch.ops.detpost.nms(leader, scores, labels, _text(options, device)), boxes)


def iou(a: Array, b: Array, paired: bool, options: Mapping[str, Any], device: str | None) -> Array:
    leader = _tensor(a, None)
    overlaps = torch.ops.detpost.iou(leader, _tensor(b, leader), paired, _text(options, device))
    return _like(overlaps, a)


def head(
    kind: type[EngineHead],
    arrays: Arrays,
    options: Mapping[str, Any],
    device: str | None,
    padded: bool,
) -> Any:
    """The first of `arrays` says where the results go."""
    name = "suppress" if kind.name == "nms" else kind.name
    given = {key: value for key, value in arrays.items() if value is not None}
    sizes = {key: list(given.pop(key)) for key in _SIZES if _is_list(given.get(key))}
    first = next(iter(given.values()))
    leader = _tensor(first, None)
    tensors = {
        key: _tensor(value, None if key in _SIZES else leader) for key, value in given.items()
    }
    operator = getattr(torch.ops.detpost, name if padded else name + "_flat")
    results = operator(
        list(tensors.values()),
        " ".join(tensors.keys()),
        _text(options, device),
        sizes.get("input_hw"),
        sizes.get("level_sizes"),
    )
    boxes, scores, labels, fourth, fifth = [_like(result, first) for result in results[:5]]
    if padded:
        return PaddedDetections(boxes, scores, labels, fourth, fifth)
    ids, shape = results[5], tensors.get("image_shape")
    if shape is not None:
        shape = _like(shape.reshape(-1, 2).expand(ids.shape[0], 2), first)
    ids = ids.numpy() if torch.compiler.is_dynamo_compiling() else ids
    return Detections(boxes, scores, labels, fourth, fifth, ids, shape, kind.space)


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple))


def _tensor(value: Any, beside: torch.Tensor | None) -> Any:
    """Without a gradient, like the results of the eager call."""
    if value is None:
        return None
    if isinstance(value, torch.Tensor):
        return value.detach()
    device = None if beside is None else beside.device
    if isinstance(value, np.ndarray):
        return torch.as_tensor(value, device=device)
    return torch.tensor(value, device=device)


def _like(result: torch.Tensor, given: Any) -> Array:
    return result if isinstance(given, torch.Tensor) else result.numpy()


def _text(options: Mapping[str, Any], device: str | None) -> Any:
    given = options if device is None else {**options, "device": str(device)}
    return _as_json(_fixed(given))


def _fixed(value: Any) -> Any:
    """Options are constants of the graph, also where Dynamo would make a number symbolic."""
    if isinstance(value, dict):
        return {key: _fixed(item) for key, item in value.items()}
    if _is_list(value):
        return [_fixed(item) for item in value]
    if isinstance(value, (int, float, torch.SymInt, torch.SymFloat)):
        return symbolic_shapes.guard_scalar(value)
    return value


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _as_json(options: dict[str, Any]) -> str:
    return json.dumps(options, default=lambda array: array.tolist())
