"""Where a dense head's values lie: an array and a range of channels for each role and level."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from detpost.backend import views
from detpost.backend.engine import Engine
from detpost.base.arrays import Array, astype, dtype_name, like, to_numpy
from detpost.base.formatting import listing
from detpost.base.layout import Layout
from detpost.base.options import Either, ListOf, MapOf, Number, Text, option
from detpost.ops.stage import Arrays, Stage

LAYOUTS = {
    "nchw": "(B, channels, H, W)",
    "nhwc": "(B, H, W, channels)",
    "nahwc": "(B, anchors, H, W, channels)",
    "rows": "(B, N, channels)",
    "columns": "(B, channels, N)",
}
SOURCE = Either(Text(), ListOf(Text()))

_SOURCE = re.compile(r"(.+?)(?:\[ *(-?\d{1,9})? *(:)? *(-?\d{1,9})? *\])?", re.DOTALL)
_FACTORS = Either(Number(-1e30, 1e30), ListOf(Number(-1e30, 1e30)))
_IN_PLACE = ("int8", "uint8", "int16", "uint16")


class Source(NamedTuple):
    array: str
    channels: slice

    @classmethod
    def parse(cls, text: str) -> "Source":
        """NAME, NAME[i] or NAME[i:j], as in Python. Raises ValueError."""
        match = _SOURCE.fullmatch(text)
        if match is None or match[1].endswith("]") or (match[4] and not match[3]):
            raise ValueError
        start, stop = (None if bound is None else int(bound) for bound in (match[2], match[4]))
        if start is not None and not match[3]:
            stop = start + 1 or None
        return cls(match[1], slice(start, stop))


class Extent(NamedTuple):
    """An array's size in the head's terms. A list of rows is one line of cells."""

    images: int
    height: int
    width: int
    channels: int
    """Of one anchor."""


class Part(NamedTuple):
    """The channels of one role on one level."""

    view: views.View
    channels: int


class ReadsQuantised(Stage):
    quantisation: Mapping[str, tuple[Any, Any]] | None = option(
        None,
        MapOf(Text(), ListOf(_FACTORS, 2)),
        "For an array X of integers, [scale, zero point], each a number or one for each channel. "
        "Else the arrays X_scale and X_zero_point. A value is (X - zero point) × scale.",
    )

    def check_quantised_names(self, names: Collection[str]) -> None:
        """Refuse an entry of `quantisation` that is for none of these arrays."""
        if unknown := set(self.quantisation or ()) - set(names):
            problem = f"quantisation names '{min(unknown)}', which this stage does not read."
            raise self.config_error("quantisation", f"{problem} It reads {listing(list(names))}.")

    def factors(self, arrays: Arrays, name: str) -> tuple[Array, Array] | None:
        """An array's scale and zero point, as flat float32 arrays, if it has any."""
        stated = (self.quantisation or {}).get(name)
        scale, zero_point = stated or (
            arrays.get(f"{name}_scale"),
            arrays.get(f"{name}_zero_point"),
        )
        if scale is None:
            if zero_point is not None:
                raise self.input_error(f"there is a {name}_zero_point, but no {name}_scale.")
            return None
        pair = [to_numpy(0 if value is None else value).ravel() for value in (scale, zero_point)]
        if all(value.dtype.kind in "iuf" and value.size for value in pair):
            scale, zero_point = (astype(value, "float32") for value in pair)
            if np.isfinite(zero_point).all() and (np.isfinite(scale) & (scale > 0)).all():
                return scale, zero_point
        raise self.input_error(
            f"the scale of {name} must be above 0, and its zero point finite; got "
            f"{pair[0][:4].tolist()} and {pair[1][:4].tolist()}."
        )

    def dequantiser(self, arrays: Arrays, name: str, axis: int) -> Any:
        """A function from the array to its values. `axis`, under 0, is that of its channels."""
        factors, shape = self.factors(arrays, name), self.need(arrays, name).shape
        if factors is None:
            return lambda array: astype(array, "float32")
        for word, value in zip(("scale", "zero point"), factors, strict=True):
            if value.size not in (1, shape[axis]):
                raise self.input_error(
                    f"{name} {tuple(shape)} has {shape[axis]} channels, so its {word} must have "
                    f"shape () or ({shape[axis]},), got {value.shape}."
                )
        scale, zero_point = (value.reshape(-1, *[1] * (-axis - 1)) for value in factors)

        def dequantised(array: Array) -> Array:
            with np.errstate(all="ignore"):
                return (astype(array, "float32") - like(zero_point, array)) * like(scale, array)

        return dequantised

    def in_place(self, arrays: Arrays, name: str) -> tuple[float, float] | None:
        """The scale and zero point for kernels to read it with. None if it needs `dequantiser`."""
        factors, array = self.factors(arrays, name), self.need(arrays, name)
        if factors is None:
            return 1.0, 0.0
        if dtype_name(array) in _IN_PLACE and factors[0].size == factors[1].size == 1:
            return factors[0].item(), factors[1].item()
        return None


