"""Soft NMS and matrix NMS: rank the input, lower its scores, and rank it again."""

import math
from typing import Any

from detpost.backend.boxes import is_wide
from detpost.backend.plan import Form
from detpost.backend.rescore import Ranked, Rescoring
from detpost.base.arrays import Array, arange
from detpost.base.options import Choice, Flag, Number, option
from detpost.detections import Detections
from detpost.detections.fields import ALL_BOX_FORMATS
from detpost.ops import common_options
from detpost.ops.box_options import SolidOptions
from detpost.ops.engine_head import Rows, Tail
from detpost.ops.ragged import RaggedHead
from detpost.ops.stage import Arrays, Step
from detpost.ops.suppression.nms import Nms, suppress_result

_READING = ("box_format", "angle", "pixel_offset", "activation", "multi_label")


class Decay(RaggedHead, Step, SolidOptions):
    """A stage that takes what `nms` takes. A subclass writes `rescore`."""

    inputs = Nms.inputs
    required = Nms.required
    row_inputs = Nms.row_inputs
    space = Nms.space

    method: str = option(
        "gaussian", Choice("gaussian", "linear"), "How a score falls as the overlap grows."
    )
    sigma: float = option(
        0.5, Number(1e-30, 1e30), "Gaussian decay is exp(-iou² / sigma): smaller is harsher."
    )
    score_threshold: float | None = option(
        0.001, Number(), "Keep scores of at least this, before and after decay.", nullable=True
    )
    pre_nms_top_n: int | None = common_options.pre_nms_top_n(None)
    max_detections: int | None = common_options.max_detections(None)
    class_agnostic: bool = common_options.class_agnostic()
    multi_label: bool = common_options.multi_label(True)
    activation: str = common_options.activation("none")

    def matching(self) -> tuple[float, bool]:
        """The overlap above which a score decays, and whether it does at that overlap too."""
        return 0.0, False

    def rescore(
        self, kernel: Rescoring, places: Array, shape: tuple[int, ...], sigma: float | None
    ) -> Array:
        raise NotImplementedError

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        return suppress_result(self, detections, device)

    def box_columns(self, arrays: Arrays) -> tuple[int, str]:
        return self._reader().box_columns(arrays)

    def input_warnings(self, arrays: Arrays) -> list[str]:
        return self._reader().input_warnings(arrays)

    def _reader(self, **options: Any) -> Nms:
        given = {name: value for name, value in self.given.items() if name in _READING}
        limits = {"score_threshold": self.score_threshold, "pre_nms_top_n": self.pre_nms_top_n}
        return Nms.ranker(self, **{**given, **limits, **options})

    def run_in_order(
        self, arrays: Arrays, device: str | None, form: Form, tail: Tail | None = None
    ) -> Rows:
        """The engine runs twice: on the input, and on the input with its new scores."""
        reader = self._reader()
        boxes, scores, labels, box_format = reader.columns(arrays)
        shape = tuple(boxes.shape[:-1] if scores is None else scores.shape)
        classes = math.prod(shape[boxes.ndim - 1 :])
        # Flat input makes the host wait anyway, and padding it would multiply its rows.
        if form == "padded" and arrays.get("image_index") is None:
            ranked, image, row = self._padded_rows(arrays, boxes.shape[-2], classes, device)
        else:
            detections = reader.detect(arrays, device)
            image, row = detections.image_index, detections.source_index
            ranked = Ranked(
                detections.boxes,
                detections.scores,
                detections.labels,
                detections.image_count,
                image,
            )
        places = (image * boxes.shape[1] + row if boxes.ndim == 3 else row).reshape(-1)
        if classes > 1:
            places = places * classes + ranked.labels

        ranked_format = ALL_BOX_FORMATS[ranked.boxes.shape[1]]
        spec = self.for_results(ranked_format).spec_of(ranked_format, is_wide(boxes))
        kernel = Rescoring(ranked, spec, device, self.class_agnostic, *self.matching())
        sigma = self.sigma if self.method == "gaussian" else None
        scores = self.rescore(kernel, places, shape, sigma)
        ranker = self._reader(
            box_format=box_format,
            activation="none",
            multi_label=True,
            pre_nms_top_n=None,
            max_detections=self.max_detections,
        )
        decayed = {**arrays, "boxes": boxes, "scores": scores, "labels": labels}
        return ranker.run_in_order(decayed, device, form, tail)

    def _padded_rows(
        self, arrays: Arrays, rows: int, classes: int, device: str | None
    ) -> tuple[Ranked, Array, Array]:
        """All candidates, without waiting to count them; and the image and input row of each."""
        room = rows * (classes if self.multi_label else 1)
        room = room if self.pre_nms_top_n is None else min(room, self.pre_nms_top_n)
        detections = self._reader(max_detections=room).detect_padded(arrays, device)
        images, count = len(detections.counts), len(detections.counts) * room
        boxes = detections.boxes.reshape(count, detections.boxes.shape[-1])
        scores, labels = detections.scores.reshape(count), detections.labels.reshape(count)
        ranked = Ranked(boxes, scores, labels, images, counts=detections.counts)
        return ranked, arange(images, scores)[:, None], detections.source_index


class SoftNms(Decay):
    """Lower the scores of boxes that overlap a better one, a box at a time.

    The box with the best score so far takes its turn: it is kept with that score, and multiplies
    the scores of the waiting boxes of its image and label by exp(-iou² / sigma), or with
    `method: linear` by 1 - iou where that overlap is above `iou_threshold`. A box that falls
    below `score_threshold` is dropped, and lowers no other.
    """

    name = "soft_nms"  # Bodla, Singh, Chellappa and Davis, 2017

    iou_threshold: float = option(
        0.3, Number(0, 1), "Linear decay applies above this overlap. Gaussian decay ignores it."
    )
    inclusive: bool = option(False, Flag(), "Linear decay also applies at the threshold itself.")

    def matching(self) -> tuple[float, bool]:
        linear = self.method == "linear"
        return (
            (self.threshold(self.iou_threshold), self.inclusive) if linear else super().matching()
        )

    def rescore(
        self, kernel: Rescoring, places: Array, shape: tuple[int, ...], sigma: float | None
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


class MatrixNms(Decay):
    """Lower the scores of boxes that overlap a better one, all at once.

    Each better box of the same image and label proposes the factor f(iou) / f(c), where c is its
    own largest overlap with a still better box, and f(x) is exp(-x² / sigma) or, with
    `method: linear`, 1 - x. A score is multiplied by the smallest factor, if that is below 1.
    """

    name = "matrix_nms"  # Wang, Zhang, Kong, Li and Shen, 2020

    def rescore(
        self, kernel: Rescoring, places: Array, shape: tuple[int, ...], sigma: float | None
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
