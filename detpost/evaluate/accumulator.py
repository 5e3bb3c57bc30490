"""From batches of a result to its score, through match records."""

from collections.abc import Mapping
from copy import copy
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import warn
from detpost.base.files import FilePath
from detpost.detections import Detections, concatenate
from detpost.detections.classes import used_labels
from detpost.evaluate.align import OWN_LABEL, align
from detpost.evaluate.criteria import Criteria
from detpost.evaluate.metrics.matching import Comparison, MatchRecords
from detpost.evaluate.metrics.overlaps import with_mask_frames, with_true_masks
from detpost.evaluate.metrics.precision import PrecisionScore
from detpost.evaluate.metrics.scoring import Score
from detpost.evaluate.truth import Truth
from detpost.evaluate.truth.models import read_models

# Bringing a batch onto the truth takes a pass over the truth, so small batches wait for more.
ROWS_AT_ONCE = 1 << 17


class _Matched(NamedTuple):
    image_ids: Array
    """As the truth has them."""
    records: MatchRecords
    reaches_cap: bool
    sample: Detections
    """The batch with all its images, and only one row for each label."""


class Accumulator:
    """Scores a result that arrives in batches, in any order, and keeps only its match records.

    An image must be whole in one batch. The score is that of `evaluate` on all batches together,
    and `options` are the same.
    """

    def __init__(
        self,
        truth: Truth,
        *,
        models: Mapping[int, Array] | FilePath | None = None,
        **options: Any,
    ) -> None:
        if isinstance(models, str | PathLike):
            models = read_models(models, classes=truth.classes)
        self.device = "cpu"
        """Where boxes are matched. The score does not depend on it."""
        self.truth, self.criteria, self._models = truth, Criteria(**options), models
        self.metric = self.criteria.metric_for(truth)
        self._protocol = protocol = self.criteria.protocol(self.metric)
        if protocol and protocol.compares == "masks":
            self.truth = with_true_masks(truth)
        if truth.metric == "lvis" and not self.metric.startswith(("lvis", "proposals")):
            warn(
                f"the ground truth is LVIS's, which does not label every class in every image, so "
                f"{self.metric} counts right detections as false. See --metric lvis or lvis_masks."
            )
        self.reset()

    def reset(self) -> None:
        """Forget all batches."""
        self.detection_count = 0
        self._waiting: list[Detections] = []
        self._waiting_rows = 0
        self._matched: list[_Matched] = []

    def empty_copy(self) -> "Accumulator":
        """With the same truth and options, and no batches."""
        other = copy(self)
        other.reset()
        return other

    def update(self, detections: Detections) -> None:
        """Add a batch. Those before it may be matched now."""
        self.condense()
        self._waiting.append(detections)
        self._waiting_rows += len(detections)
        self.detection_count += len(detections)

    def condense(self) -> None:
        """Match the waiting batches, if they are enough, and keep only their records."""
        if self._waiting_rows >= ROWS_AT_ONCE and self._protocol:
            batches, self._waiting, self._waiting_rows = self._waiting, [], 0
            self._matched.append(self._match(batches))

    def compute(self) -> Score:
        """The score of all batches so far."""
        if self.metric == "bop":
            from detpost.evaluate.metrics import bop

            if self._models is not None:
                warn("the bop metric uses the data set's own models, and not those of --models.")
            only, pattern = self.criteria.listed_images_only, self.criteria.id_pattern
            return bop.score(_joined(self._waiting), self.truth, only, pattern)
        # With the samples, ids and labels are checked as if the whole result were here.
        batches = [part.sample for part in self._matched] + self._waiting
        detections, truth = self._aligned(batches, False)
        if self.metric == "kitti":
            from detpost.evaluate.metrics.kitti import KittiScore

            return KittiScore(detections, truth)
        if (protocol := self._protocol) is None:
            return self._pose_score(detections, truth)
        self._warn_of_unused(batches)
        comparison = Comparison(detections, truth, protocol, self.device)
        records = self._with_matched(comparison.records(), truth.objects.image_ids)
        if protocol.usual_cap and (
            comparison.reaches_cap or any(m.reaches_cap for m in self._matched)
        ):
            warn(
                f"some images have more than {protocol.cap} detections"
                f"{'' if protocol.image_cap else ' of one class'}, and only the best "
                f"{protocol.cap} count. --max-detections moves that cap."
            )
        rows = _row_of_each(own := detections.row_extras[OWN_LABEL])
        own_labels = dict(zip(own[rows].tolist(), detections.labels[rows].tolist(), strict=True))
        score = PrecisionScore(records, comparison, own_labels)
        score.comparison = None if self._matched else comparison
        return score

    def _warn_of_unused(self, batches: list[Detections]) -> None:
        for field in ("masks", "keypoints") if self.criteria.metric is None else ():
            if any(getattr(batch, field) is not None for batch in batches):
                other = "lvis_masks" if (self.metric, field) == ("lvis", "masks") else field
                warn(
                    f"the results have {field}, and only their boxes are scored. Pass "
                    f"--metric {other} for those, or --metric {self.metric} to mean the boxes."
                )

    def _aligned(self, batches: list[Detections], partial: bool) -> tuple[Detections, Truth]:
        criteria, detections = self.criteria, _joined(batches)
        compares = self._protocol.compares if self._protocol else self.metric
        if compares != "masks":
            detections = detections.replace(masks=None)
        return align(
            with_mask_frames(detections),
            self.truth,
            poses=self.metric == "pose",
            listed_images_only=criteria.listed_images_only,
            partial=partial,
            class_agnostic=criteria.class_agnostic or self.metric == "proposals",
            id_pattern=criteria.id_pattern,
            keep_extras=compares in ("masks", "kitti"),
        )

    def _match(self, batches: list[Detections]) -> _Matched:
        assert self._protocol is not None
        batch = _joined(batches)
        comparison = Comparison(*self._aligned([batch], True), self._protocol, self.device)
        ids, sample = comparison.truth.objects.image_ids, batch.take(_row_of_each(batch.labels))
        return _Matched(ids, comparison.records(), comparison.reaches_cap, sample)

    def _with_matched(self, records: MatchRecords, image_ids: Array) -> MatchRecords:
        """The records of the matched batches, in the place of those of their samples."""
        parts, is_new = [], np.ones(len(image_ids), bool)
        for ids, part, *_ in self._matched:
            rows: Array = np.searchsorted(image_ids, ids).astype(np.int32)
            parts.append(part._replace(images=rows[part.images]))
            is_new[rows] = False
        if not parts:
            return records
        return MatchRecords.concatenate([*parts, records.take(is_new[records.images])])

    def _pose_score(self, detections: Detections, truth: Truth) -> Score:
        from detpost.evaluate.metrics import bop
        from detpost.evaluate.metrics.poses import PoseScore

        bop.warn_of_other_objects(truth)
        if not (detections.has_rotation and truth.objects.has_rotation):
            warn("no rotation was estimated, so only the translation is scored.")
        elif self._models is None:
            warn("ADD and ADD-S need the objects' points: pass --models.")
        return PoseScore(detections, truth, self._models)


def _joined(batches: list[Detections]) -> Detections:
    return batches[0].numpy() if len(batches) == 1 else concatenate([b.numpy() for b in batches])


def _row_of_each(labels: Array) -> Array:
    """For each distinct label, a row that has it."""
    used = used_labels(labels)
    if not len(used) or used[0] < 0 or used[-1] > len(labels):
        return np.unique(labels, return_index=True)[1]
    rows = np.empty(used[-1] + 1, np.int64)
    rows[labels] = np.arange(len(labels))
    return rows[used]
