"""A result and its truth, as the compiled matcher takes them, and the records that it leaves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from detpost.backend.match import CROWD, REUSABLE, Overlap, Rows, Scene, box_overlap
from detpost.base.arrays import Array
from detpost.detections import Detections
from detpost.detections.classes import relabelled, used_labels
from detpost.detections.geometry import areas
from detpost.evaluate.geometry import in_one_format
from detpost.evaluate.metrics.protocols import FALSE_ALARM, HIT, IGNORED, SIZES, Protocol
from detpost.evaluate.truth.truth import Truth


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
    """HIT, FALSE_ALARM or IGNORED for each row of match records."""
    bit = np.uint64(1 << lane)
    return np.where(true_positive & bit, HIT, np.where(ignored & bit, IGNORED, FALSE_ALARM))


class Comparison:
    """`detections` are ranked, and have the images and labels of `truth`."""

    def __init__(self, detections: Detections, truth: Truth, protocol: Protocol) -> None:
        self.detections, self.truth, self.protocol = detections, truth, protocol
        objects = truth.objects
        self.overlap, area, true_area = self._boxes()
        crowd = truth.flag("iscrowd")
        optional = crowd | truth.flag("difficult")
        true_flags = self._outside(objects.row_extras.get("area", true_area))
        true_flags[optional] = 2**protocol.rules.sizes - 1 + REUSABLE
        true_flags[crowd] |= CROWD

        own = used_labels(detections.labels)
        used: Array = np.array(sorted({*own.tolist(), *truth.occupied}), np.int64)
        classes = relabelled(detections.labels, own, used.searchsorted(own).tolist())
        self.rows = Rows(detections.image_index, classes, self._outside(area))
        self.true_rows = Rows(objects.image_index, used.searchsorted(objects.labels), true_flags)
        self.matches = Scene(self.rows, self.true_rows, self.overlap).match(protocol.rules)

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

    def _boxes(self) -> tuple[Overlap, Array, Array]:
        objects = self.truth.objects
        boxes, true_boxes = in_one_format(self.detections.boxes, objects.boxes)
        in_pixels = boxes.shape[1] == 4 and objects.space != "unit"
        if self.protocol.one_based and in_pixels:
            boxes = boxes + np.array([1, 1, 0, 0])
        overlap = box_overlap(boxes, true_boxes, self.protocol.pixel_offset and in_pixels)
        return overlap, areas(boxes), areas(true_boxes)

    def _outside(self, area: Array) -> Array:
        """A bit for each size range that an area is outside of. Sizes need pixels."""
        rules, flags = self.protocol.rules, np.zeros(len(area), np.uint8)
        if self.truth.objects.space == "unit":
            flags += 2**rules.sizes - 2
        elif not rules.best_only:
            for bit, (low, high) in zip(range(rules.sizes), SIZES.values(), strict=False):
                flags |= ((area < low) | (area > high)).view(np.uint8) << bit
        return flags


def place_in_group(groups: Array) -> Array:
    """For each element, the number of earlier ones of its group."""
    order = np.argsort(groups, kind="stable")
    ordered, places = groups[order], np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return places
