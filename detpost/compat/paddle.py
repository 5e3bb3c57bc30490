"""`generate_proposals` and `nms` of `paddle.vision.ops`."""

from collections.abc import Sequence
from typing import Any

from detpost.base.arrays import Array, arange, as_array, astype, full, like, namespace
from detpost.base.errors import ConfigError
from detpost.base.options import Number, option
from detpost.compat._greedy import kept
from detpost.ops.heads.proposals import Proposals

__all__ = ["generate_proposals", "nms"]


class _AnyThreshold(Proposals):
    iou_threshold: float | None = option(
        None, Number(0), "Above 1 it suppresses nothing, until eta has brought it down."
    )


def generate_proposals(
    scores: Array,
    bbox_deltas: Array,
    img_size: Array,
    anchors: Array,
    variances: Array,
    pre_nms_top_n: float = 6000,
    post_nms_top_n: float = 1000,
    nms_thresh: float = 0.5,
    min_size: float = 0.1,
    eta: float = 1.0,
    pixel_offset: bool = False,
    return_rois_num: bool = False,
    name: str | None = None,
) -> tuple[Any, Any, Any]:
    """The `proposals` stage: rois (M, 4), probs (M, 1), and int32 counts (B,) or None.

    `min_size` is at least 1, and a cap of 0 or less is off. `nms_thresh <= 0` skips NMS and
    `post_nms_top_n`. An image with nothing left gets one box of zeros. `name` is ignored.
    """
    suppresses = nms_thresh > 0
    stage = _AnyThreshold(
        pre_nms_top_n=int(pre_nms_top_n) if pre_nms_top_n > 0 else None,
        max_detections=int(post_nms_top_n) if suppresses and post_nms_top_n > 0 else None,
        iou_threshold=nms_thresh if suppresses else None,
        min_size=max(min_size, 1.0),
        eta=min(eta, 1.0),
        pixel_offset=bool(pixel_offset),
    )
    arrays = {"scores": scores, "deltas": bbox_deltas, "image_shape": img_size}
    detections = stage.detect({**arrays, "anchors": _rows(anchors), "variances": _rows(variances)})
    rois, probs, images = detections.boxes, detections.scores[:, None], detections.image_index
    counts = namespace(images).bincount(images, minlength=detections.image_count)
    if not counts.all():
        empty = counts == 0
        rows, counts = arange(len(detections), images) + empty.cumsum(0)[images], counts + empty
        total = int(counts.sum())
        rois, probs = (full((total, columns), 0, "float32", rois) for columns in (4, 1))
        rois[rows], probs[rows, 0] = detections.boxes, detections.scores
    return rois, probs, astype(counts, "int32") if return_rois_num else None


def _rows(array: Array) -> Array:
    """Paddle reads anchors and variances as rows of 4, however their other axes are cut."""
    array = as_array(array)
    return array.reshape(-1, 4) if array.ndim > 2 and array.shape[-1] == 4 else array


def nms(
    boxes: Array,
    iou_threshold: float = 0.3,
    scores: Array = None,
    category_idxs: Array = None,
    categories: Sequence[int] | None = None,
    top_k: int | None = None,
) -> Any:
    """The int64 indices of the (N, 4) xyxy boxes that survive, by descending score.

    Without `scores`, the input order is the rank. `category_idxs` counts only with `scores`, and
    `top_k` only with both. Boxes whose category is not in `categories` are dropped.
    """
    if scores is None or category_idxs is None:
        return kept(boxes, scores, None, iou_threshold)
    if categories is None:
        raise ConfigError("nms: category_idxs needs categories, the list of those to keep.")
    if top_k is not None and top_k < 0:
        raise ConfigError(f"nms: top_k must be at least 0, or None; got {top_k}.")
    rows = kept(boxes, scores, category_idxs, iou_threshold, box_format="xyxy")
    labels = like(category_idxs, rows)[rows]
    return rows[namespace(rows).isin(labels, like(categories, rows))][:top_k]
