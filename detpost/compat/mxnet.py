"""MXNet's `contrib.MultiBoxDetection`."""

import math
from collections.abc import Sequence
from typing import Any

from detpost.base.arrays import Array, arange, full, namespace, stable_argsort
from detpost.base.errors import ConfigError
from detpost.ops.heads.ssd import Ssd
from detpost.ops.suppression.nms import Nms

__all__ = ["multibox_detection"]


class _Unclamped(Ssd):
    def check(self) -> None:
        # MXNet clips a side that overflows. At e^80 it is still finite, and clips to the same.
        self.max_log_scale = 80.0 if self.clip else math.inf


def multibox_detection(
    cls_prob: Array,
    loc_pred: Array,
    anchor: Array,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
) -> Any:
    """The `ssd` stage as (B, A, 6) float32 rows of class id, score and corners, by rank.

    Suppresses at an IoU of `nms_threshold` or more. Suppressed rows, and those past `nms_topk`,
    stay in place with id -1; unused rows are all -1. An `nms_threshold` outside (0, 1] skips NMS
    and `nms_topk`, and leaves the rows in anchor order.
    """
    if background_id != 0:
        raise ConfigError(
            f"multibox_detection: background_id must be 0, got {background_id}. "
            "Move the background to the first class of cls_prob."
        )
    arrays = {"scores": cls_prob, "deltas": loc_pred, "anchors": anchor}
    options = {"clip": bool(clip), "score_threshold": threshold, "variances": variances}
    decoder = _Unclamped(iou_threshold=None, **options)
    detections = decoder.detect(arrays)
    images, anchors = decoder.row_shape(arrays)
    image, ids = detections.image_index, detections.labels

    if 0 < nms_threshold <= 1:
        suppression = Nms(
            iou_threshold=nms_threshold,
            inclusive=True,
            class_agnostic=bool(force_suppress),
            pre_nms_top_n=nms_topk if nms_topk > 0 else None,
        )
        rows = {"boxes": detections.boxes, "labels": ids, "image_index": image}
        kept = suppression.detect(rows).source_index
        ids = full((len(detections),), -1, "int64", ids)
        ids[kept] = detections.labels[kept]
    else:
        detections = detections.take(stable_argsort(image * anchors + detections.source_index))
        ids = detections.labels

    xp = namespace(image)
    table = full((len(detections), 6), 0, "float32", image)
    table[:, 0], table[:, 1], table[:, 2:] = ids, detections.scores, detections.boxes
    result = full((images, anchors, 6), -1, "float32", image)
    first_rows = xp.searchsorted(image, arange(images, image))
    result[image, arange(len(detections), image) - first_rows[image]] = table
    return result
