"""One run of the compiled engine: a head describes its arrays, then collects the result."""

import math
from collections.abc import Mapping

from detpost.backend.boxes import BoxSpec
from detpost.backend.call import begin
from detpost.backend.extension import native
from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError

# The orders are those of Decoder and Activation in csrc/common/detect/head.h.
DECODERS = ("boxes", "deltas", "grid", "distances")
ACTIVATIONS = ("none", "sigmoid", "softmax")

MOST_IMAGES = 2**26
"""In one call. Each takes memory, even if an array without elements claims them."""

_NO_LIMIT = 2**63 - 1
_MOST_PADDED_ROWS = 2**31


def padded_shape(images: int, cap: int | None) -> tuple[int, int]:
    if cap is None or cap * max(images, 1) > _MOST_PADDED_ROWS:
        raise ConfigError(
            "padded=True needs max_detections, the number of rows for each image (under 2^31 "
            f"in all); got {cap}."
        )
    return images, cap


class Engine:
    """Add the levels to `job`, with views made through `call`; then ask for one kind of result."""

    frame: tuple[int, int] | None = None
    """Height and width of every image, for a head that knows them without an `image_shape`."""

    def __init__(
        self, leader: Array, images: int, spec: BoxSpec, device: str | None, padded: bool
    ) -> None:
        if images > MOST_IMAGES:
            raise InputError(f"a batch may have at most 2^26 images, got {images}. Split it.")
        self.call = begin(leader, device, waits=not padded)
        self.job = native.Job(images, spec)
        self.images, self.columns = images, spec.columns
        self._spec = spec
        self._cap: int | None = None

    def score(
        self,
        classes: int,
        activation: str,
        *,
        multi_label: bool = False,
        skip_first: bool = False,
        skip_last: bool = False,
        label_shift: int = 0,
        geometric_mean: bool = False,
    ) -> None:
        """Call before adding levels. A background class is skipped, but counts in a softmax."""
        if classes >= 2**31:
            raise InputError(f"there must be fewer than 2^31 classes, got {classes}.")
        first, last, code = int(skip_first), classes - skip_last, ACTIVATIONS.index(activation)
        self.job.set_scoring(classes, first, last, label_shift, multi_label, code, geometric_mean)

    def decode(
        self,
        decoder: str,
        *,
        variances: tuple[float, ...] | None = None,
        max_log_scale: float = math.inf,
        angle_column: int = 4,
        class_columns: int = 0,
    ) -> None:
        self.job.set_decoding(DECODERS.index(decoder), max_log_scale, angle_column, class_columns)
        if variances is not None:
            self.job.set_variances((*variances, 1.0)[:5])

    def limit(self, score_threshold: float | None, top_n: int | None, cap: int | None) -> None:
        self._cap = cap
        self.job.set_limits(
            -math.inf if score_threshold is None else score_threshold,
            _NO_LIMIT if top_n is None else top_n,
            _NO_LIMIT if cap is None else cap,
        )

    def class_thresholds(self, thresholds: Mapping[int, float]) -> None:
        """Call after `job.set_suppression`."""
        labels, values = zip(*sorted(thresholds.items()), strict=True)
        addresses = self.call.constant(labels, "int64"), self.call.constant(values, "float64")
        self.job.set_class_thresholds(*addresses, len(labels), min(values))

    def source_index(self) -> Array:
        """The rows that are kept, by image and then by rank."""
        made = []

        def make_output(rows: int) -> tuple[int, ...]:
            array, address = self.call.empty((rows,), "int64")
            made.append(array)
            return 0, 0, 0, 0, address, 0

        rows = self.job.run(self.call.context, False, make_output)
        return self.call.finish_with(made, rows)[0]

    def flat(self) -> list[Array]:
        """Boxes, scores, labels, image_index and source_index. Waits for the GPU to count them."""
        made: list[Array] = []

        def make_output(rows: int) -> tuple[int, ...]:
            empty, shape = self.call.empty, (rows,)
            boxes, to_boxes = empty((rows, self.columns), self._spec.dtype)
            scores, to_scores = empty(shape, "float32")
            labels, to_labels = empty(shape, "int64")
            images, to_images = empty(shape, "int64")
            sources, to_sources = empty(shape, "int64")
            made.extend((boxes, scores, labels, images, sources))
            return to_boxes, to_scores, to_labels, to_images, to_sources, 0

        return self.call.finish_with(made, self.job.run(self.call.context, False, make_output))

    def padded(self) -> tuple[Array, ...]:
        """Boxes, scores, labels and source_index of shape (B, cap, ...), and counts."""
        empty, shape = self.call.empty, padded_shape(self.images, self._cap)
        arrays, (boxes, scores, labels, source_index, counts) = zip(
            empty((*shape, self._spec.columns), self._spec.dtype),
            empty(shape, "float32"),
            empty(shape, "int64"),
            empty(shape, "int64"),
            empty((self.images,), "int64"),
            strict=True,
        )
        addresses = boxes, scores, labels, 0, source_index, counts
        self.job.run(self.call.context, True, lambda _: addresses)
        self.call.finish()
        return arrays
