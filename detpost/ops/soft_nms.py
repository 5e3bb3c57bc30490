"""Soft NMS (Bodla, Singh, Chellappa and Davis, 2017)."""

from typing import Any

from detpost.backend.arrays import Array
from detpost.backend.thinning import Thinning
from detpost.ops.decay import Decay
from detpost.ops.options import Flag, Number, option


class SoftNms(Decay):
    """Lower the scores of boxes that overlap a better one, a box at a time.

    The box with the best score so far takes its turn: it is kept with that score, and multiplies
    the scores of the waiting boxes of its image and label by exp(-iou² / sigma), or with
    `method: linear` by 1 - iou where that overlap is above `iou_threshold`. A box that falls
    below `score_threshold` is dropped, and lowers no other.
    """

    name = "soft_nms"

    iou_threshold: float = option(
        0.3, Number(0, 1), "Linear decay applies above this overlap. Gaussian decay ignores it."
    )
    inclusive: bool = option(False, Flag(), "Linear decay also applies at the threshold itself.")

    def matching(self) -> tuple[float, bool]:
        linear = self.method == "linear"
        return (self.iou_threshold, self.inclusive) if linear else super().matching()

    def rescore(
        self, kernel: Thinning, places: Array, shape: tuple[int, ...], sigma: float | None
    ) -> Array:
        return kernel.soft_nms(places, shape, sigma, self.score_threshold, self.max_detections)


def soft_nms(
    boxes: Array,
    scores: Array = None,
    *,
    labels: Array = None,
    image_index: Array = None,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The `soft_nms` stage, on any input that `suppress` takes. Returns `Detections`.

    Its scores are the decayed ones, in descending order and then by position in the input;
    `source_index` gives each row's place there. Scores of zero or less do not decay. With
    `padded` and `max_detections` it returns `PaddedDetections`, as `suppress` does.
    """
    arrays = {"boxes": boxes, "scores": scores, "labels": labels, "image_index": image_index}
    return SoftNms.call(arrays, options, device, padded)
