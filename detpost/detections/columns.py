"""The type and shape that an array gets when the parts of a result are joined."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import warn
from detpost.detections.fields import RECORD, follows_images, follows_rows
from detpost.detections.ragged import TEXT, Ragged

NEVER_RAGGED = 64
"""Text of at most this many characters is always padded."""

_MISSING = {"f": np.nan, "c": np.nan, "U": "", "S": b"", "O": "", "M": "NaT", "m": "NaT"}
_MOST_PADDING, _FREE_PADDING = 4, 2**16  # As a multiple of the text, and in characters.


def text_array(texts: list[str]) -> Array:
    """An InputError if padding all to the longest would pass the limit on inflation."""
    lengths = list(map(len, texts))
    limits.check_inflation(4 * len(texts) * max(lengths, default=0), sum(lengths) + len(texts))
    return np.array(texts, str)


class Column:
    """One array of the joined result. Is shown that of every part, and can then conform each."""

    def __init__(self, name: str, first: Any) -> None:
        self.name = name
        self.is_flat = isinstance(first, Ragged) and not first.is_text
        """Whether it holds numbers in rows of different lengths."""
        values = first.data if self.is_flat else first
        self.dtype: np.dtype[Any] = self._tight(values)
        """Little-endian; text is as wide as its longest value."""
        self.tail: tuple[int, ...] = values.shape[1:]
        """The shape after the first axis."""
        self.length = 0
        """Rows so far, of the parts that have this array."""
        self.size = 0
        """The length of the data if it were flat."""
        self.is_mixed = False
        """Whether the parts differ too much to be joined."""
        self._longest = 1
        self._only_text, self._came_ragged = True, False

    def note(self, array: Array) -> None:
        self.length += len(array)
        if isinstance(array, Ragged):
            self._came_ragged = True
            self.is_mixed |= array.is_text == self.is_flat
            if self.is_flat:
                array = array.data
                self.size += len(array)
        else:
            self.is_mixed |= self.is_flat
        if array.dtype != self.dtype:
            try:
                self.dtype = np.promote_types(self.dtype, self._tight(array)).newbyteorder("<")
            except TypeError:
                self.is_mixed = True
        self.is_mixed |= self.tail != array.shape[1:]
        if array.dtype.kind not in "UO":
            self._only_text = False
        elif self.name not in ("image_ids", f"row.{RECORD}") and not self.is_mixed:
            longest, size = _text_sizes(array)
            self._longest, self.size = max(self._longest, longest), self.size + size

    def settle(self, length: int) -> bool:
        """Once all parts are noted, with `length` rows in all. Returns whether the array stays."""
        if self.is_mixed:
            warn(
                f"{self.name} is left out of the result: its shape or type differs between inputs."
            )
        elif self.length < length and self.dtype.kind in "biu" and not self.is_flat:
            self.dtype = np.dtype("<f8")
        self.length = length
        return not self.is_mixed

    @property
    def is_uneven(self) -> bool:
        """Whether a file holds it as flat data with offsets, since padding would waste too much."""
        if self.is_flat or not self._only_text or self.tail or self._longest <= NEVER_RAGGED:
            return self.is_flat
        return self._longest * self.length > _MOST_PADDING * self.size + _FREE_PADDING

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        if self.is_uneven:
            return self.dtype if self.is_flat else TEXT
        widest = self._longest if self._only_text else max(self._longest, 32)  # That of a number.
        return np.dtype(f"<U{widest}") if self.dtype.kind == "O" else self.dtype

    def conform(self, array: Array, length: int) -> Array:
        """A part's array, or None if it has none, as the whole has it."""
        array = array if length else None
        if self.is_uneven or (self._came_ragged and self._only_text):
            dtype = self.dtype if self.is_flat else TEXT
            if array is None:
                return Ragged(np.empty((0, *self.tail), dtype), np.zeros(length + 1, np.int64))
            if isinstance(array, Ragged):
                return Ragged(array.data.astype(dtype, copy=False), array.offsets)
            return Ragged.from_texts(map(str, array.tolist()))
        if array is None:
            is_field = self.name in ("keypoints", "image_shape")
            filler = 0 if is_field else _MISSING.get(self.dtype.kind, 0)
            return np.full((length, *self.tail), filler, self.dtype)
        return np.asarray(array).astype(self.dtype, copy=False)

    def _tight(self, array: Array) -> np.dtype[Any]:
        dtype: np.dtype[Any] = array.dtype
        if dtype.kind in "US":
            dtype = np.dtype(f"{dtype.kind}{np.char.str_len(array).max(initial=1)}")
        elif self.name == "image_ids" and dtype.kind in "iu":
            dtype = np.dtype(np.int64)
        return dtype.newbyteorder("<")


def _text_sizes(array: Array) -> tuple[int, int]:
    """The characters of the longest text, and the bytes of all in UTF-8."""
    if array.dtype.kind == "U":
        lengths = np.char.str_len(array)
        codes = np.ascontiguousarray(array, array.dtype.newbyteorder("=")).view(np.uint32)
        firsts = (0x80, 0x800, 0x10000) if codes.max(initial=0) >= 0x80 else ()
        more = sum(np.count_nonzero(codes >= first) for first in firsts)
        return int(lengths.max(initial=0)), int(lengths.sum() + more)
    texts = array if isinstance(array, Ragged) else Ragged.from_texts(map(str, array.flat))
    codes, lengths = texts.data.view(np.uint8), texts.lengths
    if codes.max(initial=0) >= 0x80:
        continuations = np.flatnonzero(codes & 0xC0 == 0x80)
        lengths = lengths - np.diff(np.searchsorted(continuations, texts.offsets))
    return int(lengths.max(initial=0)), len(codes)


class Layout:
    """The columns of a result that comes in parts, each part as its arrays by name.

    A part without rows has no say in the row arrays: an empty text file knows no box format.
    """

    def __init__(self) -> None:
        self.row_count = self.image_count = 0
        self.rows: dict[str, Column] = {}
        self.images: dict[str, Column] = {}
        self._settled: dict[str, Column] | None = None

    def note(self, arrays: Mapping[str, Array]) -> None:
        """Arrays that follow neither the rows nor the images are passed over."""
        rows, images = len(arrays["scores"]), len(arrays["image_ids"])
        for columns, follows, count, before in (
            (self.rows, follows_rows, rows, self.row_count),
            (self.images, follows_images, images, self.image_count),
        ):
            if count and not before:
                columns.clear()
            for name in filter(follows, arrays) if count or not columns else ():
                if name not in columns:
                    columns[name] = Column(name, arrays[name])
                columns[name].note(arrays[name])
        self.row_count += rows
        self.image_count += images

    def columns(self) -> dict[str, Column]:
        """Those of the whole, once every part has been noted."""
        if self._settled is None:
            shape = self.images.get("image_shape")
            if shape and shape.length < self.image_count and "masks" not in self.rows:
                del self.images["image_shape"]
            self._settled = {n: c for n, c in self.rows.items() if c.settle(self.row_count)}
            self._settled |= {n: c for n, c in self.images.items() if c.settle(self.image_count)}
        return self._settled

    def conform(self, arrays: Mapping[str, Array]) -> dict[str, Any]:
        """A part with the arrays and types of the whole."""
        rows, images = len(arrays["scores"]), len(arrays["image_ids"])
        return {
            name: column.conform(arrays.get(name), rows if name in self.rows else images)
            for name, column in self.columns().items()
        }
