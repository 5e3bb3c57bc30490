"""JSON and CSV to columns, and columns to text. Parsing and writing release the GIL."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from detpost.backend.devices import get_threads
from detpost.backend.extension import native
from detpost.base.arrays import Array

MISSING, INTEGER, FLOAT, DECIMAL, INTEGERS, FLOATS, TEXT = range(7)
"""The kinds of a cell, as in csrc/cpu/text/table.h. From DECIMAL on, a cell has a span."""

Layout = Literal["list", "lines", "annotations", "features"]
"""A list of objects, lines of them, or an object with such a list under this key."""

_LAYOUTS = {"list": 0, "lines": 1, "annotations": 2, "features": 2}
_FIELD_TYPES = ("int64", "float64", "float32")
_LARGEST = 2**63 - 1


class RawColumn(NamedTuple):
    kinds: Array
    """(N,) uint8."""
    values: Array
    """(N,) int64: an integer, the bits of a float64, or the length of a list."""
    spans: Array
    """(N, 2) first byte and end of each cell's text; empty if no cell has one."""
    items: Array
    """float64, the numbers of all lists in turn."""


class RawTable(NamedTuple):
    names: list[bytes]
    """JSON's keys, with their escapes."""
    columns: list[RawColumn]
    records: Array
    """(N, 2) spans."""
    widths: Array
    """CSV: (N,) the cells of each row, up to the last that is not empty."""
    members: Array
    """A data set: the spans of each key and its value in turn; that of the list is empty."""
    problem: str
    """Why reading stopped at the last of the records. The columns are then incomplete."""


def read_json(data: bytes, layout: Layout, most_columns: int, most_cells: int) -> RawTable:
    limits = min(most_columns, _LARGEST), min(most_cells, _LARGEST)
    return _table(
        *native.text.read_json(data, _LAYOUTS[layout], layout.encode(), *limits, get_threads())
    )


def read_csv(data: bytes, start: int, separator: str, width: int) -> RawTable:
    return _table(*native.text.read_csv(data, start, ord(separator), width))


def _table(
    columns: list[Any], records: Array, widths: Array, members: Array, problem: bytes
) -> RawTable:
    def spans(array: Array) -> Array:
        return array.view(np.int64).reshape(-1, 2)

    return RawTable(
        [column[0] for column in columns],
        [RawColumn(k, v.view(np.int64), spans(s), i.view(np.float64)) for _, k, v, s, i in columns],
        spans(records),
        widths.view(np.int64),
        spans(members),
        problem.decode(errors="replace"),
    )


def read_words(data: bytes) -> tuple[Array, Array]:
    """The (N, 2) span of each word, and its value, which is NaN unless it is a plain number."""
    spans, numbers = native.text.read_words(data)
    return spans.view(np.int64).reshape(-1, 2), numbers.view(np.float64)


def number_cells(data: bytes, column: RawColumn) -> tuple[Array, Array]:
    """The row where each distinct cell first occurs, and which of those each cell is."""
    numbers = np.empty(len(column.kinds), np.int64)
    arrays = [np.ascontiguousarray(array) for array in column[:3]]
    kinds, values, spans, out = map(native.address_of, (*arrays, numbers))
    first_rows = native.text.number_cells(data, kinds, values, spans, len(numbers), out)
    return np.frombuffer(first_rows, np.int64), numbers


def excerpts(data: bytes, spans: Array) -> list[str]:
    spans = np.ascontiguousarray(spans, np.int64)
    return native.text.excerpts(data, native.address_of(spans), len(spans))


def read_masks(
    data: bytes, spans: Array, sizes: Array, most_runs: int
) -> tuple[Array, Array, int, str]:
    """The runs of all masks; (M, 6) the runs, area and corners of each; a row and its problem.

    `sizes` is contiguous (M, 2) int64. Where it is 0, it gets the size that the mask states.
    """
    spans, summaries = np.ascontiguousarray(spans, np.int64), np.zeros((len(spans), 6), np.int64)
    starts, frames, out = map(native.address_of, (spans, sizes, summaries))
    runs, row, problem = native.text.read_masks(
        data, starts, len(spans), frames, out, min(most_runs, _LARGEST), get_threads()
    )
    return runs.view(np.uint32), summaries, row, problem.decode()


def write_masks(runs: Array, offsets: Array, sizes: Array) -> list[str]:
    """COCO's JSON object for each mask; "" for a row without runs."""
    kept = (
        np.ascontiguousarray(runs, np.uint32),
        *(np.ascontiguousarray(array, np.int64) for array in (offsets, sizes)),
    )
    values, starts, frames = map(native.address_of, kept)
    return native.text.write_masks(values, starts, frames, len(sizes)).decode().split("\n")[:-1]


class Field(NamedTuple):
    """One value of each row of text."""

    prefix: bytes
    values: Array
    """(N,) int64, float64 or float32; with `texts`, an int64 index into them."""
    texts: Sequence[bytes] | None = None
    optional: bool = False
    """Whether a NaN or an empty text is left out, with the prefix."""
    is_json: bool = True
    """Whether NaN is null and infinity 1e999, rather than nan and inf."""


def write_rows(fields: Sequence[Field], ending: bytes) -> bytes:
    """Numbers get the fewest digits that read back as the same value of their type."""
    (count,) = {len(field.values) for field in fields}
    kept, parts = [], []
    for prefix, values, texts, optional, is_json in fields:
        kept.append(np.ascontiguousarray(values, values.dtype.name if texts is None else np.int64))
        kind = _FIELD_TYPES.index(values.dtype.name) if texts is None else len(_FIELD_TYPES)
        parts.append((prefix, kind, native.address_of(kept[-1]), optional, is_json, texts or ()))
    return native.text.write_rows(parts, ending, count)
