"""What the stages that gather many inputs share."""

from collections.abc import Sequence

import numpy as np

from detpost.backend import arrays as backend
from detpost.backend.arrays import Array
from detpost.detections import Detections, concatenate
from detpost.ops.nms import result_rows
from detpost.ops.stage import Stage


def all_rows(stage: Stage, results: Sequence[Detections]) -> Detections:
    """`concatenate`, for results with boxes. Where it can, it leaves their rows on their device."""
    for found in results:
        if not isinstance(found, Detections):
            raise stage.reject(f"it takes Detections, got {type(found).__name__}.")
        result_rows(stage, found)
    if len(results) < 2 or not all(_joins_plainly(found, results[0]) for found in results):
        return concatenate(results)
    starts = np.cumsum([0] + [found.image_count for found in results]).tolist()
    shifted = [found.image_index + start for found, start in zip(results, starts, strict=False)]
    rows = {
        name: backend.concatenate([getattr(found, name) for found in results])
        for name in ("boxes", "scores", "labels", "source_index")
    }
    images = concatenate(found.take(slice(0)) for found in results)
    return images.replace(**rows, image_index=backend.concatenate(shifted))


def _joins_plainly(found: Detections, first: Detections) -> bool:
    return (
        backend.is_tensor(found.boxes)
        and backend.is_tensor(first.boxes)
        and found.boxes.device == first.boxes.device
        and found.box_format == first.box_format
        and np.array_equal(found.class_names, first.class_names)
        and not found.row_extras
        and found.poses is None
    )


def distinct(ids: Array) -> tuple[Array, Array]:
    """Where each id first occurs, in that order; and which of those each of `ids` is."""
    _, firsts, numbers = np.unique(ids, return_index=True, return_inverse=True)
    order = firsts.argsort()
    return firsts[order], order.argsort()[numbers].astype(np.int64)


def for_each_row(per_image: Array, found: Detections) -> Array:
    """Spreads a NumPy array with a row for each image over the detections, on their device."""
    return backend.like(per_image, found.image_index)[found.image_index]
