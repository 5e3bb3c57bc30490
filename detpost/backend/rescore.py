"""The kernels that work on rows which the engine has ranked. See csrc/common/rescore/rows.h."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from detpost.backend.boxes import BoxSpec
from detpost.backend.call import begin
from detpost.backend.extension import native
from detpost.base.arrays import Array
from detpost.base.errors import InputError

# The order is that of Scoring in csrc/common/rescore/fuse.h.
SCORINGS = ("avg", "max", "box_and_model_avg", "absent_model_aware_avg")

_MOST_ROWS = 2**31 - 1


class Ranked(NamedTuple):
    """Flat rows by image and then by rank, with either `image_index` or, if padded, `counts`."""

    boxes: Array
    scores: Array
    labels: Array
    images: int
    image_index: Array = None
    counts: Array = None


class Rescoring:
    """One kernel run. Boxes match at an overlap above `iou_threshold`, if their labels do."""

    def __init__(
        self,
        ranked: Ranked,
        spec: BoxSpec,
        device: str | None,
        class_agnostic: bool,
        iou_threshold: float = 0.0,
        inclusive: bool = False,
    ) -> None:
        self._call = call = begin(ranked.boxes, device, waits=ranked.counts is None)
        self._spec, self._count = spec, _countable(len(ranked.scores))
        self._rows = native.RankedRows(
            spec,
            ranked.images,
            self._count,
            call.table(ranked.boxes),
            call.dense(ranked.scores, "float32"),
            call.dense(ranked.labels, "int64"),
            self._optional(ranked.image_index, "int64"),
            self._optional(ranked.counts, "int64"),
        )
        self._rows.set_matching(iou_threshold, inclusive, class_agnostic)

    def soft_nms(
        self,
        places: Array,
        shape: tuple[int, ...],
        sigma: float | None,
        score_threshold: float | None,
        cap: int | None,
    ) -> Array:
        """Scores of this shape: each row's new one at its flat place, and NaN elsewhere.

        `sigma` is None for linear decay.
        """
        scores, out = self._new_scores(places, shape)
        lowest = -math.inf if score_threshold is None else score_threshold
        decay = sigma is not None, sigma or 0.0, lowest, _MOST_ROWS if cap is None else cap
        self._call.run(native.soft_nms, self._rows, out, *decay)
        self._call.finish()
        return scores

    def matrix_nms(self, places: Array, shape: tuple[int, ...], sigma: float | None) -> Array:
        """As `soft_nms`."""
        scores, out = self._new_scores(places, shape)
        self._call.run(native.matrix_nms, self._rows, out, sigma is not None, sigma or 0.0)
        self._call.finish()
        return scores

    def fuse(
        self,
        places: Array,
        count: int,
        models: Array,
        weights: Sequence[float],
        scoring: str,
        allow_overflow: bool,
    ) -> tuple[Array, Array]:
        """`count` boxes and scores. A cluster is at its best row's place; other scores are NaN."""
        call = self._call
        scores, out = self._new_scores(places, (count,))
        boxes, address = call.empty((count, self._spec.columns), self._spec.dtype)
        arrays = address, call.dense(models, "int64"), call.constant(tuple(weights), "float64")
        rules = len(weights), math.fsum(weights), max(weights), SCORINGS.index(scoring)
        arguments = *arrays, *rules, allow_overflow
        call.run(native.fuse, self._rows, out, *arguments)
        call.finish()
        return boxes, scores

    def find_suppressors(
        self, kept: Array, thresholds: Array = None, cover: bool = False
    ) -> tuple[Array, ...]:
        """For each row the best kept row that suppresses it or -1, and their overlap.

        `thresholds` has one for each row, none below `iou_threshold`. The third result is None
        or, with `cover`, each box grown over those that it suppressed.
        """
        call, shape = self._call, (self._count, self._spec.columns)
        inputs = call.dense(kept, "uint8"), self._optional(thresholds, "float64")
        suppressors, to_suppressors = call.empty(shape[:1], "int64")
        overlaps, to_overlaps = call.empty(shape[:1], "float64")
        covers, to_covers = call.empty(shape, self._spec.dtype) if cover else (None, 0)
        call.run(
            native.find_suppressors, self._rows, *inputs, to_suppressors, to_overlaps, to_covers
        )
        call.finish()
        return suppressors, overlaps, covers

    def _optional(self, array: Array, dtype: str) -> int:
        return 0 if array is None else self._call.dense(array, dtype)

    def _new_scores(self, places: Array, shape: tuple[int, ...]) -> tuple[Array, native.NewScores]:
        count = _countable(math.prod(shape))
        scores, address = self._call.empty(shape, "float32")
        return scores, native.NewScores(self._call.dense(places, "int64"), address, count)


def _countable(count: int) -> int:
    if count > _MOST_ROWS:
        raise InputError(f"one call takes fewer than 2^31 scores, got {count:,}. Split the batch.")
    return count
