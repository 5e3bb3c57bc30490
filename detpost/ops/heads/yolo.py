"""The YOLO family's single output array."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from detpost.backend import views
from detpost.backend.boxes import box_spec
from detpost.backend.engine import Engine
from detpost.base.arrays import Array
from detpost.base.layout import Layouts
from detpost.base.options import REQUIRED, Choice, Flag, Integer, ListOf, Number, option
from detpost.ops import common_options
from detpost.ops.engine_head import EngineHead
from detpost.ops.heads.anchors import grid_size, input_size
from detpost.ops.input_checks import activation_warnings, fraction_warnings
from detpost.ops.stage import Arrays


class _Layout(NamedTuple):
    channels_first: bool
    objectness: bool
    rotated: bool = False


_LAYOUTS = {
    "v5": _Layout(channels_first=False, objectness=True),
    "v8": _Layout(channels_first=True, objectness=False),
    "yolox": _Layout(channels_first=False, objectness=True),
    "obb": _Layout(channels_first=True, objectness=False, rotated=True),
}


class Yolo(EngineHead):
    """Detections from a YOLO export.

    A row's channels are cx, cy, w, h, an objectness that multiplies the class scores (v5 and
    yolox), the classes, and an angle in clockwise radians (obb). Rows of yolox are the cells of
    its grids, not yet decoded. The label is the class index, and boxes are not clipped.
    """

    name = "yolo"
    inputs = {
        "pred": "(B, N, channels) for v5 and yolox; (B, channels, N) for v8 and obb",
        "input_hw": "(2,), height and width of the network's input, for yolox",
    }
    required = ("pred",)
    batch_ranks = {"pred": 3}

    variant: str = option(
        REQUIRED,
        Choice(*_LAYOUTS),
        "The export's layout: v5 (also v7), v8 (also later ones), yolox, or obb (oriented boxes).",
    )
    score_threshold: float | None = common_options.score_threshold(0.25)
    iou_threshold: float | None = common_options.iou_threshold(0.45)
    pre_nms_top_n: int | None = common_options.pre_nms_top_n(None)
    max_detections: int | None = common_options.max_detections(300)
    multi_label: bool = common_options.multi_label(False)
    class_agnostic: bool = common_options.class_agnostic()
    activation: str = common_options.activation("none")
    inclusive: bool = common_options.inclusive()
    overlap: str = common_options.overlap()
    class_count: int | None = option(
        None, Integer(1), "The number of classes, if mask or keypoint channels follow them."
    )
    channels_first: bool | None = option(
        None, Flag(), "Whether channels come before rows, if not as usual for the variant."
    )
    strides: tuple[float, ...] = option(
        (8.0, 16.0, 32.0), ListOf(Number(1, 1e6)), "The steps of yolox's grids, in their order."
    )
    input_hw: tuple[int, int] | None = option(
        None,
        ListOf(Integer(1), 2),
        "Height and width of yolox's input. Else the array of that name, else a square.",
    )

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        layout = _LAYOUTS[self.variant]
        pred, rows, first_class, classes = self._measure(arrays)
        spec = box_spec(
            "rotated" if layout.rotated else "cxcywh", False, False, "cw_radians", self.overlap
        )
        engine = Engine(pred, pred.shape[0], spec, device)
        engine.score(classes, self.activation, multi_label=self.multi_label)
        located = engine.numbers(pred)
        if self._channels_first():
            located = views.transposed(located)

        grids = None
        if self.variant == "yolox":
            engine.decode("grid")
            engine.frame = self._input_size(arrays, rows)
            grids = self._grids(engine.frame, rows)
        elif layout.rotated:
            engine.decode("boxes", angle_column=first_class + classes)
        table = views.table(located)
        objectness = table.moved(0, 4) if layout.objectness else None
        engine.spec.add_level(rows, table, table.moved(0, first_class), 1, None, None, objectness)
        if grids:
            engine.spec.split_into_grids(grids)
        return engine

    def box_columns(self, arrays: Arrays) -> tuple[int, str]:
        return 4 + _LAYOUTS[self.variant].rotated, "float32"

    @classmethod
    def knows_frame(cls, options: Mapping[str, Any]) -> bool:
        return str(options.get("variant")).lower() == "yolox"

    def row_shape(self, arrays: Arrays) -> tuple[int, ...]:
        pred, rows, _, _ = self._measure(arrays)
        return pred.shape[0], rows

    def input_warnings(self, arrays: Arrays) -> list[str]:
        pred, rows, first_class, classes = self._measure(arrays)
        if classes > max(rows, 100) and rows > 4:
            return [
                f"yolo: pred is read as {rows} rows of {classes} classes. If it is the other way "
                "round, check variant, or set channels_first."
            ]
        table = pred.swapaxes(1, 2) if self._channels_first() else pred
        scores = [table[..., 4 : first_class + classes]]
        hint = "If keypoints or mask coefficients follow the classes, set class_count."
        warnings = activation_warnings("yolo", self.activation, scores, self.score_threshold, hint)
        boxes = table[:1, :, :4].astype(np.float32)
        if not boxes.size:
            return warnings
        # A decoded centre is negative only in a cell at the image's edge, and a size never.
        negative = (boxes[..., :2] < 0).mean() > 0.1 or (boxes[..., 2:] < 0).mean() > 0.01
        if self.variant != "yolox" and negative:
            warnings.append(
                "yolo: many centres or sizes are negative, so the boxes look not yet decoded. "
                "For YOLOX's raw output, set variant to yolox."
            )
        elif self.variant != "yolox":
            warnings += fraction_warnings(
                "yolo",
                boxes[0],
                "Start from the config yolov8_tflite, which sets space: unit in the dense stage.",
            )
        elif (boxes[..., 2:] > 10).mean() > 0.25:
            warnings.append("yolo: the sizes look decoded already. If they are, set variant to v5.")
        return warnings

    def _channels_first(self) -> bool:
        usual = _LAYOUTS[self.variant].channels_first
        return usual if self.channels_first is None else self.channels_first

    def _measure(self, arrays: Arrays) -> tuple[Any, int, int, int]:
        """The batch, its rows, the channel of the first class, and the number of classes."""
        layout, channels_first = _LAYOUTS[self.variant], self._channels_first()
        axes = "(B, channels, N)" if channels_first else "(B, N, channels)"
        pred = self.batch(arrays, "pred", 3, axes)
        _, rows, channels = pred.shape
        if channels_first:
            rows, channels = channels, rows
        first_class = 4 + layout.objectness
        room = channels - first_class - layout.rotated
        classes = self.class_count or room
        if not 1 <= classes <= room:
            least = channels - room + max(classes, 1)
            raise self.wrong_shape("pred", pred, f"{axes} with at least {least} channels")
        return pred, rows, first_class, classes

    def _input_size(self, arrays: Arrays, rows: int) -> Any:
        size = self.input_hw or input_size(self, arrays)
        if size is None and self.strides:
            side = round(math.sqrt(rows / sum([step**-2 for step in self.strides])))
            size = side, side
        return size

    def _grids(self, size: tuple[int, int] | None, rows: int) -> list[tuple[int, int, float]]:
        """The cells, width and step of each grid."""
        grids, cells = [], 0
        for step in self.strides:
            height, width = grid_size(size or (0, 0), (step, step))
            grids.append((height * width, width, step))
            cells += height * width
        if not grids or cells != rows:
            raise self.input_error(
                f"pred has {rows} rows, which are not the cells of an input of size {size} at "
                f"strides {list(self.strides)}. Set input_hw, strides or channels_first."
            )
        return grids


def yolo(pred: Array, *, padded: bool = False, device: str | None = None, **options: Any) -> Any:
    """The `yolo` stage: `Detections`, or `PaddedDetections` with `padded`.

    `variant` is required: "v5", "v8", "yolox" or "obb". Boxes are xyxy, or rotated for "obb", in
    the pixels of the network's input.
    """
    return Yolo.call({"pred": pred}, options, device, padded)
