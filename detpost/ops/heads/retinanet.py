"""One-stage heads with anchors and a sigmoid for each class."""

from typing import Any

from detpost.backend.engine import Engine
from detpost.base.arrays import Array
from detpost.base.layout import Layouts
from detpost.ops import common_options
from detpost.ops.engine_head import MAX_LOG_SCALE
from detpost.ops.heads.levels import by_level
from detpost.ops.heads.pyramid import GRID_INPUTS, PyramidHead


class Retinanet(PyramidHead):
    """Detections from RetinaNet's class logits and deltas.

    Takes the best `pre_nms_top_n` pairs of anchor and class in each level, decodes and clips
    them, and suppresses overlaps across all levels. The label is the class index.
    """

    name = "retinanet"
    inputs = {
        "scores": "(B, AC, H, W) with each anchor's C classes adjacent, or (B, HWA, C)",
        "deltas": "(B, 4A, H, W) or (B, HWA, 4)",
        "anchors": "(H, W, A, 4) or (HWA, 4) corners in pixels",
        "image_shape": "(B, 2), height and width to clip to",
        **GRID_INPUTS,
    }
    required = ("scores", "deltas")
    pyramid = ("scores", "deltas", "anchors")

    score_threshold: float | None = common_options.score_threshold(0.05)
    pre_nms_top_n: int | None = common_options.pre_nms_top_n(1000, "image and level")
    iou_threshold: float | None = common_options.iou_threshold(0.5)
    max_detections: int | None = common_options.max_detections(300)
    activation: str = common_options.activation("sigmoid")
    multi_label: bool = common_options.multi_label(True)
    class_agnostic: bool = common_options.class_agnostic()
    inclusive: bool = common_options.inclusive()
    variances: tuple[float, ...] = common_options.variances((1.0, 1.0, 1.0, 1.0))

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        engine, levels = self.start(arrays, device)
        engine.score(levels[0].classes, self.activation, multi_label=self.multi_label)
        engine.decode("deltas", variances=self.variances, max_log_scale=MAX_LOG_SCALE)
        engine.spec.set_per_level(False)
        self.clip_to_image(engine, arrays, None)
        self.add_levels(engine, arrays, levels)
        return engine


def retinanet(
    scores: Array,
    deltas: Array,
    anchors: Array = None,
    image_shape: Array = None,
    *,
    input_hw: Array = None,
    level_sizes: Array = None,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The `retinanet` stage: `Detections`, or `PaddedDetections` with `padded`.

    `scores` (logits), `deltas` and `anchors` are lists of the levels' arrays, or single tables
    that `level_sizes` splits. Boxes are xyxy in the pixels of the network's input.
    """
    arrays = by_level(scores=scores, deltas=deltas, anchors=anchors)
    arrays.update(image_shape=image_shape, input_hw=input_hw, level_sizes=level_sizes)
    return Retinanet.call(arrays, options, device, padded)
