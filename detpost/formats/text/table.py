"""Tables as spreadsheets and scripts save them."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import BinaryIO, NamedTuple

import numpy as np

from detpost.backend import text as native
from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.text import encode_text, without_marks
from detpost.detections import Detections
from detpost.formats.text import records
from detpost.formats.text.cells import Cells, Column
from detpost.formats.text.field_names import RESERVED, field_key
from detpost.formats.text.headers import Header, find_header, head_of, looks_like_data, no_header
from detpost.formats.text.numbers import NumberReader, shown
from detpost.formats.text.quoting import FORMULA, cell_values, split_row, unquoted, without_formulas

_FEW_COLUMNS = 32
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_FORMULA_STARTS = np.frombuffer(b'=+-@"\t', np.uint8)


class Table(NamedTuple):
    columns: dict[str, Cells]
    numbers: NumberReader
    header: str
    texts: records.Excerpts
    """Each row as it stands in the file, but for formulas, which are made text."""


def read_table(
    text: str | bytes,
    is_header: Callable[[set[str]], bool],
    expected: str,
    default_header: str | None = None,
) -> Table:
    """`is_header` is shown the keys of a line's cells; `expected` lists the columns it wants."""
    data = without_marks(encode_text(text) if isinstance(text, str) else text)
    head = head_of(data)
    if default_header:
        return read_rows(data, Header(0, ",", default_header.split(",")))
    if (header := find_header(head, is_header)) is None:
        raise no_header(head, expected)
    table = read_rows(data, header)
    if not is_header(set(map(field_key, table.columns))):
        raise InputError(f"the quotes in its header, on line {header.line + 1}, are out of place.")
    return table


def read_rows(
    data: bytes, header: Header, rename: Callable[[list[str]], list[str]] | None = None
) -> Table:
    """`rename` gives the name for each title, or "" to skip its column."""
    *above, rest = head_of(data).split("\n", header.line)
    for number, line in enumerate(above, 1):
        if line[:1] != "#" and looks_like_data(line):
            raise InputError(
                f"line {number} looks like a row, but stands above the header. Move it, or if it "
                "is a title, begin it with #."
            )
    separator, start = header.separator, sum(len(line.encode()) + 1 for line in above)
    written = split_row(rest, separator) if header.titles is None else header.titles
    header_text, titles = separator.join(written), cell_values(written)
    start += len(header_text.encode()) + 1 if header.titles is None else 0
    if separator == " ":
        titles = [title for title in titles if title not in ("", "#")] or titles
    limits.ARRAY_COUNT.check(len(titles), "it has {} columns")
    columns, spans = _body(data, start, separator, titles)
    titles = [t or _untitled(n, c) for n, (t, c) in enumerate(zip(titles, columns, strict=True), 1)]
    names = rename(titles) if rename else titles
    keys = Counter(field_key(n) if field_key(n) in RESERVED else n for n in names if n)
    if twice := [key for key, count in keys.items() if count > 1]:
        raise InputError(f"its header has the column {shown(twice[0])} twice.")
    return Table(
        {name: column for name, column in zip(names, columns, strict=True) if name},
        NumberReader(lambda row: _line(data, spans[row])),
        without_formulas(header_text, separator),
        _safe_rows(data, spans, columns, separator),
    )


def _untitled(number: int, column: Column) -> str:
    """A name for a column without one; "" if it is empty, or counts the rows as pandas does."""
    counts = column.integers()
    is_counter = counts is not None and number == 1 and len(np.unique(counts)) == len(counts)
    return "" if is_counter or column.kinds <= {native.MISSING} else f"column_{number}"


