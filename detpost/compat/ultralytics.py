"""Ultralytics' `non_max_suppression`, written from its documented arguments and its results."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from detpost.base.arrays import Array, arange, as_array, astype, concatenate, like
from detpost.base.errors import ConfigError, InputError
from detpost.compat._greedy import just_above
from detpost.detections import Detections
from detpost.ops.heads.yolo import yolo
from detpost.ops.iou import iou
from detpost.ops.suppression.nms import suppress

__all__ = ["non_max_suppression"]

_ROWS_AT_ONCE = 256


def non_max_suppression(
    prediction: Array,
    conf_thres: float = 0.25,
    iou_thres: float = 0.45,
    classes: Sequence[int] | None = None,
    agnostic: bool = False,
    multi_label: bool = False,
    labels: Sequence[Any] = (),
    max_det: int = 300,
    nc: int = 0,
    max_time_img: float = math.inf,
    max_nms: int = 30000,
    max_wh: int = 0,
    rotated: bool = False,
    end2end: bool = False,
    return_idxs: bool = False,
) -> Any:
    """For each image, float32 rows of x1, y1, x2, y2, score, class and any further channels.

    `prediction` is (B, 4 + nc + further, N), or a tuple that begins with it. A score must exceed
    `conf_thres`. With `rotated`, a row begins cx, cy, w, h and ends in its angle, and a box
    is dropped if its ProbIoU with any better one, kept or not, reaches `iou_thres`. With `end2end`,
    or a last axis of 6, the rows are finished, and are only filtered. `return_idxs` adds each
    row's place in the input.

    No image is ever skipped, so `max_time_img` changes nothing, and classes are kept apart without
    `max_wh`. `prediction` is left as it is. `labels` must be empty.
    """
    pred = as_array(prediction[0] if isinstance(prediction, list | tuple) else prediction)
    if pred.ndim != 3:
        raise InputError(
            f"non_max_suppression: prediction must have 3 axes, got shape {tuple(pred.shape)}."
        )
    if any(len(given) for given in labels):
        raise ConfigError("non_max_suppression: labels cannot be added to the predictions.")
    wanted = None if classes is None else like(classes, pred).reshape(-1)
    if end2end or pred.shape[-1] == 6:
        places = [_finished(rows, conf_thres, wanted, max_det) for rows in pred]
        output = [rows[own] for rows, own in zip(pred, places, strict=True)]
        return (output, places) if return_idxs else output

    count = nc or pred.shape[1] - 4 - rotated
    decoding: dict[str, Any] = {"variant": "obb" if rotated else "v8", "class_count": count}
    decoding |= {"score_threshold": just_above(conf_thres), "multi_label": multi_label}
    suppression: dict[str, Any] = {"iou_threshold": float(iou_thres), "class_agnostic": agnostic}
    suppression |= {"pre_nms_top_n": max_nms, "max_detections": max_det}
    if rotated:
        suppression |= {"iou_threshold": None, "max_detections": None}
    if wanted is None:
        detections = yolo(pred, **decoding, **suppression)
    else:
        detections = yolo(pred, **decoding, iou_threshold=None, max_detections=None)
        detections = suppress(
            detections.take((detections.labels[:, None] == wanted).any(1)), **suppression
        )

    if rotated:
        parts = [
            _fast_nms(image, float(iou_thres), agnostic, max_det)
            for _, image in detections.by_image()
        ]
        rows = [
            part + first
            for part, first in zip(parts, detections.image_offsets().tolist(), strict=False)
        ]
        detections = detections.reordered(concatenate(rows)) if rows else detections

    def channels(start: int, stop: int | None) -> Array:
        return astype(
            pred[:, start:stop][detections.image_index, :, detections.source_index], "float32"
        )

    boxes = channels(0, 4) if rotated else detections.boxes
    columns = [boxes, detections.scores[:, None], astype(detections.labels, "float32")[:, None]]
    table = concatenate([*columns, channels(4 + count, None)], 1)
    spans = [slice(*ends) for ends in pairwise(detections.image_offsets().tolist())]
    output = [table[span] for span in spans]
    return (output, [detections.source_index[span] for span in spans]) if return_idxs else output


def _fast_nms(image: Detections, iou_thres: float, agnostic: bool, max_det: int) -> Array:
    """The first rows that no better row overlaps so much (Bolya et al., 2019)."""
    places = arange(len(image), image.scores)
    kept = [places[:0]]
    for first in range(0, len(image), _ROWS_AT_ONCE):
        own, known = slice(first, first + _ROWS_AT_ONCE), slice(first + _ROWS_AT_ONCE)
        overlaps = iou(
            image.boxes[own], image.boxes[known], box_format="rotated", overlap="probiou"
        )
        suppresses = (overlaps >= iou_thres) & (places[known] < places[own, None])
        if not agnostic:
            suppresses &= image.labels[known] == image.labels[own, None]
        kept.append(places[own][~suppresses.any(1)])
        if sum(map(len, kept)) >= max_det:
            break
    return concatenate(kept)[:max_det]


def _finished(rows: Array, conf_thres: float, wanted: Array, max_det: int) -> Array:
    passes = rows[:, 4] > conf_thres
    if wanted is not None:
        passes &= (rows[:, 5:6] == wanted).any(1)
    return arange(len(rows), rows)[passes][:max_det]
