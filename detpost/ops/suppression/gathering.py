"""What the stages that gather many inputs share."""

from collections.abc import Sequence

import numpy as np

from detpost.base import arrays as backend
from detpost.base.arrays import Array
from detpost.detections import Detections, concatenate
from detpost.ops.stage import Stage
from detpost.ops.suppression.nms import result_rows


def all_rows(stage: Stage, results: Sequence[Detections]) -> Detections:
    """`concatenate`, for results with boxes. Where it can, it leaves their rows on their device."""
    for detections in results:
        if not isinstance(detections, Detections):
            raise stage.input_error(f"it takes Detections, got {type(detections).__name__}.")
        result_rows(stage, detections)
    if len(results) < 2 or not all(
        _joins_plainly(detections, results[0]) for detections in results
    ):
        return concatenate(results)
    starts = np.cumsum([0] + [detections.image_count for detections in results]).tolist()
    shifted = [
        detections.image_index + start for detections, start in zip(results, starts, strict=False)
    ]
    rows = {
        name: backend.concatenate([getattr(detections, name) for detections in results])
        for name in ("boxes", "scores", "labels", "source_index")
    }
    images = concatenate(detections.take(slice(0)) for detections in results)
    return images.replace(**rows, image_index=backend.concatenate(shifted))


def _joins_plainly(detections: Detections, first: Detections) -> bool:
    return (
        backend.is_tensor(detections.boxes)
        and backend.is_tensor(first.boxes)
        and detections.boxes.device == first.boxes.device
        and detections.box_format == first.box_format
        and np.array_equal(detections.class_names, first.class_names)
        and not detections.row_extras
        and detections.poses is None
    )


def distinct(ids: Array) -> tuple[Array, Array]:
    """Where each id first occurs, in that order; and which of those each of `ids` is."""
    _, firsts, numbers = np.unique(ids, return_index=True, return_inverse=True)
    order = firsts.argsort()
    return firsts[order], order.argsort()[numbers].astype(np.int64)


def for_each_row(per_image: Array, detections: Detections) -> Array:
    """Spreads a NumPy array with a row for each image over the detections, on their device."""
    return backend.like(per_image, detections.image_index)[detections.image_index]
