"""The cells of one field of a JSON or CSV file: as arrays if they are plain, else one by one."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from detpost.backend import text as native
from detpost.backend.text import DECIMAL, FLOAT, FLOATS, INTEGER, INTEGERS, MISSING, RawColumn
from detpost.base.arrays import Array

Cells = Sequence[Any]
"""A column of text cells or JSON values, with "" where a record has none."""

_LARGEST_EXACT = 2**53
_FIRST_FEW = 16


class Column(Sequence[Any]):
    """`Cells` that become Python values only when they are asked for."""

    def __init__(
        self, data: bytes, raw: RawColumn, decode: Callable[[list[str]], list[Any]], is_json: bool
    ) -> None:
        """`decode` gives the values that some cells' texts stand for."""
        self.data, self.raw, self._decode, self.is_json = data, raw, decode, is_json

    def __len__(self) -> int:
        return len(self.raw.kinds)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice) or "_cells" in vars(self):
            return self._cells[row]
        return self.at(np.array([row]))[0]

    def __iter__(self) -> Iterator[Any]:
        if "_cells" not in vars(self):  # Many callers need only the first few.
            yield from self.at(np.arange(min(len(self), _FIRST_FEW)))
            yield from self._cells[_FIRST_FEW:] if len(self) > _FIRST_FEW else ()
        else:
            yield from self._cells

    def at(self, rows: Array) -> list[Any]:
        kinds, values = self.raw.kinds[rows], self.raw.values[rows]
        cells: list[Any] = values.tolist()
        if not self.is_json:
            cells = list(map(str, cells))
        for picked, others in (
            (kinds == MISSING, lambda at: [""] * len(at)),
            (kinds == FLOAT, lambda at: values[at].view(np.float64).tolist()),
            (kinds >= DECIMAL, lambda at: self._decode(self.texts(rows[at]))),
        ):
            if len(places := np.flatnonzero(picked)):
                for place, cell in zip(places.tolist(), others(places), strict=True):
                    cells[place] = cell
        return cells

    def texts(self, rows: Array) -> list[str]:
        """The text, as it stands in the file, of cells that have a span."""
        return native.excerpts(self.data, self.raw.spans[rows])

    def only(self, kept: Array) -> "Column":
        """The rows of a mask."""
        kinds, values, spans, items = self.raw
        if len(items):
            items = items[kept.repeat(np.where(np.isin(kinds, (INTEGERS, FLOATS)), values, 0))]
        raw = RawColumn(kinds[kept], values[kept], spans[kept] if len(spans) else spans, items)
        return Column(self.data, raw, self._decode, self.is_json)

    @cached_property
    def kinds(self) -> set[int]:
        low, high = self.raw.kinds.min(initial=255), self.raw.kinds.max(initial=0)
        between = range(int(low), int(high) + 1)
        return {kind for kind in between if kind in (low, high) or (self.raw.kinds == kind).any()}

    def floats(self, *, gaps: bool = False) -> Array:
        """float64, or None unless all are plain numbers. With `gaps`, NaN for a missing one."""
        kinds, values = self.raw[:2]
        if not self.kinds <= {INTEGER, FLOAT, DECIMAL, MISSING if gaps else INTEGER}:
            return None
        floats = values.view(np.float64)
        if INTEGER in self.kinds:
            whole = kinds == INTEGER
            if (whole & ((values > _LARGEST_EXACT) | (values < -_LARGEST_EXACT))).any():
                return None
            floats = np.where(whole, values, floats)
        return np.where(kinds == MISSING, np.nan, floats) if MISSING in self.kinds else floats

    def integers(self) -> Array:
        """int64, or None unless all are plain integers."""
        return self.raw.values if self.kinds <= {INTEGER} else None

    def matrix(self) -> Array:
        """(N, k) float64, or None unless all are lists of k plain numbers."""
        lengths = self.raw.values
        if not len(self) or not self.kinds <= {INTEGERS, FLOATS} or np.ptp(lengths):
            return None
        return self.raw.items.reshape(len(self), lengths[0])

    @cached_property
    def distinct(self) -> tuple[list[Any], Array, Array]:
        first_rows, index = native.number_cells(self.data, self.raw)
        return self.at(first_rows), first_rows, index

    @cached_property
    def _cells(self) -> list[Any]:
        return self.at(np.arange(len(self)))


class ArrayColumn(Column):
    """Numbers that are already parsed: (N,), or (N, ...) for lists of one shape."""

    def __init__(self, array: Array) -> None:
        self.array, self.data, self.is_json = array, b"", True
        kind = (INTEGER, FLOAT, INTEGERS, FLOATS)[(array.dtype.kind == "f") + 2 * (array.ndim > 1)]
        if array.ndim > 1:
            values = np.broadcast_to(np.int64(array.shape[1]), len(array))
        else:
            values = array.astype(np.float64 if kind == FLOAT else np.int64, copy=False)
        kinds = np.broadcast_to(np.uint8(kind), len(array))
        self.raw = RawColumn(kinds, values.view(np.int64), np.empty((0, 2), np.int64), np.empty(0))
        self.kinds = {kind}

    def at(self, rows: Array) -> list[Any]:
        return [*self.array[rows].tolist()]

    def only(self, kept: Array) -> "ArrayColumn":
        return ArrayColumn(self.array[kept])

    def matrix(self) -> Array:
        """With as many axes as the lists have."""
        return self.array.astype(np.float64, copy=False) if self.array.ndim > 1 else None


def distinct(cells: Cells) -> tuple[list[Any], Array, Array]:
    """The values in their order of appearance, the first row of each, and which each cell has.

    A value that is spelt in two ways may be there twice.
    """
    if isinstance(cells, Column) and not (isinstance(cells, ArrayColumn) and cells.array.ndim > 1):
        return cells.distinct
    numbers: dict[Any, int] = {}
    keys = cells if set(map(type, cells)) <= {str} else map(repr, cells)
    index = np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)
    first_rows = np.unique(index, return_index=True)[1]
    return [cells[row] for row in first_rows.tolist()], first_rows, index


def gaps(cells: Cells) -> Array:
    """The mask of the rows that have no value."""
    if isinstance(cells, Column):
        return cells.raw.kinds == MISSING
    return np.array([cell == "" for cell in cells], bool)


def only(cells: Cells, kept: Array) -> Cells:
    """The rows of a mask."""
    if isinstance(cells, Column):
        return cells.only(kept)
    return [cells[row] for row in np.flatnonzero(kept).tolist()]
