"""Greedy non-maximum suppression of boxes that are already decoded."""

from functools import partial
from typing import Any

from detpost.backend import views
from detpost.backend.boxes import BOX_FORMATS, is_wide
from detpost.backend.engine import Engine
from detpost.base.arrays import Array, is_floating, is_traced, like
from detpost.base.layout import Layouts
from detpost.base.options import Integer, MapOf, Number, option
from detpost.detections import Detections
from detpost.detections.schema import index_warnings
from detpost.ops import common_options
from detpost.ops.box_options import SolidOptions
from detpost.ops.input_checks import angle_warnings, box3d_warnings, box_warnings
from detpost.ops.ragged import RaggedHead, whole_numbers
from detpost.ops.stage import Arrays, Stage, Step


class Nms(RaggedHead, Step, SolidOptions):
    """Remove boxes that overlap a better one.

    Walks the candidates in rank order, and keeps one unless a kept box of the same image and
    label suppresses it. A result says what its boxes are, so `box_format` and `angle` apply to
    raw arrays only, and `angle` to CSV and JSON from other programs.
    """

    name = "nms"
    space = "unknown"
    inputs = {
        "boxes": "(N, k) or (B, N, k). With box_format given and no scores, a further column is "
        "the score and one more the label",
        "scores": "(N,) or (B, N), or with a last axis of classes. Without it, the input order "
        "is the rank and every score is 1",
        "labels": "(N,) or (B, N), whole numbers",
        "image_index": "(N,), the image of each row, in any order",
    }
    required = ("boxes",)
    row_inputs = ("boxes", "scores", "labels")

    iou_threshold: float | None = common_options.iou_threshold(0.5)
    class_iou_thresholds: dict[int, float] | None = option(
        None, MapOf(Integer(), Number(0, 1)), "Labels with an IoU threshold of their own."
    )
    class_radii: dict[int, float] | None = common_options.class_radii()
    score_threshold: float | None = common_options.score_threshold(None)
    pre_nms_top_n: int | None = common_options.pre_nms_top_n(None)
    max_detections: int | None = common_options.max_detections(None)
    class_agnostic: bool = common_options.class_agnostic()
    multi_label: bool = common_options.multi_label(True)
    activation: str = common_options.activation("none")
    inclusive: bool = common_options.inclusive()
    eta: float = common_options.eta()

    @classmethod
    def ranker(cls, owner: Stage, **options: Any) -> "Nms":
        """Reads and ranks boxes for another stage, and gives that stage's name in its errors."""
        stage = cls(**{"iou_threshold": None, **options})
        vars(stage)["name"] = owner.name
        return stage

    def check(self) -> None:
        super().check()
        if self.class_iou_thresholds and (
            self.class_agnostic or self.eta < 1 or self.iou_threshold is None
        ):
            raise self.config_error(
                "class_iou_thresholds",
                "class_iou_thresholds needs an iou_threshold for the other labels, and goes with "
                "neither class_agnostic nor eta, which share one threshold among labels.",
            )

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        boxes, scores, labels, box_format = self.columns(arrays)
        rows = boxes.shape[:-1]
        ragged = self.ragged(arrays)
        if arrays.get("image_index") is not None and not ragged:
            raise self.wrong_shape("boxes", boxes, "(N, k) to go with image_index")
        images = ragged.images if ragged else 1 if len(rows) == 1 else rows[0]
        engine = Engine(boxes, images, self.spec_of(box_format, is_wide(boxes)), device)
        score_view, classes = None, 1

        if scores is not None:
            if scores.shape == rows:
                score_view = views.per_row(engine.numbers(scores))
            elif scores.shape[:-1] == rows and scores.shape[-1]:
                score_view, classes = views.table(engine.numbers(scores)), scores.shape[-1]
            else:
                expected = f"{tuple(rows)} to go with boxes, or that and a last axis of classes"
                raise self.wrong_shape("scores", scores, expected)
            if self.activation == "softmax" and classes == 1:
                raise self.wrong_shape("scores", scores, "(..., classes) for a softmax")
            if classes > 1 or self.activation != "none":
                engine.score(classes, self.activation, multi_label=self.multi_label)
        if labels is not None:
            if classes > 1:
                raise self.input_error(
                    "scores has an axis of classes, so there cannot be labels too."
                )
            if labels.shape != rows:
                raise self.wrong_shape("labels", labels, f"{tuple(rows)} to go with boxes")
            if is_floating(labels):
                labels = labels.derived(partial(whole_numbers, self, "labels"))
            engine.read_labels(views.per_row(engine.integers(labels)))

        engine.spec.add_level(rows[-1], views.table(engine.numbers(boxes)), score_view)
        if ragged:
            ragged.declare(engine)
        return engine

    def suppresses_above(self) -> float | None:
        return self.threshold(self.iou_threshold)

    def class_thresholds(self) -> dict[int, float]:
        return self.class_iou_thresholds or SolidOptions.class_thresholds(self)

    def kept_rows(self, boxes: Array, scores: Array, labels: Array, device: str | None) -> Array:
        """The indices that survive in one image."""
        if not hasattr(boxes, "ndim"):
            boxes = self.need({"boxes": boxes}, "boxes")
        if boxes.ndim > 2 or getattr(scores, "ndim", 1) > 1:
            name, array = ("boxes", boxes) if boxes.ndim > 2 else ("scores", scores)
            hint = "detpost.suppress takes batches, and scores for each class."
            raise self.wrong_shape(name, array, "(N, k)" if name == "boxes" else "(N,)", hint)
        arrays = {"boxes": boxes, "scores": scores, "labels": labels}
        return self.run_in_order(arrays, device, "indices").fields[0]

    def columns(self, arrays: Arrays) -> tuple[Any, Any, Any, str]:
        """Boxes, scores, labels and the box format. Scores and labels may be None."""
        boxes = self.need(arrays, "boxes")
        scores = None if arrays.get("scores") is None else self.need(arrays, "scores")
        labels = None if arrays.get("labels") is None else self.need(arrays, "labels")
        if boxes.ndim not in (2, 3):
            if boxes.shape != (0,):
                raise self.wrong_shape("boxes", boxes, "(N, k) or (B, N, k)")
            boxes = boxes.reshape(0, BOX_FORMATS[self.box_format or "xyxy"])
        spare = 0 if scores is not None else 2 if labels is None else 1
        box_format = self.format_of("boxes", boxes, spare)
        width = BOX_FORMATS[box_format]
        if boxes.shape[-1] > width:
            labels = boxes[..., width + 1] if boxes.shape[-1] == width + 2 else labels
            boxes, scores = boxes[..., :width], boxes[..., width]
        return boxes, scores, labels, box_format

    def box_columns(self, arrays: Arrays) -> tuple[int, str]:
        boxes, _, _, box_format = self.columns(arrays)
        return BOX_FORMATS[box_format], "float64" if is_wide(boxes) else "float32"

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        return suppress_result(self, detections, device)

    def input_warnings(self, arrays: Arrays) -> list[str]:
        boxes, scores, _, box_format = self.columns(arrays)
        # Any scale of scores ranks alike, so logits matter only to a threshold or an activation.
        matters = self.score_threshold is not None or self.activation != "none"
        warnings = []
        if matters and scores is not None:
            warnings += super().input_warnings({"scores": scores})
        warnings += index_warnings(arrays)
        boxes = boxes.reshape(-1, boxes.shape[-1])
        if box_format == "rotated":
            warnings += angle_warnings(self.name, boxes[:, 4], self.given.get("angle"))
        elif box_format == "box3d":
            warnings += box3d_warnings(self.name, boxes)
        elif box_format != "quad":
            warnings += box_warnings(self.name, boxes, box_format, self.pixel_offset)
        return warnings


