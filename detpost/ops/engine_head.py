"""What all box heads share: checking arrays, and running the engine with the stage's options."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from detpost.backend import views
from detpost.backend.engine import Engine
from detpost.base.arrays import Array, as_array, dtype_name, is_traced, namespace
from detpost.detections import Detections, PaddedDetections
from detpost.ops.input_checks import activation_warnings
from detpost.ops.stage import Arrays, Head, Step

MAX_LOG_SCALE = math.log(1000 / 16)
"""A decoded box is at most 62.5 times its anchor's size, as in the R-CNN family's training."""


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

    def describe(self, arrays: Arrays, device: str | None, padded: bool) -> Engine:
        """Check the arrays, and tell a new engine where they lie."""
        raise NotImplementedError

    @classmethod
    def call(
        cls, arrays: Arrays, options: Mapping[str, Any], device: str | None, padded: bool
    ) -> Any:
        """The body of the stage's public function. The first of `arrays` is the main one."""
        main = next(iter(arrays.values()), None)
        if is_traced(main):
            from detpost.torch import traced

            return traced.head(cls, arrays, options, device, padded)
        stage = cls(**options)
        if isinstance(main, Detections) and isinstance(stage, Step):
            if padded or sum(array is not None for array in arrays.values()) > 1:
                raise stage.input_error("a result takes neither padded nor further arrays.")
            return stage.apply(main, {}, device)
        return stage.detect_padded(arrays, device) if padded else stage.detect(arrays, device)

    def detect(self, arrays: Arrays, device: str | None = None) -> Detections:
        engine = self.prepare(arrays, device, False)
        boxes, scores, labels, image_index, source_index = engine.flat()
        shape = arrays.get("image_shape") if "image_shape" in self.inputs else None
        if shape is not None and (shape := as_array(shape)).shape != (engine.images, 2):
            shape = namespace(shape).tile(shape.reshape(1, 2), (engine.images, 1))
        elif engine.frame is not None:
            shape = np.array([engine.frame], np.float32).repeat(engine.images, 0)
        ids = np.arange(engine.images)
        return Detections(boxes, scores, labels, image_index, source_index, ids, shape, self.space)

    def detect_padded(self, arrays: Arrays, device: str | None = None) -> PaddedDetections:
        return PaddedDetections(*self.prepare(arrays, device, True).padded())

    def prepare(self, arrays: Arrays, device: str | None, padded: bool) -> Engine:
        engine = self.describe(arrays, device, padded)
        engine.limit(self.score_threshold, self.pre_nms_top_n, self.max_detections)
        if self.iou_threshold is not None:
            engine.job.set_suppression(
                self.iou_threshold, self.inclusive, self.class_agnostic, self.eta
            )
        return engine

    def batch_axes(self, arrays: Arrays) -> dict[str, bool]:
        ranks = {name: self.batch_ranks.get(self.base_name(name)) for name in arrays}
        return {name: np.ndim(arrays[name]) == rank for name, rank in ranks.items() if rank}

    def input_warnings(self, arrays: Arrays) -> list[str]:
        scores = [arrays[name] for name in arrays if self.base_name(name) == self.score_input]
        return activation_warnings(self.name, self.activation, scores)

    def base_name(self, name: str) -> str:
        """`scores` for `scores_2`, if the stage takes pyramids."""
        base, _, level = name.rpartition("_")
        return base if level.isdigit() and base in self.pyramid else name

    def batch(self, arrays: Arrays, name: str, rank: int, expected: str) -> Array:
        """An input with its batch axis, which a single image may leave out."""
        array = self.need(arrays, name)
        if array.ndim == rank:
            return array
        if array.ndim != rank - 1:
            raise self.wrong_shape(name, array, expected)
        return array[None]

    def clip_to_image(self, engine: Engine, arrays: Arrays, min_size: float | None) -> None:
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
            view = views.per_image(engine.call.numbers(sizes), not per_image)
        engine.job.set_clipping(view, False, -math.inf if min_size is None else min_size)
