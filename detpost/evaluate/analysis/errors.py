"""How much AP each kind of mistake costs, by the TIDE method (Bolya and others, 2020)."""

from typing import Any, NamedTuple

import numpy as np

from detpost.backend.match import CROWD, Curves, Rows, Rules, Scene, rank_by_class
from detpost.base.arrays import Array
from detpost.evaluate.metrics.matching import Comparison, best_of_each_image
from detpost.evaluate.metrics.precision import comparison_of
from detpost.evaluate.metrics.scoring import Score

BACKGROUND_OVERLAP = 0.1
KINDS = {
    "class": "on an object of another class",
    "location": "the right class, but too little overlap",
    "both": "too little overlap with an object of another class",
    "duplicate": "on an object that a better detection took",
    "background": "near no object",
    "miss": "objects that no detection came near",
    "false_positives": "all of them, ranked after the true positives",
    "false_negatives": "all objects without a true positive",
}
_LEVELS = np.arange(101) / 100


class ErrorKind(NamedTuple):
    instances: int
    gain: float
    """What AP would grow by if only these were mended. The gains do not add up."""


class ErrorAnalysis(NamedTuple):
    threshold: float
    ap: float
    """Where the gains start from. A class with detections and no objects counts as 0."""
    kinds: dict[str, ErrorKind]

    def to_dict(self) -> dict[str, Any]:
        kinds = {name: {"count": n, "gain": gain} for name, (n, gain) in self.kinds.items()}
        return {"iou_threshold": self.threshold, "AP": self.ap, **kinds}


def analyse_errors(score: Score) -> ErrorAnalysis:
    """The mistakes at the metric's lowest threshold. Its cap counts for each image here."""
    comparison = comparison_of(score, "the analysis of errors")
    protocol, rows, objects = comparison.protocol, comparison.rows, comparison.true_rows
    threshold = float(protocol.thresholds[0])
    within = best_of_each_image(comparison.detections, protocol.cap or len(rows.images))
    if len(within) < len(rows.images):
        comparison = Comparison(within, comparison.truth, protocol)
        rows, objects = comparison.rows, comparison.true_rows
    counting = objects.flags & 1 == 0
    matched, ignored = _match(comparison, threshold, counting)
    is_true = matched >= 0
    taken = np.zeros(len(counting), bool)
    taken[matched[is_true]] = True
    kind, target = _classify(comparison, threshold, counting, taken)
    kind[is_true], target[is_true] = "", -1

    # An object is claimed by the best detection that would find it once it is mended.
    claims = np.flatnonzero(target >= 0)
    claims = claims[~taken[target[claims]]]
    claimed, first = np.unique(target[claims], return_index=True)
    mendable = np.zeros(len(kind), bool)
    mendable[claims[first]] = True
    missed = counting & ~taken
    missed[claimed] = False

    scores, false = comparison.detections.scores, ~is_true & ~ignored
    class_count = max(rows.classes.max(initial=0), objects.classes.max(initial=0)) + 1

    def mean_ap(
        kept: Array, true: Array, wanted: Array, classes: Array = rows.classes, keys: Array = scores
    ) -> float:
        positives = np.bincount(objects.classes[wanted], minlength=class_count)
        return _mean_ap(keys[kept], classes[kept], true[kept], positives)

    base = mean_ap(np.flatnonzero(is_true | false), is_true, counting)

    def with_true_last(mistakes: Array) -> Array:
        """As tidecv orders equal scores once it has mended something."""
        return np.concatenate([np.flatnonzero(mistakes), np.flatnonzero(is_true)])

    kinds, every = {}, with_true_last(false)
    for name in ("class", "location", "both", "duplicate", "background"):
        own = kind == name
        mended, classes = own & mendable, rows.classes.copy()
        classes[mended] = objects.classes[target[mended]]
        value = mean_ap(with_true_last(false & ~own | mended), is_true | mended, counting, classes)
        kinds[name] = ErrorKind(int(own.sum()), max(value - base, 0))
    value = mean_ap(every, is_true, counting & ~missed)
    kinds["miss"] = ErrorKind(int(missed.sum()), max(value - base, 0))
    value = mean_ap(every, is_true, counting, keys=is_true)
    kinds["false_positives"] = ErrorKind(int(false.sum()), value - base)
    value = mean_ap(every, is_true, taken)
    kinds["false_negatives"] = ErrorKind(int((counting & ~taken).sum()), value - base)
    return ErrorAnalysis(threshold, base, kinds)


def _match(comparison: Comparison, threshold: float, counting: Array) -> tuple[Array, Array]:
    """Each detection's object or -1, and whether it is ignored if it has none."""
    rows, objects, overlap = comparison.rows, comparison.true_rows, comparison.overlap
    regions = Rows(objects.images, objects.classes, objects.flags & CROWD)
    near = Scene(rows, regions.only(~counting), overlap).pairs(np.nextafter(threshold, 2))
    ignored = rows.flags & 1 > 0
    ignored[near["detection"]] = True
    return Scene(rows, regions.only(counting), overlap).match(Rules([threshold])).object, ignored


def _classify(
    comparison: Comparison, threshold: float, counting: Array, taken: Array
) -> tuple[Array, Array]:
    """The kind of each detection's mistake, were it one, and the object that it could mend to."""
    rows, objects = comparison.rows, comparison.true_rows
    sides = rows.as_one_class(), objects.as_one_class().only(counting)
    pairs = Scene(*sides, comparison.overlap).pairs(min(BACKGROUND_OVERLAP, threshold))
    pairs = pairs[np.lexsort((pairs["object"], -pairs["overlap"], pairs["detection"]))]
    same = rows.classes[pairs["detection"]] == objects.classes[pairs["object"]]

    def best(among: Array) -> tuple[Array, Array]:
        own = pairs[among]
        own = own[np.diff(own["detection"], prepend=-1) > 0]
        overlaps, targets = np.zeros(len(rows.images)), np.full(len(rows.images), -1)
        overlaps[own["detection"]], targets[own["detection"]] = own["overlap"], own["object"]
        return overlaps, targets

    (own, own_target), (other, other_target) = best(same), best(~same)
    tests = {
        "location": (own >= BACKGROUND_OVERLAP) & (own <= threshold),
        "class": other >= threshold,
        "duplicate": best(same & taken[pairs["object"]])[0] >= threshold,
        "background": np.maximum(own, other) <= BACKGROUND_OVERLAP,
    }
    kind = np.select([*tests.values()], [*tests], "both")
    return kind, np.select([tests["location"], tests["class"]], [own_target, other_target], -1)


def _mean_ap(scores: Array, classes: Array, true: Array, positives: Array) -> float:
    """Over the classes that have detections or objects."""
    order, offsets = rank_by_class(scores, classes, len(positives))
    words = true[order].astype(np.uint64)
    curves = Curves(offsets, words, np.zeros_like(words), np.zeros(len(words), np.int32))
    present = (positives > 0) | (np.diff(offsets) > 0)
    return float(curves.average_precision(positives, _LEVELS)[0].sum() / max(present.sum(), 1))