def result_rows(stage: Stage, detections: Detections) -> Arrays:
    """A result as the flat input of `nms`."""
    if detections.boxes is None:
        raise stage.input_error("this result holds poses and no boxes, so nothing can overlap.")
    rows = {"boxes": detections.boxes, "scores": detections.scores, "labels": detections.labels}
    if detections.image_count != 1:
        rows |= {"image_index": detections.image_index, "image_ids": detections.image_ids}
    return rows


def suppress_result(stage: Any, detections: Detections, device: str | None) -> Detections:
    """Runs a stage that reads plain boxes on a result, whose other arrays follow their rows."""
    rows = result_rows(stage, detections)
    kept = stage.for_results(detections.box_format).detect(rows, device)
    return detections.take(kept.source_index).replace(scores=like(kept.scores, detections.scores))


def nms(
    boxes: Array,
    scores: Array = None,
    iou_threshold: float | None = 0.5,
    *,
    labels: Array = None,
    device: str | None = None,
    **options: Any,
) -> Array:
    """The int64 indices of the boxes that survive, by descending score and then by index.

    `boxes` is (N, k); `scores` and `labels` are (N,). Only boxes of one label suppress each other,
    at an IoU above the threshold. A NaN score or a box that is not finite is dropped; a box with
    a side of zero or less is kept. Other options are those of the `nms` stage. For batches and
    scores with an axis of classes, use `suppress`.
    """
    options["iou_threshold"] = iou_threshold
    if is_traced(boxes):
        from detpost.ops import traced

        return traced.nms(boxes, scores, labels, options, device)
    return Nms.shared(options).kept_rows(boxes, scores, labels, device)


def suppress(
    boxes: Array,
    scores: Array = None,
    *,
    labels: Array = None,
    image_index: Array = None,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The `nms` stage, on input of any of its shapes, or on a result. Returns `Detections`.

    With `padded` and `max_detections` it returns `PaddedDetections`, and does not wait for the
    GPU unless there is an `image_index`.
    """
    arrays = {"boxes": boxes, "scores": scores, "labels": labels, "image_index": image_index}
    return Nms.call(arrays, options, device, padded)
