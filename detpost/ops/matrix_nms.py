"""Matrix NMS (Wang, Zhang, Kong, Li and Shen, 2020), on boxes."""

from typing import Any

from detpost.backend.arrays import Array
from detpost.backend.thinning import Thinning
from detpost.ops.decay import Decay


class MatrixNms(Decay):
    """Lower the scores of boxes that overlap a better one, all at once.

    Each better box of the same image and label proposes the factor f(iou) / f(c), where c is its
    own largest overlap with a still better box, and f(x) is exp(-x² / sigma) or, with
    `method: linear`, 1 - x. A score is multiplied by the smallest factor, if that is below 1.
    """

    name = "matrix_nms"

    def rescore(
        self, kernel: Thinning, places: Array, shape: tuple[int, ...], sigma: float | None
    ) -> Array:
        return kernel.matrix_nms(places, shape, sigma)


def matrix_nms(
    boxes: Array,
    scores: Array = None,
    *,
    labels: Array = None,
    image_index: Array = None,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The `matrix_nms` stage. Its input and result are those of `soft_nms`."""
    arrays = {"boxes": boxes, "scores": scores, "labels": labels, "image_index": image_index}
    return MatrixNms.call(arrays, options, device, padded)
