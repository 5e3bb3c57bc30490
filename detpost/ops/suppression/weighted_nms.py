"""Weighted NMS, as in MediaPipe's BlazeFace (Bazarevsky and others, 2019)."""

from typing import Any

import numpy as np

from detpost.backend.boxes import box_spec, is_wide
from detpost.backend.rescore import Ranked, Rescoring
from detpost.base.arrays import Array, concatenate, like, to_numpy
from detpost.base.options import Number, option
from detpost.detections import Detections
from detpost.ops import common_options
from detpost.ops.stage import Arrays, Step
from detpost.ops.suppression.nms import Nms, result_rows


class WeightedNms(Step):
    """NMS in which a kept box becomes the mean of itself and the boxes that it suppresses.

    Boxes and the places of keypoints are weighted by score; a score of zero or less moves nothing.
    All else, its score too, stays the kept box's. Overlaps are those of the boxes as they came.
    It takes upright boxes, so give the head before it `iou_threshold: null`.
    """

    name = "weighted_nms"

    iou_threshold: float = option(
        0.3, Number(0, 1), "A kept box takes those that overlap it by more than this."
    )
    max_detections: int | None = common_options.max_detections(None)
    class_agnostic: bool = common_options.class_agnostic()
    inclusive: bool = common_options.inclusive()

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        if detections.box_format != "xyxy":
            raise self.input_error(f"it takes upright boxes, got {detections.box_format}.")
        ranked = Nms.ranker(self).detect(result_rows(self, detections), device)
        detections = detections.take(ranked.source_index)
        rules = {key: getattr(self, key) for key in self.options}
        kept = to_numpy(Nms(**rules).detect(result_rows(self, detections), device).source_index)
        is_kept = np.zeros(len(detections), bool)
        is_kept[kept] = True
        rows = Ranked(
            ranked.boxes, ranked.scores, ranked.labels, ranked.image_count, ranked.image_index
        )
        spec = box_spec("xyxy", is_wide(ranked.boxes))
        kernel = Rescoring(
            rows, spec, device, self.class_agnostic, self.iou_threshold, self.inclusive
        )
        owners = np.where(
            is_kept, np.arange(len(is_kept)), to_numpy(kernel.find_suppressors(is_kept)[0])
        )

        # The members are few, and their sums are taken on the host, in rank order.
        scores = to_numpy(detections.scores).astype(np.float64)
        (members,) = np.nonzero((owners >= 0) & (scores > 0) & np.isfinite(scores))
        groups, weights = np.searchsorted(kept, owners[members]), scores[members]
        totals = np.bincount(groups, weights, len(kept))

        def blended(array: Array) -> Array:
            values, shape = to_numpy(array), (-1, *[1] * (array.ndim - 1))
            sums = np.zeros((len(kept), *values.shape[1:]))
            with np.errstate(all="ignore"):
                np.add.at(sums, groups, values[members] * weights.reshape(shape))
                means = (sums / totals.reshape(shape)).astype(values.dtype)
            return like(np.where(np.isfinite(means), means, values[kept]), array)

        result = detections.take(kept).replace(boxes=blended(detections.boxes))
        if detections.keypoints is not None:
            places = blended(detections.keypoints[..., :2])
            result.keypoints = concatenate([places, result.keypoints[..., 2:]], axis=2)
        return result


def weighted_nms(
    detections: Detections, *, device: str | None = None, **options: Any
) -> Detections:
    """The `weighted_nms` stage, on a result."""
    return WeightedNms(**options).apply_to(detections, {}, device)
