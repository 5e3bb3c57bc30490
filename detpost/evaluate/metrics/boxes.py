"""Average precision and recall of boxes, by the rules of COCO, VOC or DOTA."""

from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.detections import Detections
from detpost.detections.geometry import areas
from detpost.evaluate.geometry import in_one_format
from detpost.evaluate.metrics.matching import assign, overlapping_pairs, place_in_group, run_starts
from detpost.evaluate.metrics.protocols import (
    AREAS,
    FALSE_ALARM,
    HIT,
    IGNORED,
    Figure,
    Protocol,
    average_precision,
)
from detpost.evaluate.metrics.scoring import Score, mean_of_defined, ratio, weighted_totals
from detpost.evaluate.truth.truth import Truth


class Matches(NamedTuple):
    outcomes: Array
    """(T, M) for each IoU threshold and row of the result: FALSE_ALARM, HIT or IGNORED."""
    taken: Array
    """(T, N) whether each true object was found."""
    counts: Array
    """(N,) whether each true object should be found."""


class Ranking(NamedTuple):
    """The detections that a figure counts, by class and then by rank."""

    rows: Array
    outcomes: Array
    offsets: Array
    positives: Array


class BoxScore(Score):
    """`found` is ranked, and has the images and labels of `truth`. Work is done on demand."""

    def __init__(self, detections: Detections, truth: Truth, protocol: Protocol) -> None:
        self.found, self.truth, self.protocol = detections, truth, protocol
        self.metric, self.class_figures = protocol.name, protocol.class_figures
        self.figures = {name: figure.meaning for name, figure in protocol.figures.items()}
        objects = truth.objects
        self.image_count = objects.image_count

        labels, self._true_class = np.unique(objects.labels, return_inverse=True)
        self.classes = {n: truth.classes.get(n, str(n)) for n in labels.tolist()}
        # Labels without objects share one class after the last, which no figure looks at.
        known = np.isin(detections.labels, labels)
        self._class = np.where(known, np.searchsorted(labels, detections.labels), len(labels))
        groups = detections.image_index * (len(labels) + 1) + self._class
        true_groups = objects.image_index * (len(labels) + 1) + self._true_class
        self._place = place_in_group(groups)
        by_score = np.argsort(-detections.scores, kind="stable")
        narrow = self._class.astype(np.min_scalar_type(len(labels)))  # for the radix sort
        self._order = by_score[np.argsort(narrow[by_score], kind="stable")][: known.sum()]

        boxes, true_boxes = in_one_format(detections.boxes, objects.boxes)
        self._area = areas(boxes)
        self._true_area = objects.row_extras.get("area", areas(true_boxes))
        if protocol.pixel_offset and boxes.shape[1] == 4 and objects.space != "unit":
            far_corner = np.array([0, 0, 1, 1])
            boxes, true_boxes = boxes + far_corner, true_boxes + far_corner
        crowd = truth.flag("iscrowd")
        self._optional = crowd | truth.flag("difficult")
        self._pairs = overlapping_pairs(
            (boxes, groups), (true_boxes, true_groups), protocol.thresholds[0], crowd
        )
        self._matches: dict[str, Matches] = {}
        self.positives = np.bincount(self._true_class[~self._optional], minlength=len(labels))
        self.detections = np.bincount(self._class, minlength=len(labels) + 1)[:-1]

    def matches(self, area: str = "all") -> Matches:
        if area not in self._matches:
            self._matches[area] = self._match(area)
        return self._matches[area]

    def _outside(self, sizes: Array, area: str) -> Array:
        if self.protocol.pascal or self.truth.objects.space == "unit":
            return np.full(len(sizes), area != "all")
        low, high = AREAS[area]
        return (sizes < low) | (sizes > high)

    def _match(self, area: str) -> Matches:
        pairs, thresholds = self._pairs, self.protocol.thresholds[:, None]
        ignored = self._optional | self._outside(self._true_area, area)
        if self.protocol.pascal:
            pairs = pairs.take(np.lexsort((pairs.second, -pairs.iou, pairs.first)))
            pairs = pairs.take(run_starts(pairs.first))
            level, pair = np.nonzero(pairs.iou > thresholds)
        else:
            # Objects that count come first. Of equal overlaps pycocotools takes the last.
            preference = (-pairs.second, -pairs.iou, ignored[pairs.second], pairs.first)
            pairs = pairs.take(np.lexsort(preference))
            level, pair = np.nonzero(pairs.iou >= thresholds)

        # Each threshold gets its own copy of every box, so that one matching serves them all.
        rows, targets = pairs.first[pair], pairs.second[pair]
        takers, wanted = level * len(self.found) + rows, level * len(ignored) + targets
        granted = assign(takers, wanted, self._optional[targets])
        unmatched = np.where(self._outside(self._area, area), IGNORED, FALSE_ALARM)
        outcomes = np.tile(unmatched.astype(np.int8), (len(thresholds), 1))
        outcomes.flat[takers[granted]] = np.where(ignored[targets[granted]], IGNORED, HIT)
        taken = np.zeros((len(thresholds), len(ignored)), bool)
        taken.flat[wanted[granted]] = True
        return Matches(outcomes, taken, ~ignored)

    def ranking(self, figure: Figure) -> Ranking:
        # A detection never changes the fate of a better one, so a cap can follow the matching.
        rows = self._order
        if figure.cap is not None:
            rows = rows[self._place[rows] < figure.cap]
        matches = self.matches(figure.area)
        return Ranking(
            rows,
            matches.outcomes[figure.thresholds].take(rows, axis=1),
            np.searchsorted(self._class[rows], np.arange(len(self.classes) + 1)),
            np.bincount(self._true_class[matches.counts], minlength=len(self.classes)),
        )

    def by_class(self, name: str) -> Array:
        figure = self.protocol.figures[name]
        rows, outcomes, offsets, positives = self.ranking(figure)
        if figure.recall:
            hits = (outcomes == HIT).mean(axis=0)
            return ratio(np.bincount(self._class[rows], hits, len(positives)), positives)
        values = average_precision(outcomes, offsets, positives, figure.levels).mean(axis=0)
        return np.where(positives > 0, values, np.nan)

    def overall(self, name: str) -> float:
        return float(mean_of_defined(self.by_class(name)))

    def resampled(self, name: str, weights: Array) -> Array:
        from detpost.backend.match import resampled_precision

        figure, count = self.protocol.figures[name], len(self.classes)
        rows, outcomes, offsets, _ = self.ranking(figure)
        images, counts = self.found.image_index[rows], self.matches(figure.area).counts
        true_images = self.truth.objects.image_index
        positives = weighted_totals(counts, self._true_class, true_images, count, weights)
        if figure.recall:
            hits = (outcomes == HIT).mean(axis=0)
            totals = weighted_totals(hits, self._class[rows], images, count, weights)
            return mean_of_defined(ratio(totals, positives))
        steps = 0 if figure.levels is None else len(figure.levels) - 1
        values = resampled_precision(outcomes, images, offsets, weights, positives, steps)
        return mean_of_defined(np.where(positives > 0, values, np.nan))