class Reader:
    """The arrays of one call, in one layout, as views."""

    def __init__(self, stage: ReadsQuantised, arrays: Arrays, layout: str, leader: str) -> None:
        self._stage, self._arrays, self._layout = stage, arrays, layout
        self._rank = LAYOUTS[layout].count(",") + 1
        self.batched = stage.need(arrays, leader).ndim != self._rank - 1
        self.channel_axis = {"nchw": -3, "columns": -2}.get(layout, -1)
        self._wholes: dict[tuple[str, int], views.View] = {}

    @property
    def has_maps(self) -> bool:
        return self._rank > 3

    def extent(self, name: str, anchors: int) -> Extent:
        shape, layout = self._shape(name), self._layout
        channels = shape[self.channel_axis]
        if not self.has_maps:
            return Extent(shape[0], 1, shape[1 if layout == "rows" else 2], channels)
        height, width = shape[1:3] if layout == "nhwc" else shape[2:4]
        if shape[1] != anchors if layout == "nahwc" else channels % anchors:
            raise self.misfit(name, f"for {anchors} anchors in each cell")
        return Extent(shape[0], height, width, channels // (1 if layout == "nahwc" else anchors))

    def channels(self, role: str, source: Source, anchors: int) -> range:
        """Unlike a slice of Python's, a range may not reach past the channels."""
        count, wanted = self.extent(source.array, anchors).channels, source.channels
        picked = range(count)[wanted]
        least = max(abs(wanted.start or 0), abs(wanted.stop or 0), 1)
        if not picked or count < least:
            more = f"at least {least}" if count < least else f"more than {count}"
            each = f" for each of {anchors} anchors" * (anchors > 1)
            raise self.misfit(source.array, f"with {more} channels{each}, to hold the {role}")
        return picked

    def part(self, engine: Engine, role: str, source: Source, anchors: int, row: int) -> Part:
        """`row` is the level's first, where one array holds all levels."""
        picked, key = self.channels(role, source, anchors), (source.array, anchors)
        if key not in self._wholes:
            self._wholes[key] = self._whole(engine, *key)
        return Part(self._wholes[key].moved(row, picked.start), len(picked))

    def stored_anchors(self, engine: Engine, name: str, anchors: int) -> views.View:
        array, factors = self._readable(name, -1)
        return views.table(engine.quantised(array.reshape(-1, 4)), anchors).quantised(*factors)

    def values(self, role: str, source: Source, anchors: int) -> Array:
        """Of the first image of NumPy arrays, with the channels last. Integers stay so unscaled."""
        picked, name = self.channels(role, source, anchors), source.array
        array = self._arrays[name].reshape(self._shape(name))[:1]
        if self._stage.factors(self._arrays, name) is not None:
            array = self._stage.dequantiser(self._arrays, name, self.channel_axis)(array)
        array = np.moveaxis(array, self.channel_axis, -1)
        each = self.extent(name, anchors).channels
        array = array.reshape(*array.shape[:-1], array.shape[-1] // each, each)
        return array[..., picked.start : picked.stop]

    def misfit(self, name: str, detail: str, hint: str = "") -> Exception:
        expected = f"{LAYOUTS[self._layout]} {detail}".rstrip()
        return self._stage.wrong_shape(name, self._arrays[name], expected, hint)

    def _shape(self, name: str) -> tuple[int, ...]:
        """With the batch axis. A list of single values may leave out that of the channels."""
        shape = (1,) * (not self.batched) + tuple(self._stage.need(self._arrays, name).shape)
        if len(shape) == 2 and not self.has_maps:
            shape = (*shape, 1) if self._layout == "rows" else (shape[0], 1, shape[1])
        if len(shape) != self._rank:
            raise self.misfit(name, "", f"If it has other axes, set layout: {', '.join(LAYOUTS)}.")
        return shape

    def _readable(self, name: str, axis: int) -> tuple[Layout, tuple[float, float]]:
        array, factors = (
            self._stage.need(self._arrays, name),
            self._stage.in_place(self._arrays, name),
        )
        if factors is None:
            array = array.derived(self._stage.dequantiser(self._arrays, name, axis))
            array.dtype = np.dtype(np.float32)
        return array, factors or (1.0, 0.0)

    def _whole(self, engine: Engine, name: str, anchors: int) -> views.View:
        shape, extent = self._shape(name), self.extent(name, anchors)
        given = self._arrays[name]
        if self._layout == "columns" and given.ndim + (not self.batched) == 2:
            array, factors = self._readable(name, -1)
        else:
            array, factors = self._readable(name, self.channel_axis)
        if not self.has_maps:
            located = engine.quantised(array.reshape(*shape))
            located = located if self._layout == "rows" else views.transposed(located)
            return views.table(located, anchors).quantised(*factors)
        cells = extent.height * extent.width
        axes = {"image": extent.images, "anchor": anchors, "column": extent.channels, "cell": cells}
        order = {
            "nchw": ("image", "anchor", "column", "cell"),
            "nhwc": ("image", "cell", "anchor", "column"),
            "nahwc": ("image", "anchor", "cell", "column"),
        }[self._layout]
        address, code, strides = engine.quantised(array.reshape(*[axes[axis] for axis in order]))
        step = dict(zip(order, strides, strict=True))
        view = views.View(
            address, code, step["image"], step["cell"], step["anchor"], step["column"]
        )
        return view.quantised(*factors)
