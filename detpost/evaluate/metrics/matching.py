"""A result and its truth, as the compiled matcher takes them, and the records that it leaves."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from detpost.backend.match import CROWD, REUSABLE, Rows, Scene
from detpost.base.arrays import Array
from detpost.detections import Detections
from detpost.detections.classes import relabelled, used_labels
from detpost.evaluate.metrics.overlaps import measures
from detpost.evaluate.metrics.protocols import (
    FALSE_POSITIVE,
    IGNORED,
    SIZES,
    TRUE_POSITIVE,
    Protocol,
)
from detpost.evaluate.truth.truth import NEGATIVE, NOT_EXHAUSTIVE, Truth


class MatchRecords(NamedTuple):
    """All that a score needs of its detections, in 36 bytes each. An image's rows are ranked."""

    images: Array
    labels: Array
    scores: Array
    place: Array
    true_positive: Array
    ignored: Array
    """See `detpost.backend.match.Matches` for the last three."""

    def take(self, rows: Array) -> "MatchRecords":
        return MatchRecords(*(column[rows] for column in self))

    @staticmethod
    def concatenate(parts: Sequence["MatchRecords"]) -> "MatchRecords":
        """Ordered by image, which decides between equal scores."""
        records = MatchRecords(*map(np.concatenate, zip(*parts, strict=True)))
        if (records.images[1:] < records.images[:-1]).any():
            return records.take(np.argsort(records.images, kind="stable"))
        return records


def outcomes(true_positive: Array, ignored: Array, lane: int = 0) -> Array:
    """TRUE_POSITIVE, FALSE_POSITIVE or IGNORED for each row of match records."""
    bit = np.uint64(1 << lane)
    return np.where(
        true_positive & bit, TRUE_POSITIVE, np.where(ignored & bit, IGNORED, FALSE_POSITIVE)
    )


class Comparison:
    """`detections` are ranked, and have the images and labels of `truth`."""

    def __init__(
        self, detections: Detections, truth: Truth, protocol: Protocol, device: str = "cpu"
    ) -> None:
        self.reaches_cap = False
        if protocol.image_cap is not None:
            capped = best_of_each_image(detections, protocol.image_cap)
            detections, self.reaches_cap = capped, len(capped) < len(detections)
        if protocol.federated and "area" in truth.objects.row_extras:
            truth = _without_empty_objects(truth)
        self.detections, self.truth, self.protocol = detections, truth, protocol
        objects, everywhere = truth.objects, 2**protocol.rules.sizes - 1
        self.overlap, area, true_area = measures(detections, truth, protocol)

        flags, true_flags = self._outside(area), self._outside(true_area)
        crowd = truth.flag("iscrowd")
        true_flags[crowd | truth.flag("difficult")] = everywhere | REUSABLE
        true_flags[crowd] |= CROWD
        if protocol.compares == "keypoints" and len(objects):
            labelled = (objects.keypoints[..., 2] > 0).sum(axis=1)
            true_flags[objects.row_extras.get("num_keypoints", labelled) == 0] |= everywhere
        if protocol.federated:
            flags[~_can_be_false(detections, objects) | (area <= 0)] = everywhere

        own = used_labels(detections.labels)
        used: Array = np.array(sorted({*own.tolist(), *truth.occupied}), np.int64)
        classes = relabelled(detections.labels, own, used.searchsorted(own).tolist())
        self.rows = Rows(detections.image_index, classes, flags)
        self.true_rows = Rows(objects.image_index, used.searchsorted(objects.labels), true_flags)
        self.matches = Scene(self.rows, self.true_rows, self.overlap).match(protocol.rules, device)
        if protocol.cap is not None:
            self.reaches_cap |= bool(self.matches.place.max(initial=0) >= protocol.cap)

    def records(self) -> MatchRecords:
        detections, matches = self.detections, self.matches
        return MatchRecords(
            detections.image_index.astype(np.int32),
            detections.labels,
            detections.scores,
            matches.place,
            matches.true_positive,
            matches.ignored,
        )

    def _outside(self, area: Array) -> Array:
        """A bit for each size range that an area is outside of. Sizes need pixels."""
        rules, flags = self.protocol.rules, np.zeros(len(area), np.uint8)
        if self.truth.objects.space == "unit":
            flags += 2**rules.sizes - 2
        elif not rules.best_only:
            for bit, (low, high) in zip(range(rules.sizes), SIZES.values(), strict=False):
                flags |= ((area < low) | (area > high)).view(np.uint8) << bit
        return flags


def best_of_each_image(detections: Detections, cap: int) -> Detections:
    offsets = detections.image_offsets()
    if np.diff(offsets).max(initial=0) <= cap:
        return detections
    return detections.take(np.arange(len(detections)) - offsets[detections.image_index] < cap)


def _without_empty_objects(truth: Truth) -> Truth:
    """As the LVIS API loads them."""
    filled = truth.objects.row_extras["area"] > 0
    return truth if filled.all() else replace(truth, objects=truth.objects.take(filled))


def _can_be_false(detections: Detections, objects: Detections) -> Array:
    """Whether the truth has every object of a detection's class in its image, be that none."""
    if not len(detections):
        return np.zeros(0, bool)
    used = used_labels(detections.labels)
    keys = detections.image_index * len(used) + relabelled(
        detections.labels, used, range(len(used))
    )

    def is_among(images: Array, labels: Array) -> Array:
        classes: Array = np.searchsorted(used, labels).clip(max=len(used) - 1)
        listed = np.append(np.sort((images * len(used) + classes)[used[classes] == labels]), -1)
        return listed[np.searchsorted(listed[:-1], keys)] == keys

    def is_listed(name: str) -> Array:
        lists = objects.image_extras[name]
        return is_among(np.arange(len(lists)).repeat(lists.lengths), lists.data)

    checked = is_among(objects.image_index, objects.labels) | is_listed(NEGATIVE)
    return checked & ~is_listed(NOT_EXHAUSTIVE)


def place_in_group(groups: Array) -> Array:
    """For each element, the number of earlier ones of its group."""
    order = np.argsort(groups, kind="stable")
    ordered, places = groups[order], np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return places
