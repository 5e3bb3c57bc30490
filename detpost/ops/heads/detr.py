"""Set prediction: DETR and its successors."""

from typing import Any

import numpy as np

from detpost.backend import views
from detpost.backend.boxes import box_spec
from detpost.backend.engine import Engine
from detpost.base.arrays import Array
from detpost.base.layout import Layouts
from detpost.base.options import Flag, option
from detpost.ops import common_options
from detpost.ops.engine_head import EngineHead
from detpost.ops.stage import Arrays


class Detr(EngineHead):
    """Detections from a DETR's queries.

    With a softmax (DETR), each query proposes its best class but the last. With a sigmoid
    (Deformable DETR, DINO, RT-DETR), the best pairs of query and class are taken. The label is the
    class index; boxes are fractions of the image and are not clipped.
    """

    name = "detr"
    space = "unit"
    inputs = {"logits": "(B, Q, C)", "pred_boxes": "(B, Q, 4): cx, cy, w, h in 0..1"}
    required = ("logits", "pred_boxes")
    score_input = "logits"
    batch_ranks = {"logits": 3, "pred_boxes": 3}

    activation: str = common_options.activation("softmax")
    score_threshold: float | None = common_options.score_threshold(None)
    max_detections: int | None = common_options.max_detections(100)
    multi_label: bool | None = option(
        None, Flag(), "A query proposes every class, not only its best. On for a sigmoid."
    )
    no_object: bool | None = option(
        None, Flag(), "The last class means that there is no object. On for a softmax."
    )
    iou_threshold: float | None = common_options.iou_threshold(None)
    class_agnostic: bool = common_options.class_agnostic()

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        logits = self.batch(arrays, "logits", 3, "(B, Q, C)")
        boxes = self.batch(arrays, "pred_boxes", 3, "(B, Q, 4)")
        images, queries, classes = logits.shape
        if boxes.shape != (images, queries, 4):
            raise self.wrong_shape("pred_boxes", boxes, f"{(images, queries, 4)} to go with logits")
        no_object = self.activation == "softmax" if self.no_object is None else self.no_object
        every = self.activation == "sigmoid" if self.multi_label is None else self.multi_label
        if classes <= no_object:
            raise self.wrong_shape("logits", logits, "(B, Q, C) with at least one real class")
        engine = Engine(logits, images, box_spec("cxcywh"), device)
        engine.score(classes, self.activation, multi_label=every, skip_last=no_object)
        numbers = engine.numbers
        engine.spec.add_level(queries, views.table(numbers(boxes)), views.table(numbers(logits)))
        return engine

    def row_shape(self, arrays: Arrays) -> tuple[int, ...]:
        return tuple(self.batch(arrays, "logits", 3, "(B, Q, C)").shape[:2])

    def input_warnings(self, arrays: Arrays) -> list[str]:
        warnings = super().input_warnings(arrays)
        if np.abs(arrays["pred_boxes"]).max(initial=0) > 8:
            warnings.append(
                "detr: pred_boxes look like pixels, but must be fractions of the image. For boxes "
                "in pixels, use the nms stage with box_format cxcywh and iou_threshold null."
            )
        return warnings


def detr(
    logits: Array,
    pred_boxes: Array,
    *,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The `detr` stage: `Detections`, or `PaddedDetections` with `padded`.

    `logits` is (B, Q, C) and `pred_boxes` (B, Q, 4) as cx, cy, w, h. Boxes are xyxy in 0..1.
    """
    return Detr.call({"logits": logits, "pred_boxes": pred_boxes}, options, device, padded)
