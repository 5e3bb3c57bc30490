"""The score threshold of each class that gives its best F1."""

from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.evaluate.metrics.matching import outcomes
from detpost.evaluate.metrics.precision import PrecisionScore
from detpost.evaluate.metrics.protocols import IGNORED, TRUE_POSITIVE, Figure


class OperatingPoint(NamedTuple):
    threshold: float
    f1: float
    precision: float
    recall: float


def best_f1(score: PrecisionScore) -> tuple[dict[int, OperatingPoint], OperatingPoint | None]:
    """The best point of each class that has a hit, and of all classes under one threshold.

    Hits are judged at the metric's lowest IoU threshold. Equal scores are never split, since no
    threshold could, and of equally good thresholds the highest is taken.
    """
    scores, ranked, offsets, positives = score.ranking(Figure("", None, thresholds=slice(0, 1)))
    points = {}
    for c, label in enumerate(score.classes):
        part = slice(offsets[c], offsets[c + 1])
        if point := _best_point(scores[part], ranked[0, part], positives[c]):
            points[label] = point
    records = score.records
    order = np.argsort(-records.scores, kind="stable")
    every = outcomes(records.true_positive, records.ignored)
    pooled = _best_point(records.scores[order], every[order], positives.sum())
    return points, pooled


def filter_options(score: PrecisionScore) -> dict[str, Any]:
    """The options of a `filter` stage that keeps each class at its best F1.

    Labels are the result's own, even where it met the truth by name. A class without a hit has no
    best threshold, and gets the one that is best for all classes together.
    """
    points, pooled = best_f1(score)
    pairs = score.own_labels.items()
    return {
        "score_threshold": pooled and pooled.threshold,
        "class_thresholds": {
            label: points[true].threshold for label, true in pairs if true in points
        },
    }


def _best_point(scores: Array, outcomes: Array, positives: int) -> OperatingPoint | None:
    if not (outcomes == TRUE_POSITIVE).any():
        return None
    cuts = np.flatnonzero(np.append(scores[1:] != scores[:-1], True))
    hits, kept = np.cumsum(outcomes == TRUE_POSITIVE)[cuts], np.cumsum(outcomes != IGNORED)[cuts]
    f1 = 2 * hits / (kept + positives)
    best = f1.argmax()
    # The shortest decimal that is this float32 again, so `score >= threshold` keeps the row.
    threshold = float(str(scores[cuts[best]]))
    shares = (f1[best], hits[best] / kept[best], hits[best] / positives)
    return OperatingPoint(threshold, *map(float, shares))
