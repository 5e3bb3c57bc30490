"""Describing a plan: a head says where its values lie, and how they are scored and decoded."""

import math
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import numpy as np

from detpost.backend.boxes import BoxSpec
from detpost.backend.buffers import DTYPES, FLOATS, INTEGERS, QUANTISED, VIEW_TYPES, Located
from detpost.backend.call import host_arrays_device, library_of
from detpost.backend.devices import CPU
from detpost.backend.dlpack import Lender
from detpost.backend.extension import native
from detpost.backend.plan import Field, Form, Plan, result_fields
from detpost.backend.workspace import lasting_constant
from detpost.base.arrays import Array, astype, dtype_name, real_numpy
from detpost.base.errors import ConfigError, InputError
from detpost.base.layout import Fetch, Layout, dense_strides

# The orders are those of Activation, Encoding and Anchors in csrc/common/detect/head.h.
ACTIVATIONS = ("none", "sigmoid", "softmax")
ENCODINGS = ("corners", "centre_size", "deltas", "distances", "darknet", "yolov5")
ANCHORS = ("sizes", "xyxy", "cxcywh")

MOST_LEVELS = 8

MOST_IMAGES = 2**26
"""In one call. Each takes memory, even if an array without elements claims them."""

NO_LIMIT = 2**63 - 1
_MOST_PADDED_ROWS = 2**31


def padded_shape(images: int, cap: int | None) -> tuple[int, int]:
    if cap is None or cap * max(images, 1) > _MOST_PADDED_ROWS:
        raise ConfigError(
            "padded=True needs max_detections, the number of rows for each image (under 2^31 "
            f"in all); got {cap}."
        )
    return images, cap


