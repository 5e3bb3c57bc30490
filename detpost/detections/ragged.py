"""A column whose values differ in length, such as masks and long text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from detpost.base.arrays import Array, to_numpy

TEXT = np.dtype("S1")
_LONG = 64  # From this mean length on, copying value by value beats an index for each element.


class Ragged:
    """Flat data with offsets: row i is `data[offsets[i]:offsets[i + 1]]`. Always on the host.

    Data of type S1 is UTF-8, and its rows are strings. The column is indexed like a NumPy array of
    objects, and `numpy.asarray` makes one of it.
    """

    __slots__ = ("data", "offsets")
    ndim = 1
    dtype = np.dtype(object)

    def __init__(self, data: Array, offsets: Array) -> None:
        """`offsets` is int64, and ascends from 0 to `len(data)`. Nothing is checked or copied."""
        self.data, self.offsets = data, offsets

    @classmethod
    def from_lengths(cls, data: Array, lengths: Array) -> Ragged:
        offsets = np.zeros(len(lengths) + 1, np.int64)
        np.cumsum(lengths, out=offsets[1:])
        return cls(data, offsets)

    @classmethod
    def from_texts(cls, texts: Iterable[str]) -> Ragged:
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        return cls.from_lengths(np.frombuffer(b"".join(encoded), TEXT), _lengths(encoded))

    @classmethod
    def from_rows(cls, rows: Iterable[Any], dtype: Any) -> Ragged:
        """From an array or list for each row. Only their first axes may differ."""
        arrays = [np.asarray(row, dtype) for row in rows]
        data = np.concatenate([array for array in arrays if len(array)] or [np.empty(0, dtype)])
        return cls.from_lengths(data, _lengths(arrays))

    @classmethod
    def concatenate(cls, parts: Sequence[Ragged]) -> Ragged:
        lengths = np.concatenate([part.lengths for part in parts])
        return cls.from_lengths(np.concatenate([part.data for part in parts]), lengths)

    @property
    def is_text(self) -> bool:
        return bool(self.data.dtype == TEXT)

    @property
    def lengths(self) -> Array:
        """Of each row; for text, in bytes."""
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def shape(self) -> tuple[int]:
        return (len(self),)

    @property
    def size(self) -> int:
        return len(self)

    @property
    def nbytes(self) -> int:
        return int(self.data.nbytes + self.offsets.nbytes)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"<Ragged: {len(self)} rows of {'text' if self.is_text else self.data.dtype}>"

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.fromiter(self.tolist(), object, len(self)).astype(dtype or object, copy=False)

    def __getitem__(self, rows: Any) -> Any:
        """One row for an integer; a column for a slice, a mask or an array of indices."""
        if isinstance(rows, slice) and rows.step in (None, 1):
            start, stop, _ = rows.indices(len(self))
            offsets = self.offsets[start : max(start, stop) + 1]
            return Ragged(self.data[offsets[0] : offsets[-1]], offsets - offsets[0])
        rows = rows if isinstance(rows, slice) else to_numpy(rows)
        starts, stops = self.offsets[:-1][rows], self.offsets[1:][rows]
        if not starts.ndim:
            value = self.data[starts:stops]
            return _decoded(value.tobytes()) if self.is_text else value
        picked = Ragged.from_lengths(None, lengths := stops - starts)
        if picked.offsets[-1] > _LONG * len(lengths):
            spans = map(slice, starts.tolist(), stops.tolist())
            picked.data = np.concatenate([self.data[span] for span in spans])
        else:
            shifts = (starts - picked.offsets[:-1]).repeat(lengths)
            picked.data = self.data[np.arange(len(shifts)) + shifts]
        return picked

    def tolist(self) -> list[Any]:
        """A string, or a view of the data, for each row."""
        data: Any = self.data.tobytes() if self.is_text else self.data
        rows = [data[start:stop] for start, stop in pairwise(self.offsets.tolist())]
        return list(map(_decoded, rows)) if self.is_text else rows


def _lengths(rows: Sequence[Any]) -> Array:
    return np.fromiter(map(len, rows), np.int64, len(rows))


def _decoded(data: bytes) -> str:
    try:
        return data.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return data.decode(errors="replace")
