"""What all box heads share: checking arrays, and running the engine with the stage's options."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from detpost.backend import views
from detpost.backend.engine import Engine
from detpost.backend.plan import Form, Plan, run_planned
from detpost.base.arrays import Array, as_array, dtype_name, is_traced, namespace
from detpost.base.layout import Layouts
from detpost.detections import Detections, PaddedDetections
from detpost.ops.input_checks import activation_warnings
from detpost.ops.stage import Arrays, Given, Head, Step

MAX_LOG_SCALE = math.log(1000 / 16)
"""A decoded box is at most 62.5 times its anchor's size, as in the R-CNN family's training."""


class Tail(Protocol):
    """The steps that follow a head in a pipeline."""

    @property
    def key(self) -> Hashable: ...

    def fold(self, head: Head, engine: Engine, arrays: Arrays, form: Form) -> Any:
        """Adds the first few to the plan, and returns what is to be remembered of them."""


class Rows(NamedTuple):
    """What one run of a plan gives."""

    fields: list[Array]
    images: int
    frame: tuple[int, int] | None
    folded: Any
    carried: Sequence[tuple[str, int]] = ()
    """As in `Engine`."""


class EngineHead(Head):
    """A subclass declares those of the options below that it offers, and writes `describe`."""

    space: ClassVar[str] = "network"
    score_input: ClassVar[str] = "scores"
    batch_ranks: ClassVar[Mapping[str, int]] = {}
    """The inputs that belong to images, each with its number of axes in a batch."""

    activation: str = "none"
    score_threshold: float | None = None
    iou_threshold: float | None = None
    pre_nms_top_n: int | None = None
    max_detections: int | None = None
    class_agnostic: bool = False
    inclusive: bool = False
    eta: float = 1.0

    def describe(self, arrays: Layouts, device: str | None) -> Engine:
        """Check the arrays, which are layouts here, and tell a new engine where they lie."""
        raise NotImplementedError

    @classmethod
    def call(
        cls, arrays: Arrays, options: Mapping[str, Any], device: str | None, padded: bool
    ) -> Any:
        """The body of the stage's public function. The first of `arrays` is the main one."""
        main = next(iter(arrays.values()), None)
        if isinstance(main, Detections) and issubclass(cls, Step):
            step, given = cls(**options), [array for array in arrays.values() if array is not None]
            if padded or len(given) > 1:
                raise step.input_error("a result takes neither padded nor further arrays.")
            if not is_traced(main.scores):
                return step.apply(main, {}, device)
            from detpost.ops import traced

            return traced.outside_the_graph(step.apply, main, {}, device)
        if is_traced(main):
            from detpost.ops import traced

            return traced.head(cls, arrays, options, device, padded)
        stage = cls.shared(options)
        return stage.detect_padded(arrays, device) if padded else stage.detect(arrays, device)

    def detect(self, arrays: Arrays, device: str | None = None) -> Detections:
        return self.detections(self.run(arrays, device, "flat"), arrays)

    def detect_padded(self, arrays: Arrays, device: str | None = None) -> PaddedDetections:
        return PaddedDetections(*self.run(arrays, device, "padded").fields)

    def run(self, arrays: Arrays, device: str | None, form: Form, tail: Tail | None = None) -> Rows:
        """Runs the plan for these arrays, with as many steps of `tail` as can be part of it."""

        def describe(layouts: Arrays) -> Plan:
            engine = self.prepare(layouts, device)
            folded = tail and tail.fold(self, engine, layouts, form)
            plan = engine.plan(form)
            plan.notes = engine.images, engine.frame, folded, engine.carried
            return plan

        plan, fields = run_planned(
            (self.key, tail.key if tail else None, device, form), arrays, describe
        )
        if fields is None:  # The step that refused says why when it runs by itself.
            return EngineHead.run(self, arrays, device, form)
        return Rows(fields, *plan.notes)

    def detections(self, rows: Rows, arrays: Arrays) -> Detections:
        images, fields = rows.images, rows.fields
        if len(fields) == 6:
            shape = fields[5]
        elif "image_shape" in self.inputs and (shape := arrays.get("image_shape")) is not None:
            if (shape := as_array(shape)).shape != (images, 2):
                shape = namespace(shape).tile(shape.reshape(1, 2), (images, 1))
        else:
            shape = rows.frame and np.array([rows.frame], np.float32).repeat(images, 0)
        boxes, scores, labels, image_index, source_index = fields[:5]
        ids = np.arange(images)
        return Detections(boxes, scores, labels, image_index, source_index, ids, shape, self.space)

    def box_columns(self, arrays: Arrays) -> tuple[int, str]:
        """The columns and the type of the result's boxes. Sizes may be symbolic here."""
        return 4, "float32"

    @classmethod
    def knows_frame(cls, options: Mapping[str, Any]) -> bool:
        """Whether, with these options, the main input's shape tells the size of the images."""
        return False

    def prepare(self, arrays: Layouts, device: str | None) -> Engine:
        engine = self.describe(arrays, device)
        engine.limit(self.score_threshold, self.pre_nms_top_n, self.max_detections)
        if (threshold := self.suppresses_above()) is not None:
            engine.spec.set_suppression(threshold, self.inclusive, self.class_agnostic, self.eta)
            if thresholds := self.class_thresholds():
                engine.class_thresholds(thresholds)
        return engine

    def class_thresholds(self) -> dict[int, float]:
        return {}

    def suppresses_above(self) -> float | None:
        return self.iou_threshold

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        ranks = {name: self.batch_ranks.get(self.base_name(name)) for name in arrays}
        return {name: np.ndim(arrays[name]) == rank for name, rank in ranks.items() if rank}

    def input_warnings(self, arrays: Arrays) -> list[str]:
        scores = [arrays[name] for name in arrays if self.base_name(name) == self.score_input]
        warnings = activation_warnings(self.name, self.activation, scores, self.score_threshold)
        return warnings + self.unread_variances(arrays)

    def unread_variances(self, arrays: Arrays) -> list[str]:
        """`ssd` and `proposals` read such an array, so a user may expect any head to."""
        by_default = "variances" in self.options.keys() - self.inputs.keys() - self.given.keys()
        if not by_default or "variances" not in arrays:
            return []
        return [f"{self.name} does not read the array variances. Set its option of that name."]

    def base_name(self, name: str) -> str:
        """`scores` for `scores_2`, if the stage takes pyramids."""
        base, _, level = name.rpartition("_")
        return base if level.isdigit() and base in self.pyramid else name

    def batch(self, arrays: Mapping[str, Given], name: str, rank: int, expected: str) -> Given:
        """An input with its batch axis, which a single image may leave out."""
        array = self.need(arrays, name)
        if array.ndim == rank:
            return array
        if array.ndim != rank - 1:
            raise self.wrong_shape(name, array, expected)
        return array[None]  # type: ignore[no-any-return]

    def clip_to_image(self, engine: Engine, arrays: Layouts, min_size: float | None) -> None:
        """Clips to `image_shape`, which is needed only if the stage lists it as required."""
        view = None
        if "image_shape" in self.required or arrays.get("image_shape") is not None:
            sizes = self.need(arrays, "image_shape")
            per_image = sizes.shape == (engine.images, 2)
            if not per_image and sizes.shape not in ((2,), (1, 2)):
                hint = "For rows of height, width and scale, pass the first two columns."
                expected = f"({engine.images}, 2), a height and width for each image"
                raise self.wrong_shape(
                    "image_shape", sizes, expected, hint * (3 in sizes.shape[-1:])
                )
            if sizes.dtype.itemsize == 1 and dtype_name(sizes) == "bool":
                raise self.input_error(
                    "image_shape must hold heights and widths, got true and false."
                )
            view = views.per_image(engine.reals(sizes), not per_image)
        engine.spec.set_clipping(view, False, -math.inf if min_size is None else min_size)
