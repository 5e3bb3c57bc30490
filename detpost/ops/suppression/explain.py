"""Why each box was kept or dropped by `nms`."""

import math
from typing import Any, NamedTuple

import numpy as np

from detpost.backend.boxes import is_wide
from detpost.backend.rescore import Ranked, Rescoring
from detpost.base.arrays import Array, to_numpy
from detpost.detections import Detections
from detpost.ops.stage import Arrays
from detpost.ops.suppression.nms import Nms, result_rows

REASONS = (
    "nan_score",
    "score_threshold",
    "pre_nms_top_n",
    "not_finite",
    "max_detections",
    "iou_threshold",
    "kept",
)
"""From the rule that drops a box soonest."""


class Explanation(NamedTuple):
    """NumPy arrays with an entry for each input row, by image and then in the input's order.

    With scores for each class, a row has an entry for each class that it proposes, or else one
    for its best.
    """

    image_index: Array
    source_index: Array
    """As a result would give it."""
    labels: Array
    scores: Array
    reason: Array
    """kept, or the rule that dropped it: nan_score, score_threshold, pre_nms_top_n, not_finite
    (a coordinate), iou_threshold or max_detections."""
    by_source_index: Array
    """For iou_threshold, the best kept box of its image that suppresses it; else -1."""
    by_label: Array
    """That box's label; else -1."""
    overlap: Array
    """With that box; else NaN."""
    threshold: Array
    """Which the overlap exceeded, after class thresholds and eta; else NaN."""


def explain_result(stage: Nms, detections: Detections, device: str | None) -> Explanation:
    detections = detections.numpy()
    stage = stage.for_results(detections.box_format)
    explained = explain_arrays(stage, result_rows(stage, detections), device)
    by, own = explained.by_source_index, detections.source_index[explained.source_index]
    explained = explained._replace(
        source_index=own, by_source_index=np.where(by < 0, -1, detections.source_index[by])
    )
    order = np.lexsort((own, explained.image_index))
    return Explanation(*(array[order] for array in explained))


def explain_arrays(stage: Nms, arrays: Arrays, device: str | None) -> Explanation:
    """The engine runs with one more of the stage's rules each time, and so shows what it drops."""
    arrays = {name: to_numpy(array) for name, array in arrays.items() if array is not None}
    kept = stage.detect(arrays, device)
    boxes, scores, labels, box_format = stage.columns(arrays)
    rows, batched = math.prod(boxes.shape[:-1]), boxes.ndim == 3
    classes = 1 if scores is None else math.prod(scores.shape[boxes.ndim - 1 :])
    rules: dict[str, Any] = {"box_format": box_format, "activation": stage.activation}

    def run(table: Array, **more: Any) -> Detections:
        given = {**arrays, "boxes": table, "scores": scores, "labels": labels}
        return Nms.ranker(stage, **rules, **more).detect(given, device)

    def places(detections: Detections) -> Array:
        row = detections.source_index + detections.image_index * (boxes.shape[1] if batched else 0)
        return row * classes + (detections.labels if classes > 1 else 0)

    blank = np.zeros(boxes.shape, np.float32)  # so that no row is dropped for its box
    best = run(blank, multi_label=False)
    rules |= {"multi_label": stage.multi_label, "score_threshold": stage.score_threshold}
    passing = run(blank)
    examined = run(blank, pre_nms_top_n=stage.pre_nms_top_n)
    valid = run(boxes, pre_nms_top_n=stage.pre_nms_top_n, **stage.given_angle())

    unscored = np.ones(rows, bool)
    unscored[places(best) // classes] = False
    listed = [places(best), places(passing), np.flatnonzero(unscored) * classes]
    entries = np.sort(np.concatenate(listed))
    entries = entries[np.diff(entries, prepend=-1) > 0]
    row, reason = entries // classes, np.zeros(len(entries), np.int8)
    entry_scores = np.full(len(entries), np.nan, np.float32)
    survivors = {"score_threshold": best, "pre_nms_top_n": passing, "not_finite": examined}
    for next_rule, detections in (survivors | {"max_detections": valid, "kept": kept}).items():
        at: Array = np.searchsorted(entries, places(detections))
        reason[at], entry_scores[at] = REASONS.index(next_rule), detections.scores

    at = np.searchsorted(entries, places(valid))
    by = np.full(len(entries), -1)
    spec = stage.spec_of(box_format, is_wide(boxes))
    overlap, threshold = np.full((2, len(entries)), np.nan, spec.dtype)
    if stage.suppresses_above() is not None:
        # The boxes as they were given: a result's angles are rounded once more.
        given = boxes.reshape(rows, boxes.shape[-1])[row[at]]
        ranked = Ranked(given, valid.scores, valid.labels, valid.image_count, valid.image_index)
        is_kept = reason[at] == REASONS.index("kept")
        limits = _thresholds(stage, valid, is_kept)
        lowest = float(limits.min(initial=1))
        kernel = Rescoring(ranked, spec, device, stage.class_agnostic, lowest, stage.inclusive)
        suppressors, overlaps, _ = kernel.find_suppressors(is_kept, limits)
        is_suppressed = suppressors >= 0
        dropped = at[is_suppressed]
        reason[dropped] = REASONS.index("iou_threshold")
        by[dropped] = at[suppressors[is_suppressed]]
        overlap[dropped], threshold[dropped] = overlaps[is_suppressed], limits[is_suppressed]

    image, source = np.divmod(row, max(boxes.shape[1], 1)) if batched else (row * 0, row)
    if "image_index" in arrays:
        image = arrays["image_index"][row].astype(np.int64)
    label = entries % classes if labels is None else labels.reshape(-1)[row].astype(np.int64)
    suppressors = [np.where(by < 0, -1, array[by]) for array in (source, label)]
    columns = image, source, label, entry_scores, np.array(REASONS)[reason], *suppressors
    order = image.argsort(kind="stable")
    return Explanation(*(array[order] for array in (*columns, overlap, threshold)))


def _thresholds(stage: Nms, ranked: Detections, is_kept: Array) -> Array:
    """The IoU threshold of each row's turn, in the type of the boxes.

    The engine does not report it, so this retraces `Rule::adapted` in csrc/common/detect/rule.h.
    """
    real = ranked.boxes.dtype.type
    kept_before = np.cumsum(is_kept) - is_kept
    kept_before -= kept_before[np.searchsorted(ranked.image_index, ranked.image_index)]
    steps, most = [real(stage.suppresses_above())], kept_before.max(initial=0)
    while stage.eta < 1 and steps[-1] > 0.5 and len(steps) <= most:
        steps.append(steps[-1] * real(stage.eta))
    limits = np.array(steps)[np.minimum(kept_before, len(steps) - 1)]
    for label, limit in stage.class_thresholds().items():
        limits[ranked.labels == label] = limit
    return limits


def explain(
    boxes: Detections | Array,
    scores: Array = None,
    *,
    labels: Array = None,
    image_index: Array = None,
    device: str | None = None,
    **options: Any,
) -> Explanation:
    """What `suppress`, with the same arguments, does to each row. It also takes a result.

    The answer is in NumPy arrays, whatever the input.
    """
    stage = Nms(**options)
    if isinstance(boxes, Detections):
        return explain_result(stage, boxes, device)
    arrays = {"boxes": boxes, "scores": scores, "labels": labels, "image_index": image_index}
    return explain_arrays(stage, arrays, device)