def _body(data: bytes, start: int, separator: str, header: list[str]) -> tuple[list[Column], Array]:
    """The columns and the rows' spans, without comments and repeats of the header."""
    if len(header) > _FEW_COLUMNS:
        limits.check_inflation(8 * len(header) * data.count(b"\n"), len(data))
    table = native.read_csv(data, start, separator, len(header))
    spans, widths = table.records, table.widths
    if table.problem:
        raise InputError(f"{_line(data, spans[-1])} {table.problem}.")
    columns = [Column(data, raw, cell_values, is_json=False) for raw in table.columns]
    dropped = _comments(data, spans, widths, len(header))
    repeats = (widths <= len(header)) & any(header)
    # Columns of numbers come first, since they rule out most rows at no cost.
    for at in np.argsort([np.count_nonzero(c.raw.kinds == native.TEXT) for c in columns]):
        if header[at]:
            repeats = _rows_where(columns[at], header[at].__eq__, repeats)
    if (dropped := dropped | repeats).any():
        columns = [column.only(~dropped) for column in columns]
        spans, widths = spans[~dropped], widths[~dropped]
    for row in np.flatnonzero(widths > len(header)):
        raise InputError(
            f"{_line(data, spans[row])} has {widths[row]} cells, but the header has {len(header)}. "
            "A cell that holds the separator, as a decimal comma may, needs quotes."
        )
    if _ends_in_total(columns):
        raise InputError(f"{_line(data, spans[-1])} is a row of totals. Remove it.")
    return columns, spans


def _comments(data: bytes, spans: Array, widths: Array, width: int) -> Array:
    """The mask of the rows that begin with # and are no data, as those of an image #1 are."""
    codes = np.frombuffer(data, np.uint8)
    firsts = np.minimum(spans[:, 0] + (codes[spans[:, 0]] == ord('"')), len(codes) - 1)
    marked = codes[firsts] == ord("#")
    rows = np.flatnonzero(marked)
    texts = native.excerpts(data, spans[rows])
    pairs = zip(texts, widths[rows].tolist(), strict=True)
    marked[rows] = [
        not (text[:3].strip('"')[1:2].strip() and cells == width > 1 and re.search(r"\d", text))
        and not (1 < cells <= width and looks_like_data(text))
        for text, cells in pairs
    ]
    if (
        len(kept := rows[~marked[rows]])
        and len(rows) < len(spans)
        and b"source_index" not in data[: spans[0, 0]]
    ):
        warn(
            f"{_line(data, spans[kept[0]])} begins with # but looks like a row, and is read as "
            "one. If it is not, delete it."
        )
    return marked


def _rows_where(column: Column, test: Callable[[str], bool], among: Array) -> Array:
    """The mask of those rows `among` whose cell is text that passes the test."""
    passed = among & (column.raw.kinds == native.TEXT)
    if len(rows := np.flatnonzero(passed)):
        passed[rows] = list(map(test, column.at(rows)))
    return passed


def _line(data: bytes, span: Array) -> str:
    number = data.count(b"\n", 0, span[0]) + 1
    return f"line {number}"


def _ends_in_total(columns: list[Column]) -> bool:
    """Whether the last row is labelled as a sum, and is one."""
    if len(columns[0]) < 3 or not any(_TOTAL.fullmatch(column[-1]) for column in columns):
        return False
    for column in columns:
        with suppress(ValueError):
            *values, last = (float(cell.replace(",", ".")) for cell in column)
            if last > max(values) and math.isclose(sum(values), last, rel_tol=1e-6):
                return True
    return False


def _safe_rows(
    data: bytes, spans: Array, columns: list[Column], separator: str
) -> records.Excerpts:
    """A row with a formula is made anew, after the end of the data."""
    unsafe = np.zeros(len(spans), bool)
    for column in columns:
        if native.TEXT in column.kinds:
            starts = np.frombuffer(data, np.uint8)[column.raw.spans[:, 0]]
            rows = np.flatnonzero(
                np.isin(starts, _FORMULA_STARTS) & (column.raw.kinds == native.TEXT)
            )
            texts = map(unquoted, column.texts(rows))
            unsafe[rows] |= np.array([FORMULA.match(text) is not None for text in texts], bool)
    if not unsafe.any():
        return records.Excerpts(data, spans)
    made_safe = partial(without_formulas, separator=separator)
    fresh = [made_safe(text).encode() for text in native.excerpts(data, spans[unsafe])]
    ends = np.cumsum([len(data), *map(len, fresh)])
    spans = spans.copy()
    spans[unsafe] = np.column_stack([ends[:-1], ends[1:]])
    return records.Excerpts(data + b"".join(fresh), spans)


def write_originals(source: records.Source, parts: Iterable[Detections], file: BinaryIO) -> None:
    """Write unchanged rows under the header that they were read with."""
    if source.has_header:
        file.write(encode_text(source.layout + "\n"))
    for part in records.in_runs(parts):
        file.write(encode_text("\n".join([*records.original_texts(part), ""])))
