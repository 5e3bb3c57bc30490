"""MultiBox detection."""

import math
from typing import Any

import numpy as np

from detpost.backend import views
from detpost.backend.boxes import box_spec
from detpost.backend.engine import Engine
from detpost.base.arrays import Array, is_tensor
from detpost.base.layout import Layout, Layouts
from detpost.base.options import Flag, option
from detpost.ops import common_options
from detpost.ops.engine_head import MAX_LOG_SCALE, EngineHead
from detpost.ops.stage import Arrays

_USUAL_VARIANCES = (0.1, 0.1, 0.2, 0.2)


class Ssd(EngineHead):
    """Detections from an SSD's class scores and deltas.

    Each anchor proposes its best foreground class, the lowest on a tie. The label is the class
    index minus 1, and boxes are fractions of the image.
    """

    name = "ssd"
    space = "unit"
    inputs = {
        "scores": "(B, C, A), with class 0 as background",
        "deltas": "(B, 4A) or (B, A, 4)",
        "anchors": "(A, 4) or (1, A, 4), corners in 0..1",
        "variances": "(4,), or shaped as anchors; the option takes its place",
    }
    required = ("scores", "deltas", "anchors")
    max_log_scale = MAX_LOG_SCALE

    score_threshold: float | None = common_options.score_threshold(0.01)
    iou_threshold: float | None = common_options.iou_threshold(0.5)
    pre_nms_top_n: int | None = common_options.pre_nms_top_n(None)
    max_detections: int | None = common_options.max_detections(None)
    variances: tuple[float, ...] | None = common_options.variances(
        None, "Without it, the input's array of that name; else 0.1, 0.1, 0.2, 0.2."
    )
    clip: bool = option(True, Flag(), "Clip boxes to 0..1.")
    class_agnostic: bool = common_options.class_agnostic()
    multi_label: bool = common_options.multi_label(False)
    activation: str = common_options.activation("none")
    inclusive: bool = common_options.inclusive()

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        scores = self.batch(arrays, "scores", 3, "(B, C, A)")
        deltas, anchors = self.need(arrays, "deltas"), self.need(arrays, "anchors")
        if anchors.shape[-1:] != (4,) or anchors.ndim < 2 or anchors.shape[:-2] not in ((), (1,)):
            raise self.wrong_shape("anchors", anchors, "(A, 4) or (1, A, 4)")
        (images, classes, rows), count = scores.shape, anchors.shape[-2]
        if rows != count or classes < 2:
            hint = "The classes look last; they must come before the anchors." * (classes == count)
            expected = f"(B, C, {count}) for {count} anchors and at least 2 classes"
            raise self.wrong_shape("scores", scores, expected, hint)

        engine = Engine(scores, images, box_spec(), device)
        variance_view = None
        engine.score(
            classes, self.activation, multi_label=self.multi_label, skip_first=True, label_shift=-1
        )
        if self.variances is None and arrays.get("variances") is not None:
            variance_view = self._variances(engine, self.need(arrays, "variances"), rows)
        variances = self.variances or _USUAL_VARIANCES
        engine.decode("deltas", variances=variances, max_log_scale=self.max_log_scale)
        engine.spec.set_clipping(None, self.clip, -math.inf)
        engine.spec.add_level(
            rows,
            self._deltas(engine, deltas, rows),
            views.table(views.transposed(engine.numbers(scores))),
            1,
            views.table(engine.numbers(anchors if anchors.ndim == 2 else anchors[0])),
            variance_view,
        )
        return engine

    def _deltas(self, engine: Engine, deltas: Layout, rows: int) -> views.View:
        images, shape = engine.images, tuple(deltas.shape)
        if shape == (images, 4 * rows) or (images == 1 and shape == (4 * rows,)):
            return views.flattened(engine.numbers(deltas), 4)
        if shape == (images, rows, 4) or (images == 1 and shape == (rows, 4)):
            return views.table(engine.numbers(deltas))
        expected = f"({images}, {4 * rows}) or ({images}, {rows}, 4) to go with the scores"
        raise self.wrong_shape("deltas", deltas, expected)

    def _variances(self, engine: Engine, variances: Layout, rows: int) -> views.View:
        if variances.shape == (4,):
            return views.per_image(engine.numbers(variances), True)
        if variances.shape not in ((rows, 4), (1, rows, 4)):
            raise self.wrong_shape("variances", variances, f"(4,) or ({rows}, 4)")
        return views.table(engine.numbers(variances.reshape(rows, 4)))

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        scores, deltas = self.need(arrays, "scores"), self.need(arrays, "deltas")
        flattened = deltas.shape[-1:] == (4 * scores.shape[-1],) if scores.ndim else False
        return {"scores": scores.ndim == 3, "deltas": deltas.ndim == (2 if flattened else 3)}

    def row_shape(self, arrays: Arrays) -> tuple[int, ...]:
        images, _, rows = self.batch(arrays, "scores", 3, "(B, C, A)").shape
        return images, rows

    def input_warnings(self, arrays: Arrays) -> list[str]:
        warnings = super().input_warnings(arrays)
        if self.clip and np.abs(arrays["anchors"]).max(initial=0) > 8:
            warnings.append(
                "ssd: the anchors look like pixels, and boxes are clipped to 0..1. Divide the "
                "anchors by the input's size, or set clip to false."
            )
        return warnings


def ssd(
    scores: Array,
    deltas: Array,
    anchors: Array,
    *,
    padded: bool = False,
    device: str | None = None,
    **options: Any,
) -> Any:
    """The `ssd` stage: `Detections`, or `PaddedDetections` with `padded` and `max_detections`.

    `scores` is (B, C, A) with class 0 as background, `deltas` (B, 4A) or (B, A, 4), and `anchors`
    (A, 4) corners in 0..1. Boxes are xyxy in 0..1. `variances` may be numbers or an array.
    """
    arrays = {"scores": scores, "deltas": deltas, "anchors": anchors}
    variances = options.get("variances")
    if variances is not None and (is_tensor(variances) or isinstance(variances, np.ndarray)):
        arrays["variances"] = options.pop("variances")
    return Ssd.call(arrays, options, device, padded)
