"""Which classes are taken for which."""

from typing import Any, NamedTuple

import numpy as np

from detpost.backend.match import Rules, Scene
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.evaluate.metrics.precision import comparison_of
from detpost.evaluate.metrics.scoring import Score

MOST_CLASSES = 4096
SCORE_THRESHOLD = 0.25


class Confusion(NamedTuple):
    classes: dict[int, str]
    """The labels that have objects or confident detections, ascending, with their names."""
    matrix: Array
    """(C + 1, C + 1) counts, with a row for each true class and a column for each detected one.
    The last row has the detections on no object, and the last column the objects not found."""
    score_threshold: float
    iou_threshold: float

    def to_dict(self) -> dict[str, Any]:
        return {
            "score_threshold": self.score_threshold,
            "iou_threshold": self.iou_threshold,
            "labels": list(self.classes),
            "names": list(self.classes.values()),
            "matrix": self.matrix.tolist(),
        }


def confusion_matrix(score: Score, score_threshold: float = SCORE_THRESHOLD) -> Confusion:
    """Of the detections that reach `score_threshold`, at the metric's lowest overlap threshold.

    The metric's own matches fill the diagonal. In rank order, the false positives then take the
    free objects of other classes. Ignored detections and objects are left out.
    """
    comparison = comparison_of(score, "the confusion matrix")
    rows, objects, matches = comparison.rows, comparison.true_rows, comparison.matches
    labels, true_labels = comparison.detections.labels, comparison.truth.objects.labels
    confident = comparison.detections.scores >= np.float32(score_threshold)
    counted, counting = confident & (matches.ignored & np.uint64(1) == 0), objects.flags & 1 == 0

    target = np.where(counted, matches.object, -1)
    free = counting.copy()
    free[target[target >= 0]] = False
    rules = comparison.protocol.rules
    rules = Rules(rules.thresholds[:1], strict=rules.strict)
    left = rows.as_one_class().only(counted & (target < 0)), objects.as_one_class().only(free)
    second = Scene(*left, comparison.overlap).match(rules).object
    # Under VOC's rule a false positive may overlap a free object of its own class.
    confused = np.flatnonzero(second >= 0)
    confused = confused[true_labels[second[confused]] != labels[confused]]
    target[confused], free[second[confused]] = second[confused], False

    used = np.unique(np.concatenate([labels[counted], true_labels[counting]]))
    if len(used) > MOST_CLASSES:
        raise InputError(f"a confusion matrix has at most {MOST_CLASSES:,} classes: {len(used):,}.")
    true = np.append(np.searchsorted(used, true_labels), len(used))
    matrix = np.zeros((len(used) + 1, len(used) + 1), np.int64)
    np.add.at(matrix, (true[target[counted]], np.searchsorted(used, labels[counted])), 1)
    matrix[:, -1] = np.bincount(true[:-1][free], minlength=len(matrix))
    names = {n: comparison.truth.classes.get(n, str(n)) for n in used.tolist()}
    return Confusion(names, matrix, score_threshold, float(rules.thresholds[0]))
