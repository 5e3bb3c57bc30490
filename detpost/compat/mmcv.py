"""The suppression and overlap operators of `mmcv.ops`, as of mmcv 2. Angles are in radians."""

from collections.abc import Mapping
from inspect import signature
from typing import Any

from detpost.base.arrays import Array, as_array, concatenate, stable_argsort
from detpost.base.errors import ConfigError
from detpost.base.options import suggest
from detpost.compat._greedy import OperatorError, just_above, kept
from detpost.ops.iou import iou
from detpost.ops.suppression import decay

__all__ = [
    "batched_nms",
    "box_iou_rotated",
    "nms",
    "nms3d",
    "nms3d_normal",
    "nms_rotated",
    "soft_nms",
]


def nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float,
    offset: int = 0,
    score_threshold: float = 0,
    max_num: int = -1,
) -> tuple[Any, Any]:
    """The (M, 5) boxes and scores that survive, and their indices, by descending score.

    `offset` 1 adds a pixel to each side. A limit of 0 or less is off.
    """
    return _nms(boxes, scores, None, iou_threshold, offset, score_threshold, max_num)


def soft_nms(
    boxes: Array,
    scores: Array,
    iou_threshold: float = 0.3,
    sigma: float = 0.5,
    min_score: float = 1e-3,
    method: str = "linear",
    offset: int = 0,
) -> tuple[Any, Any]:
    """As `nms`, with the decayed scores. `method` is linear, gaussian or naive."""
    return _soft_nms(boxes, scores, None, iou_threshold, sigma, min_score, method, offset)


def nms_rotated(
    dets: Array, scores: Array, iou_threshold: float, labels: Array = None, clockwise: bool = True
) -> tuple[Any, Any]:
    """As `nms`, for boxes (N, 5). Without boxes it returns them and None, as mmcv does."""
    if not len(dets):
        return dets, None
    return _nms_rotated(dets, scores, labels, iou_threshold, clockwise)


def batched_nms(
    boxes: Array,
    scores: Array,
    idxs: Array,
    nms_cfg: Mapping[str, Any] | None,
    class_agnostic: bool = False,
) -> tuple[Any, Any]:
    """One of the three above, within each value of `idxs`. With None for `nms_cfg`, only a sort.

    `nms_cfg` holds the function's `type` and its arguments, and may hold `class_agnostic` and
    `max_num`. `split_thr` is accepted, and changes nothing.
    """
    if nms_cfg is None:
        order = stable_argsort(-as_array(scores))
        return _rows(boxes, order, as_array(scores)[order])
    options = {"iou_threshold" if key == "iou_thr" else key: nms_cfg[key] for key in nms_cfg}
    options.pop("split_thr", None)
    labels = None if options.pop("class_agnostic", class_agnostic) else idxs
    kind, most = options.pop("type", "nms"), options.pop("max_num", -1)
    kinds: dict[str, Any] = {
        "nms": (nms, _nms),
        "soft_nms": (soft_nms, _soft_nms),
        "nms_rotated": (nms_rotated, _nms_rotated),
    }
    if (name := getattr(kind, "__name__", kind)) not in kinds:
        raise ConfigError(f"batched_nms: there is no type {kind!r}. {suggest(name, kinds)}")
    if name == "nms":
        options["max_num"] = most  # which lets it stop early
    public, by_label = kinds[name]
    call = signature(public).bind(boxes, scores, **options)
    call.apply_defaults()
    arguments = dict(list(call.arguments.items())[2:], labels=labels)
    dets, keep = by_label(boxes, scores, **arguments)
    return (dets[:most], keep[:most]) if most > 0 else (dets, keep)


def box_iou_rotated(
    bboxes1: Array, bboxes2: Array, mode: str = "iou", aligned: bool = False, clockwise: bool = True
) -> Any:
    """The (N, M) overlaps of boxes (N, 5) and (M, 5); if `aligned`, (N,) row by row.

    `mode` is iou, or iof for the intersection over the first box.
    """
    if mode not in ("iou", "iof"):
        raise ConfigError(f"box_iou_rotated: mode is iou or iof, not {mode!r}.")
    return iou(bboxes1, bboxes2, paired=aligned, overlap=mode, **_rotated(clockwise))


def nms3d(boxes: Array, scores: Array, iou_threshold: float) -> Any:
    """The indices that survive among boxes (N, 7), x, y, z, dx, dy, dz, heading, by footprint."""
    return kept(_footprints(boxes), scores, None, iou_threshold, **_rotated(True))


def nms3d_normal(boxes: Array, scores: Array, iou_threshold: float) -> Any:
    """As `nms3d`, with every heading taken as 0."""
    return kept(_footprints(boxes)[:, :4], scores, None, iou_threshold, box_format="cxcywh")


def _nms(
    boxes: Array,
    scores: Array,
    labels: Array,
    iou_threshold: float,
    offset: int,
    score_threshold: float,
    max_num: int,
) -> tuple[Array, Array]:
    limits = {
        "score_threshold": just_above(score_threshold) if score_threshold > 0 else None,
        "max_detections": max_num if max_num > 0 else None,
    }
    keep = kept(boxes, scores, labels, iou_threshold, **_upright(offset), **limits)
    return _rows(boxes, keep, as_array(scores)[keep])


def _soft_nms(
    boxes: Array,
    scores: Array,
    labels: Array,
    iou_threshold: float,
    sigma: float,
    min_score: float,
    method: str,
    offset: int,
) -> tuple[Array, Array]:
    options = {"score_threshold": float(min_score), "inclusive": True, **_upright(offset)}
    if method == "naive":
        keep = kept(boxes, scores, labels, iou_threshold, **options)
        return _rows(boxes, keep, as_array(scores)[keep])
    options |= {"iou_threshold": min(float(iou_threshold), 1.0), "sigma": sigma, "method": method}
    detections = decay.soft_nms(boxes, scores, labels=labels, **options)
    return _rows(boxes, detections.source_index, detections.scores)


def _nms_rotated(
    boxes: Array, scores: Array, labels: Array, iou_threshold: float, clockwise: bool
) -> tuple[Array, Array]:
    keep = kept(boxes, scores, labels, iou_threshold, **_rotated(clockwise))
    return _rows(boxes, keep, as_array(scores)[keep])


def _rows(boxes: Array, keep: Array, scores: Array) -> tuple[Array, Array]:
    return concatenate([as_array(boxes)[keep], scores[:, None]], 1), keep


def _upright(offset: int) -> dict[str, Any]:
    if offset not in (0, 1):
        raise ConfigError(f"offset is 0 or 1, not {offset!r}.")
    return {"box_format": "xyxy", "pixel_offset": bool(offset)}


def _rotated(clockwise: bool) -> dict[str, Any]:
    return {"box_format": "rotated", "angle": "cw_radians" if clockwise else "ccw_radians"}


def _footprints(boxes: Array) -> Array:
    boxes = as_array(boxes)
    if boxes.ndim != 2 or boxes.shape[1] != 7:
        raise OperatorError(f"nms3d: boxes must have shape (N, 7), got {tuple(boxes.shape)}.")
    return boxes[:, [0, 1, 3, 4, 6]]
