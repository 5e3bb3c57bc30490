"""The region proposal step of Faster R-CNN."""

from typing import Any

from detpost.backend import views
from detpost.backend.engine import Engine
from detpost.base.arrays import Array
from detpost.base.layout import Layouts
from detpost.base.options import ListOf, Number, option
from detpost.ops import common_options
from detpost.ops.engine_head import MAX_LOG_SCALE
from detpost.ops.heads.levels import Level, by_level
from detpost.ops.heads.pyramid import GRID_INPUTS, PyramidHead


class Proposals(PyramidHead):
    """Region proposals from an RPN's scores and deltas.

    For each level: takes the best `pre_nms_top_n` anchors, decodes and clips them, drops small
    boxes and suppresses overlaps. `max_detections`, also called `post_nms_top_n`, cuts the merged
    list. The source index is (y * W + x) * A + a, running on from level to level. Rotated anchors
    take a fifth delta, a turn in radians in the direction of `angle`, and are not clipped.
    """

    name = "proposals"
    aliases = {"post_nms_top_n": "max_detections"}
    inputs = {
        "scores": "(B, A, H, W) or (B, HWA). For a softmax, (B, 2A, H, W) with the A background "
        "channels first, or (B, HWA, 2)",
        "deltas": "(B, 4A, H, W) or (B, HWA, 4)",
        "anchors": "(H, W, A, 4) or (HWA, 4) corners in pixels; 5 columns if rotated",
        "image_shape": "(B, 2), height and width after resizing and before padding",
        "variances": "factors for the deltas, shaped as anchors or (4,)",
        **GRID_INPUTS,
    }
    required = ("scores", "deltas", "image_shape")
    pyramid = ("scores", "deltas", "anchors", "variances")
    delta_columns = (4, 5)

    pre_nms_top_n: int | None = common_options.pre_nms_top_n(6000, "image and level")
    max_detections: int | None = common_options.max_detections(1000)
    iou_threshold: float | None = common_options.iou_threshold(0.7)
    min_size: float | None = common_options.min_size(1.0)
    score_threshold: float | None = common_options.score_threshold(None)
    activation: str = common_options.activation("none")
    pixel_offset: bool = common_options.pixel_offset()
    inclusive: bool = common_options.inclusive()
    eta: float = common_options.eta()
    angle: str = common_options.angle()
    anchor_angles: tuple[float, ...] | None = option(
        None, ListOf(Number(-1e30, 1e30)), "Generate rotated anchors, each size at these angles."
    )

    def check_classes(self, level: Level) -> None:
        if level.classes != (2 if self.activation == "softmax" else 1):
            raise self.input_error(
                f"scores{level.suffix} {tuple(level.scores.shape)} has {level.classes} values for "
                f"each anchor of deltas{level.suffix} {tuple(level.deltas.shape)}. It must have "
                "1, or 2 if activation is softmax."
            )

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        engine, levels = self.start(arrays, device)
        if self.activation == "softmax":
            engine.score(2, "softmax", skip_first=True, label_shift=-1)
        elif self.activation == "sigmoid":
            engine.score(1, "sigmoid")
        engine.decode("deltas", max_log_scale=MAX_LOG_SCALE)
        engine.spec.set_per_level(True)
        self.clip_to_image(engine, arrays, self.min_size)
        self.add_levels(engine, arrays, levels)
        return engine

    def score_view(self, engine: Engine, level: Level) -> views.View:
        if level.scores.ndim == 4:
            return views.planes(engine, level.scores, 1, level.anchors)
        return super().score_view(engine, level)


def proposals(
    scores: Array,
    deltas: Array,
    anchors: Array,
    image_shape: Array,
    *,
    variances: Array = None,
    input_hw: Array = None,
    level_sizes: Array = None,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The `proposals` stage: `Detections`, or `PaddedDetections` with `padded`.

    `scores` is (B, A, H, W), `deltas` (B, 4A, H, W), `anchors` (H, W, A, 4) or (HWA, 4), and
    `image_shape` (B, 2). For a pyramid, pass lists of the levels' arrays. `anchors` may be None
    if `anchor_sizes` is given. Boxes are xyxy in the pixels of the network's input.
    """
    arrays = by_level(scores=scores, deltas=deltas, anchors=anchors, variances=variances)
    arrays.update(image_shape=image_shape, input_hw=input_hw, level_sizes=level_sizes)
    return Proposals.call(arrays, options, device, padded)
