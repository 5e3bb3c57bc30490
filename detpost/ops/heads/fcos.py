"""One-stage heads that predict distances from a point to the four sides."""

from typing import Any

from detpost.backend.engine import Engine
from detpost.base.arrays import Array
from detpost.base.layout import Layouts
from detpost.base.options import ListOf, Number, option
from detpost.ops import common_options
from detpost.ops.heads.levels import by_level
from detpost.ops.heads.pyramid import GRID_INPUTS, PyramidHead


class Fcos(PyramidHead):
    """Detections from FCOS's class logits, distances and centerness.

    The score is the square root of class score times centerness. Each cell has one square anchor,
    as a rule as large as its stride, whose size is the unit of the distances; for distances in
    pixels, generate anchors of size 1 and switch `round_anchors` off. Then as `retinanet`.
    """

    name = "fcos"
    inputs = {
        "scores": "(B, C, H, W) or (B, HW, C)",
        "deltas": "(B, 4, H, W) or (B, HW, 4): left, top, right and bottom, in anchor sizes",
        "centerness": "(B, 1, H, W) or (B, HW, 1); a sigmoid applies unless activation is none",
        "anchors": "(H, W, 1, 4) or (HW, 4) corners in pixels",
        "image_shape": "(B, 2), height and width to clip to",
        **GRID_INPUTS,
    }
    required = ("scores", "deltas", "centerness")
    pyramid = ("scores", "deltas", "centerness", "anchors")

    score_threshold: float | None = common_options.score_threshold(0.2)
    pre_nms_top_n: int | None = common_options.pre_nms_top_n(1000, "image and level")
    iou_threshold: float | None = common_options.iou_threshold(0.6)
    max_detections: int | None = common_options.max_detections(100)
    activation: str = common_options.activation("sigmoid")
    multi_label: bool = common_options.multi_label(True)
    class_agnostic: bool = common_options.class_agnostic()
    inclusive: bool = common_options.inclusive()
    anchor_ratios: tuple[float, ...] = option(
        (1.0,), ListOf(Number(0, 1e30, above=True)), "Height over width of generated anchors."
    )

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        engine, levels = self.start(arrays, device)
        classes = levels[0].classes
        engine.score(classes, self.activation, multi_label=self.multi_label, geometric_mean=True)
        engine.decode("distances")
        engine.spec.set_per_level(False)
        self.clip_to_image(engine, arrays, None)
        self.add_levels(engine, arrays, levels)
        return engine


def fcos(
    scores: Array,
    deltas: Array,
    centerness: Array,
    anchors: Array = None,
    image_shape: Array = None,
    *,
    input_hw: Array = None,
    level_sizes: Array = None,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The `fcos` stage: `Detections`, or `PaddedDetections` with `padded`.

    The first four arguments are lists of the levels' arrays, or single tables that `level_sizes`
    splits. Boxes are xyxy in the pixels of the network's input.
    """
    arrays = by_level(scores=scores, deltas=deltas, centerness=centerness, anchors=anchors)
    arrays.update(image_shape=image_shape, input_hw=input_hw, level_sizes=level_sizes)
    return Fcos.call(arrays, options, device, padded)
