"""The registered operators. Each runs the code of the eager call, on the CPU and on CUDA.

Options travel as the text of a JSON object, so that a stage declares them only once. For each head
NAME, the operator NAME returns the fields of `PaddedDetections`. NAME_flat returns boxes, scores,
labels, image_index and source_index, and the images' numbers on the CPU.
"""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import torch
from torch import Tensor

from detpost.base.arrays import Array
from detpost.ops.engine_head import EngineHead
from detpost.ops.heads.box_head import BoxHead
from detpost.ops.heads.detr import Detr
from detpost.ops.heads.fcos import Fcos
from detpost.ops.heads.proposals import Proposals
from detpost.ops.heads.retinanet import Retinanet
from detpost.ops.heads.ssd import Ssd
from detpost.ops.heads.yolo import Yolo
from detpost.ops.iou import Iou
from detpost.ops.suppression.decay import MatrixNms, SoftNms
from detpost.ops.suppression.nms import Nms
from detpost.torch import fakes

_HEADS: dict[str, type[EngineHead]] = {
    "suppress": Nms,
    **{
        head.name: head
        for head in (Proposals, Ssd, Yolo, Retinanet, Fcos, BoxHead, Detr, SoftNms, MatrixNms)
    },
}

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
) -> Array:
    stage, device = _stage(Nms, options)
    return stage.kept_rows(boxes, scores, labels, device)


def _iou(a: Tensor, b: Tensor, paired: bool = False, options: str = "{}") -> Array:
    stage, device = _stage(Iou, options)
    return stage.measure(a, b, paired, device)


def _head(
    body: Callable[..., tuple[Array, ...]],
    kind: Any,
    arrays: Sequence[Tensor],
    names: str,
    options: str = "{}",
    input_hw: Sequence[int] | None = None,
    level_sizes: Sequence[int] | None = None,
) -> tuple[Array, ...]:
    stage, device = _stage(kind, options)
    named: dict[str, Array] = {"input_hw": input_hw, "level_sizes": level_sizes}
    named = {name: sizes for name, sizes in named.items() if sizes is not None}
    named.update(zip(names.split(), arrays, strict=True))
    return body(stage, named, device)


def _padded(stage: EngineHead, arrays: dict[str, Array], device: str | None) -> tuple[Array, ...]:
    return tuple(stage.detect_padded(arrays, device))


def _flat(stage: EngineHead, arrays: dict[str, Array], device: str | None) -> tuple[Array, ...]:
    detections = stage.detect(arrays, device)
    rows = (
        detections.boxes,
        detections.scores,
        detections.labels,
        detections.image_index,
        detections.source_index,
    )
    return *rows, torch.from_numpy(detections.image_ids)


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
for _name, _kind in _HEADS.items():
    for _suffix, _results, _body, _fake in (
        ("", 5, _padded, fakes.padded),
        ("_flat", 6, _flat, fakes.flat),
    ):
        _register(
            _name + _suffix,
            f"{_HEAD_ARGUMENTS} -> ({', '.join(['Tensor'] * _results)})",
            partial(_head, _body, _kind),
            partial(_head, _fake, _kind),
            waits=_body is _flat,
        )
