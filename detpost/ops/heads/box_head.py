"""The second stage of Faster R-CNN."""

from typing import Any

from detpost.backend import views
from detpost.backend.boxes import box_spec
from detpost.backend.engine import Engine
from detpost.base.arrays import Array, as_array
from detpost.base.layout import Layouts
from detpost.base.options import Choice, option
from detpost.ops import common_options
from detpost.ops.engine_head import MAX_LOG_SCALE
from detpost.ops.ragged import RaggedHead
from detpost.ops.stage import Arrays


class BoxHead(RaggedHead):
    """Detections from the class logits and deltas of Faster R-CNN's second stage.

    Each foreground class of each proposal is a candidate, with that class's deltas. The label is
    the class index, and the source index the proposal's row.
    """

    name = "box_head"
    inputs = {
        "proposals": "(B, N, 4) or (N, 4) corners in pixels",
        "scores": "(B, N, C) or (N, C), background included",
        "deltas": "as scores, with a last axis of 4C; of 4(C - 1) if the background is last and "
        "has none; or of 4, for all classes",
        "image_shape": "(B, 2), height and width to clip to",
        "image_index": "(N,), the image of each row, if images have different numbers of rows",
    }
    required = ("proposals", "scores", "deltas")
    row_inputs = ("proposals", "scores", "deltas")
    batch_ranks = {"image_shape": 2}

    score_threshold: float | None = common_options.score_threshold(0.05)
    iou_threshold: float | None = common_options.iou_threshold(0.5)
    pre_nms_top_n: int | None = common_options.pre_nms_top_n(None)
    max_detections: int | None = common_options.max_detections(100)
    min_size: float | None = common_options.min_size(0.01)
    variances: tuple[float, ...] = common_options.variances((0.1, 0.1, 0.2, 0.2))
    background: str = option(
        "first",
        Choice("first", "last", "none"),
        "Which class is the background: first in torchvision, last in detectron2.",
    )
    activation: str = common_options.activation("softmax")
    multi_label: bool = common_options.multi_label(True)
    class_agnostic: bool = common_options.class_agnostic()
    inclusive: bool = common_options.inclusive()

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        boxes, scores, deltas = (self.need(arrays, name) for name in self.row_inputs)
        if boxes.ndim not in (2, 3) or boxes.shape[-1] != 4:
            raise self.wrong_shape("proposals", boxes, "(B, N, 4) or (N, 4)")
        rows = tuple(boxes.shape[:-1])
        if scores.shape[:-1] != rows or scores.shape[-1] <= (self.background != "none"):
            raise self.wrong_shape("scores", scores, f"{rows} and a last axis of classes")
        classes = scores.shape[-1]
        if deltas.ndim == boxes.ndim + 1 and deltas.shape[-1] == 4:
            deltas = deltas.reshape(*deltas.shape[:-2], 4 * deltas.shape[-2])
        widths = (4, 4 * classes, 4 * (classes - (self.background == "last")))
        if deltas.shape[:-1] != rows or deltas.shape[-1] not in widths:
            raise self.wrong_shape("deltas", deltas, f"{(*rows, 4 * classes)} or {(*rows, 4)}")

        images = rows[0] if len(rows) == 2 else 1
        if ragged := self.ragged(arrays):
            images = ragged.images
        elif arrays.get("image_index") is not None:
            raise self.wrong_shape("proposals", boxes, "(N, 4) to go with image_index")

        engine = Engine(scores, images, box_spec(), device)
        engine.score(
            classes,
            self.activation,
            multi_label=self.multi_label,
            skip_first=self.background == "first",
            skip_last=self.background == "last",
        )
        engine.decode(
            "deltas",
            variances=self.variances,
            max_log_scale=MAX_LOG_SCALE,
            class_columns=0 if deltas.shape[-1] == 4 else 4,
        )
        self.clip_to_image(engine, arrays, self.min_size)
        tables = [views.table(engine.numbers(array)) for array in (deltas, scores, boxes)]
        engine.spec.add_level(rows[-1], tables[0], tables[1], 1, tables[2])
        if ragged:
            ragged.declare(engine)
        return engine

    def listed_images(self, arrays: Arrays) -> int | None:
        sizes = as_array(arrays.get("image_shape")).shape
        return sizes[0] if len(sizes) == 2 and sizes[0] > 1 else None


def box_head(
    scores: Array,
    deltas: Array,
    proposals: Array,
    image_shape: Array = None,
    *,
    image_index: Array = None,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The `box_head` stage: `Detections`, or `PaddedDetections` with `padded`.

    `scores` is (B, N, C) logits, `deltas` (B, N, 4C) and `proposals` (B, N, 4); or all are flat,
    with `image_index`. Boxes are xyxy in the pixels of the network's input.
    """
    arrays = {"scores": scores, "deltas": deltas, "proposals": proposals}
    arrays.update(image_shape=image_shape, image_index=image_index)
    return BoxHead.call(arrays, options, device, padded)
