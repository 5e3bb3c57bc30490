"""The public calls while torch traces them: arguments in, one operator, results out.

TorchDynamo reads this code, so it keeps to plain Python and leaves the checks to the operators.
"""

import json
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
import torch
from torch.fx.experimental import proxy_tensor, symbolic_shapes

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError
from detpost.detections import Detections, PaddedDetections, PaddedPoses
from detpost.ops.stage import Arrays

import_module("detpost.torch")  # The operators are found by name, once they are registered.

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
    kind: Any, arrays: Arrays, options: Mapping[str, Any], device: str | None, padded: bool
) -> Any:
    """The first of `arrays` says where the results go."""
    first, text = next(iter(arrays.values())), _text(options, device)
    name = "suppress" if kind.name == "nms" else kind.name
    results = _run_head(name, arrays, text, padded)
    boxes, scores, labels, fourth, fifth = [_like(result, first) for result in results[:5]]
    if padded:
        return PaddedDetections(boxes, scores, labels, fourth, fifth)
    ids, shape = results[5], _tensor(arrays.get("image_shape"), results[0])
    if kind.knows_frame(options):
        frame = _frame(kind, text, _fixed(list(first.shape[-2:])))
        shape = torch.tensor(frame, dtype=torch.float32)
    if shape is not None:
        shape = _like(shape.reshape(-1, 2).expand(ids.shape[0], 2), first)
    return Detections(boxes, scores, labels, fourth, fifth, _on_host(ids), shape, kind.space)


def hough(arrays: Arrays, options: Mapping[str, Any], device: str | None, padded: bool) -> Any:
    results = _run_head("hough", arrays, _text(options, device), padded)
    rows = [_like(result, arrays["vertex_map"]) for result in results]
    if padded:
        return PaddedPoses(rows[0], rows[1], rows[2], rows[3], rows[4], rows[5])
    ids, rotated = _on_host(results[7]), arrays["quaternions"] is not None
    return Detections(
        rows[0],
        rows[1],
        rows[2],
        rows[3],
        rows[4],
        ids,
        rows[6],
        poses=rows[5],
        has_rotation=rotated,
    )


def pipeline(stages: Any, arrays: Arrays, device: str | None, padded: bool) -> Any:
    """Ids, class names and extras are not tensors, so only a padded result is part of the graph."""
    if not padded:
        return outside_the_graph(stages.run_eagerly, arrays, device, False)
    first = next(iter(arrays.values()))
    leader = _tensor(first, None)
    given = {name: value for name, value in arrays.items() if value is not None}
    tensors = [_tensor(value, None if name in _SIZES else leader) for name, value in given.items()]
    where = None if device is None else str(device)
    results = torch.ops.detpost.pipeline(tensors, _as_json(list(given)), stages.config_text, where)
    kind = PaddedDetections if len(results) == 5 else PaddedPoses
    return kind(*[_like(result, first) for result in results])


@torch.compiler.disable  # type: ignore[untyped-decorator]
def outside_the_graph(function: Any, *arguments: Any) -> Any:
    """A graph break. What cannot break its graph would record the result as a constant."""
    if torch._C._is_tracing() or proxy_tensor.get_proxy_mode():
        raise ConfigError("this call cannot be recorded. Pass raw arrays, and padded=True.")
    return function(*arguments)


def _run_head(name: str, arrays: Arrays, options: str, padded: bool) -> Any:
    given = {key: value for key, value in arrays.items() if value is not None}
    sizes = {key: list(given.pop(key)) for key in _SIZES if _is_list(given.get(key))}
    leader = _tensor(next(iter(given.values())), None)
    tensors = [_tensor(value, None if key in _SIZES else leader) for key, value in given.items()]
    operator = getattr(torch.ops.detpost, name if padded else name + "_flat")
    names = " ".join(given.keys())
    return operator(tensors, names, options, sizes.get("input_hw"), sizes.get("level_sizes"))


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _frame(kind: Any, options: str, shape: list[int]) -> Any:
    given = {key: value for key, value in json.loads(options).items() if key != "device"}
    return kind(**given).run({kind.required[0]: np.zeros((0, *shape), "f4")}, None, "flat").frame


def _on_host(ids: torch.Tensor) -> Array:
    return ids.numpy() if torch.compiler.is_dynamo_compiling() else ids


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
def _as_json(options: Any) -> str:
    return json.dumps(options, default=lambda array: array.tolist())
