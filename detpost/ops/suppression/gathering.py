"""What the stages that gather many inputs share."""

from collections.abc import Sequence

from detpost.base.arrays import Array, like
from detpost.detections import Detections, concatenate
from detpost.ops.stage import Stage
from detpost.ops.suppression.nms import result_rows


def all_rows(stage: Stage, results: Sequence[Detections]) -> Detections:
    """`concatenate`, for results with boxes."""
    for detections in results:
        if not isinstance(detections, Detections):
            raise stage.input_error(f"it takes Detections, got {type(detections).__name__}.")
        result_rows(stage, detections)
    return concatenate(results)


def for_each_row(per_image: Array, detections: Detections) -> Array:
    """Spreads a NumPy array with a row for each image over the detections, on their device."""
    return like(per_image, detections.image_index)[detections.image_index]