class Engine:
    """Add the levels to `spec`, with views of layouts that it has located; then ask for the plan.

    The plan runs where `leader` lies, or for NumPy arrays on `device`.
    """

    frame: tuple[int, int] | None = None
    """Height and width of every image, for a head that knows them without an `image_shape`."""
    labels = range(1)
    """Those that the head can give."""
    cap: int | None = None
    rescaled = False

    def __init__(self, leader: Layout, images: int, boxes: BoxSpec, device: str | None) -> None:
        if images > MOST_IMAGES:
            raise InputError(f"a batch may have at most 2^26 images, got {images}. Split it.")
        place = self._place = None if isinstance(leader.place, Lender) else leader.place
        self._library: Any = None if place is None else library_of(place)
        if place is not None:
            self._device: int = library_of(place).device_of(place, device)
        elif leader.place and device in (None, "auto") and leader.place.device != CPU:
            self._device = host_arrays_device(f"cuda:{leader.place.device}")
        else:
            self._device = host_arrays_device(device)
        self.spec = native.PlanSpec(images, boxes)
        self.images, self.columns, self._box_type = images, boxes.columns, boxes.dtype
        self._inputs: list[Fetch] = []
        self._sizes: list[int] = []
        self._addresses: dict[Layout, int] = {}
        self._ranges: list[native.Carried] = []
        self.carried: list[tuple[str, int]] = []
        """The name and the floats of each part of a row of the result's last field."""

    def numbers(self, array: Layout) -> Located:
        """A floating-point array where it lies; integers are widened to float32."""
        wide = array.dtype.itemsize >= 8 and dtype_name(array).startswith("float")
        return self._locate(array, FLOATS, "float64" if wide else "float32")

    def integers(self, array: Layout) -> Located:
        """An array of whole numbers where it lies, or else as int64."""
        return self._locate(array, INTEGERS, "int64")

    def reals(self, array: Layout) -> Located:
        """Either kind of array where it lies, or else as float64."""
        return self._locate(array, DTYPES, "float64")

    def quantised(self, array: Layout) -> Located:
        """As `numbers`, but integers of 8 and 16 bits stay where they lie too."""
        return self._locate(array, (*FLOATS, *QUANTISED), "float32")

    def constant(self, values: Array) -> int:
        """The address of a small NumPy array that comes from options, not from the input."""
        if self._place is not None and self._device != CPU:
            values = lasting_constant(
                values, self._device, self._library.current_stream(self._device)
            )
        return self._add_input(lambda _: values, getattr(values, "nbytes", 0))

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
        self.spec.set_scoring(classes, first, last, label_shift, multi_label, code, geometric_mean)
        self.labels = range(first + label_shift, last + label_shift)

    def decode(
        self,
        decoder: str,
        *,
        variances: tuple[float, ...] | None = None,
        max_log_scale: float = math.inf,
        angle_column: int = 4,
        class_columns: int = 0,
    ) -> None:
        code = native.DECODERS.index(decoder)
        self.spec.set_decoding(code, max_log_scale, angle_column, class_columns)
        if variances is not None:
            self.spec.set_variances((*variances, 1.0)[:5])

    def encode(self, encoding: str, anchors: str, *rest: Any) -> None:
        """The choices of the dense decoder, as in `spec.set_dense`."""
        self.spec.set_dense(ENCODINGS.index(encoding), ANCHORS.index(anchors), *rest)

    def carry(
        self,
        name: str,
        levels: list[native.View],
        count: int,
        point_channels: int = 0,
        *,
        from_box: bool = False,
        activated: bool = False,
        scale: float = 1.0,
        grid_offset: float = 0.0,
    ) -> None:
        """Adds channels, or points, to a flat result. See csrc/common/detect/carry.h."""
        rules = point_channels, from_box, activated, scale, grid_offset
        self._ranges.append(native.Carried(levels, count, *rules))
        self.carried.append((name, count * (3 if point_channels else 1)))

    def limit(self, score_threshold: float | None, top_n: int | None, cap: int | None) -> None:
        self.cap = cap
        self.spec.set_limits(
            -math.inf if score_threshold is None else score_threshold,
            NO_LIMIT if top_n is None else top_n,
            NO_LIMIT if cap is None else cap,
        )

    def read_labels(self, labels: native.View) -> None:
        self.spec.set_labels(labels)
        self.labels = range(-(2**63), 2**63)

    def class_thresholds(self, thresholds: Mapping[int, float]) -> None:
        """Call after `spec.set_suppression`."""
        labels, values = zip(*sorted(thresholds.items()), strict=True)
        addresses = (
            self.constant(np.array(labels, np.int64)),
            self.constant(np.array(values, float)),
        )
        self.spec.set_class_thresholds(*addresses, len(labels), min(values))

    def plan(self, form: Form) -> Plan:
        cap = padded_shape(self.images, self.cap)[1] if form == "padded" else 0
        fields = result_fields(form, self.images, cap, self.columns, self._box_type, self.rescaled)
        ranges = self._ranges if form == "flat" else []
        if ranges:
            fields.append(Field(7, True, (sum([size for _, size in self.carried]),), "float32"))
        compiled = native.Plan(self.spec, self._sizes, form == "padded", form == "indices", ranges)
        kind = Plan
        if self._place is not None:
            kind = self._library.CpuTensorPlan if self._device == CPU else self._library.LibraryPlan
        return kind(compiled, self._inputs, fields, self._device)

    def _locate(self, array: Layout, dtypes: tuple[str, ...], other: str) -> Located:
        dtype, root, strides, offset = (
            dtype_name(array),
            array.root or array,
            array.strides,
            array.offset,
        )
        if dtype not in dtypes or strides is None or not self._reads_in_place(root):
            dtype = (
                dtype
                if dtype in dtypes and (dtype != "bfloat16" or hasattr(self._place, "index"))
                else other
            )
            root, strides, offset = self._copy(array, dtype), dense_strides(array.shape), 0
        itemsize = 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize
        if (
            root not in self._addresses
            and isinstance(root.place, Lender)
            and root.strides is not None
        ):
            self._addresses[root] = self._add_input(root.derived(attrgetter("address")).fetch, 0)
        elif root not in self._addresses:
            self._addresses[root] = self._add_input(root.fetch, _span(root) * itemsize)
        return self._addresses[root] + offset * itemsize, VIEW_TYPES.index(dtype), strides

    def _reads_in_place(self, root: Layout) -> bool:
        if self._place is None and isinstance(root.place, Lender):
            return root.place.device == self._device
        if self._place is not None or root.place is not None:
            return type(root.place) is type(self._place) and bool(root.place == self._place)
        if not root.dtype.isnative or root.dtype.kind == "V":  # ml_dtypes export no buffer
            return False
        # An upload takes all between the first element and the last.
        upward = min(root.strides or (0,)) >= 0
        return self._device == CPU or (upward and _span(root) <= 2 * math.prod(root.shape))

    def _copy(self, array: Layout, dtype: str) -> Layout:
        if (place := self._place) is not None:
            converted = self._library.converted
            return array.derived(lambda given: converted(given, dtype, place))
        return array.derived(
            lambda given: np.require(astype(real_numpy(given), dtype), None, ["C", "A"])
        )

    def _add_input(self, fetch: Fetch, size: int) -> int:
        """An address that stands for the input's; csrc/bindings/plan.cpp reads it."""
        self._inputs.append(fetch)
        self._sizes.append(size)
        return (len(self._inputs) << 48) + (1 << 47)


def _span(array: Layout) -> int:
    """The elements from the first to the last."""
    if array.strides is None or 0 in array.shape:
        return math.prod(array.shape)
    return 1 + sum(
        [(n - 1) * abs(step) for n, step in zip(array.shape, array.strides, strict=True)]
    )
