"""Average precision and recall, from match records."""

from typing import NamedTuple

import numpy as np

from detpost.backend.match import Curves, Rows, rank_by_class
from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError
from detpost.detections.classes import relabelled, used_labels
from detpost.evaluate.metrics.matching import Comparison, MatchRecords, outcomes
from detpost.evaluate.metrics.protocols import IGNORED, SIZES, TRUE_POSITIVE, Figure
from detpost.evaluate.metrics.scoring import Score, mean_of_defined, ratio


class Ranking(NamedTuple):
    """The detections that a figure counts, by class and then by rank."""

    scores: Array
    outcomes: Array
    """(T, M) TRUE_POSITIVE, FALSE_POSITIVE or IGNORED at each of the figure's thresholds."""
    offsets: Array
    positives: Array


class PrecisionScore(Score):
    """`records` are on the images of the comparison's truth. Work is done on demand."""

    def __init__(
        self, records: MatchRecords, comparison: Comparison, own_labels: dict[int, int]
    ) -> None:
        truth, protocol = comparison.truth, comparison.protocol
        self.records, self.protocol = records, protocol
        self.comparison: Comparison | None = comparison
        """None if the result was matched batch by batch."""
        self.own_labels = own_labels
        """Each label that the result came with, and the truth's label for it."""
        self.metric, self.class_figures = protocol.name, protocol.class_figures
        self.figures = {name: figure.meaning for name, figure in protocol.figures.items()}
        self.image_ids, self.image_count = truth.objects.image_ids, truth.objects.image_count
        self.classes = {n: truth.classes.get(n, str(n)) for n in truth.occupied}

        true_classes: Array = np.searchsorted(truth.occupied, truth.objects.labels)
        self._objects = comparison.true_rows._replace(classes=true_classes)
        self._frequencies = np.array([truth.frequencies.get(n, "") for n in self.classes], str)
        main = next(iter(protocol.figures.values()))
        self.positives, counting = self._positives(main), self._counting(main)
        self._class, self._images = true_classes[counting], self._objects.images[counting]

        places, used = {n: c for c, n in enumerate(self.classes)}, used_labels(records.labels)
        classes = relabelled(records.labels, used, [places.get(n, -1) for n in used.tolist()])
        self._order, offsets = rank_by_class(records.scores, classes, len(places))
        columns = (records.true_positive, records.ignored, records.place)
        true_positive, ignored, place = (column.take(self._order) for column in columns)
        self._ranked = Curves(offsets, true_positive, ignored, place)
        self.detections = np.diff(offsets)
        self._accumulated: dict[tuple[str, int | None, bool], tuple[Array, Array]] = {}

    def _counting(self, figure: Figure) -> Array:
        """Which true objects it counts."""
        counting = self._objects.flags >> list(SIZES).index(figure.size) & 1 == 0
        if figure.frequency is None:
            return counting
        return counting & (self._frequencies == figure.frequency)[self._objects.classes]

    def _positives(self, figure: Figure) -> Array:
        classes = self._objects.classes[self._counting(figure)]
        return np.bincount(classes, minlength=len(self.classes))

    def _curves(self, figure: Figure) -> Curves:
        # A detection never changes the fate of a better one, so a cap can follow the matching.
        count = len(self.protocol.thresholds)
        first = list(SIZES).index(figure.size) * count
        lanes = range(first, first + count)[figure.thresholds]
        return self._ranked._replace(lanes=lanes, cap=figure.cap)

    def ranking(self, figure: Figure) -> Ranking:
        curves = self._curves(figure)
        each = np.stack([outcomes(curves.true_positive, curves.ignored, n) for n in curves.lanes])
        if figure.cap is not None:
            each[:, curves.place >= figure.cap] = IGNORED
        scores = self.records.scores[self._order]
        return Ranking(scores, each, curves.offsets, self._positives(figure))

    def by_class(self, name: str) -> Array:
        figure = self.protocol.figures[name]
        positives = self._positives(figure)
        # One pass gives precision and recall at all thresholds.
        levels = next(iter(self.protocol.figures.values())).levels
        levels = levels if figure.recall else figure.levels
        key = (figure.size, figure.cap, levels is None)
        if key not in self._accumulated:
            curves = self._curves(figure._replace(thresholds=slice(None)))
            every = self._positives(figure._replace(frequency=None))
            self._accumulated[key] = curves.average_precision(every, levels)
        values = self._accumulated[key][figure.recall][:, figure.thresholds].mean(axis=1)
        return ratio(values, positives if figure.recall else positives > 0)

    def overall(self, name: str) -> float:
        return float(mean_of_defined(self.by_class(name)))

    def resampled_with_classes(self, name: str, weights: Array) -> tuple[Array, Array]:
        if weights.ndim != 2 or len(weights) != self.image_count:
            raise InputError(
                f"weights must have a row for each of the {self.image_count} images; "
                f"got shape {weights.shape}."
            )
        figure = self.protocol.figures[name]
        counting = self._counting(figure)
        objects = Rows(self._objects.images[counting], self._objects.classes[counting])
        steps = 0 if figure.levels is None else len(figure.levels) - 1
        images = self.records.images.take(self._order)
        each = self._curves(figure).resampled(images, objects, weights, steps, figure.recall)
        return mean_of_defined(each), each


def comparison_of(score: Score, purpose: str) -> Comparison:
    """The detections and objects behind a score."""
    if not isinstance(score, PrecisionScore):
        raise ConfigError(f"{purpose} is not defined for the {score.metric} metric.")
    if score.comparison is None:
        raise ConfigError(f"{purpose} needs the whole result: score it with evaluate.")
    return score.comparison


def precision_at(levels: Array, outcomes: Array, positives: int) -> Array:
    """The best precision at each level of recall or beyond; 0 where it is never reached."""
    places = np.flatnonzero(outcomes[outcomes != IGNORED] == TRUE_POSITIVE) + 1
    hits = np.arange(1, len(places) + 1)
    precision = np.maximum.accumulate((hits / places)[::-1])[::-1]
    return np.append(precision, 0)[np.searchsorted(hits / positives, levels)]
