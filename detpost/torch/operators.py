"""The registered operators. Each runs the code of the eager call, on the CPU and on CUDA.

Options travel as the text of a JSON object, so that a stage declares them only once. For each head
NAME, the operator NAME returns the fields of `PaddedDetections`. NAME_flat returns boxes, scores,
labels, image_index and source_index, and the images' numbers on the CPU. The operators of hough
also return poses and, if flat, image_shape. `pipeline` runs a whole config, padded.
"""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from detpost.ops.engine_head import EngineHead
from detpost.ops.iou import Iou
from detpost.ops.poses.hough import Hough
from detpost.ops.stage import Head
from detpost.ops.suppression.nms import Nms
from detpost.pipeline import Pipeline
from detpost.pipeline.registry import STAGES, stage_class
from detpost.torch import fakes

_HEAD_ARGUMENTS = (
    '(Tensor[] arrays, str names, str options="{}", SymInt[]? input_hw=None, '
    "SymInt[]? level_sizes=None)"
)


def _whole_keys(mapping: dict[str, Any]) -> dict[Any, Any]:
    """JSON's keys are text, and those of an option's mapping are labels."""
    return {int(key) if key.lstrip("-").isdigit() else key: item for key, item in mapping.items()}


@lru_cache(maxsize=256)
def _stage(kind: Any, options: str) -> tuple[Any, str | None]:
    """The stage with these options, and the device that the caller named."""
    given = json.loads(options, object_hook=_whole_keys)
    device = given.pop("device", None)
    return kind(**given), device


def _nms(
    boxes: Tensor, scores: Tensor | None = None, labels: Tensor | None = None, options: str = "{}"
) -> Any:
    stage, device = _stage(Nms, options)
    return stage.kept_rows(boxes, scores, labels, device)


def _iou(a: Tensor, b: Tensor, paired: bool = False, options: str = "{}") -> Any:
    stage, device = _stage(Iou, options)
    return stage.measure(a, b, paired, device)


def _head(
    body: Callable[..., tuple[Any, ...]],
    kind: Any,
    arrays: Sequence[Tensor],
    names: str,
    options: str = "{}",
    input_hw: Sequence[int] | None = None,
    level_sizes: Sequence[int] | None = None,
) -> tuple[Any, ...]:
    stage, device = _stage(kind, options)
    named: dict[str, Any] = {"input_hw": input_hw, "level_sizes": level_sizes}
    named = {name: sizes for name, sizes in named.items() if sizes is not None}
    named.update(zip(names.split(), arrays, strict=True))
    return body(stage, named, device)


def _padded(stage: Head, arrays: dict[str, Any], device: str | None) -> tuple[Any, ...]:
    return tuple(stage.detect_padded(arrays, device))


def _flat(stage: Head, arrays: dict[str, Any], device: str | None) -> tuple[Any, ...]:
    result = stage.detect(arrays, device)
    rows = [result.boxes, result.scores, result.labels, result.image_index, result.source_index]
    if result.poses is not None:  # An operator's results must not share memory, as these do.
        rows = [array.clone() for array in (*rows, result.poses, result.image_shape)]
    return *rows, torch.from_numpy(result.image_ids)


def _pipeline(
    body: Callable[..., list[Any]],
    arrays: Sequence[Tensor],
    names: str,
    config: str,
    device: str | None = None,
) -> list[Any]:
    return body(_from_text(config), dict(zip(json.loads(names), arrays, strict=True)), device)


_from_text = lru_cache(maxsize=256)(Pipeline.from_text)


def _register(name: str, schema: str, kernel: Any, fake: Any, *, waits: bool) -> None:
    """An operator that `waits` for the GPU to count its rows cannot be part of a CUDA graph."""
    tags = (torch.Tag.cudagraph_unsafe,) if waits else ()
    operator = torch.library.custom_op(
        f"detpost::{name}", kernel, mutates_args=(), schema=schema, tags=tags
    )
    operator.register_fake(fake)


_register(
    "nms",
    '(Tensor boxes, Tensor? scores=None, Tensor? labels=None, str options="{}") -> Tensor',
    _nms,
    fakes.nms,
    waits=True,
)
_register(
    "iou",
    '(Tensor a, Tensor b, bool paired=False, str options="{}") -> Tensor',
    _iou,
    fakes.iou,
    waits=False,
)
_register(
    "pipeline",
    "(Tensor[] arrays, str names, str config, str? device=None) -> Tensor[]",
    partial(
        _pipeline, lambda stages, arrays, device: list(stages.run_eagerly(arrays, device, True))
    ),
    partial(_pipeline, fakes.pipeline),
    waits=False,
)


def _register_head(kind: type[Head], suffix: str, results: int, body: Any, fake: Any) -> None:
    _register(
        ("suppress" if kind is Nms else kind.name) + suffix,
        f"{_HEAD_ARGUMENTS} -> ({', '.join(['Tensor'] * results)})",
        partial(_head, body, kind),
        partial(_head, fake, kind),
        waits=body is _flat,
    )


for _kind in map(stage_class, STAGES):
    if issubclass(_kind, EngineHead):
        _register_head(_kind, "", 5, _padded, fakes.padded)
        _register_head(_kind, "_flat", 6, _flat, fakes.flat)
_register_head(Hough, "", 6, _padded, fakes.padded_poses)
_register_head(Hough, "_flat", 8, _flat, fakes.flat_poses)
