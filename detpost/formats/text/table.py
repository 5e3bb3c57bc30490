"""Tables as spreadsheets and scripts save them, and cells that stay text in a spreadsheet."""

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
from detpost.base.errors import InputError
from detpost.base.text import encode_text, without_marks
from detpost.detections import Detections
from detpost.formats.text import records
from detpost.formats.text.cells import Cells, Column
from detpost.formats.text.field_names import RESERVED, field_key
from detpost.formats.text.numbers import NumberReader, shown

_SEPARATORS = ",;\t| "
_TITLE_LINES = 100
_HEAD_BYTES = 2**20
_FEW_COLUMNS = 32
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.,]+(?:[eE][+-]?\d+)?(?:\s+[-+\d.,eE]+)*\s*$|inf$))")
_FORMULA_STARTS = np.frombuffer(b'=+-@"\t', np.uint8)
_QUOTED = r'"[^"]*(?:""[^"]*)*"'


class Table(NamedTuple):
    columns: dict[str, Cells]
    numbers: NumberReader
    header: str
    texts: records.Excerpts
    """Each row as it stands in the file, but for formulas, which are made text."""


def find_header(text: str, is_header: Callable[[set[str]], bool]) -> tuple[int, str] | None:
    """The index of the header line, which may lie under a title, and its separator."""
    for index, line in enumerate(text[:_HEAD_BYTES].split("\n", _TITLE_LINES)[:_TITLE_LINES]):
        line = line.replace('"', "")
        for separator in _SEPARATORS:
            if is_header(set(map(field_key, line.split(separator)))):
                return index, separator
    return None


def read_table(
    text: str | bytes,
    is_header: Callable[[set[str]], bool],
    expected: str,
    default_header: str | None = None,
) -> Table:
    """`is_header` is shown the keys of a line's cells; `expected` lists the columns it wants."""
    data = without_marks(encode_text(text) if isinstance(text, str) else text)
    head = data[:_HEAD_BYTES].decode(errors="ignore")
    found = (0, ",") if default_header else find_header(head, is_header)
    if found is None:
        first = head.strip().partition("\n")[0]
        if not first:
            raise InputError("it is empty, and a table with a header was expected.")
        raise InputError(
            f"no line of it is a header with the columns {expected}. It begins {shown(first)}."
        )
    index, separator = found
    above = "".join(f"{line}\n" for line in head.split("\n", index)[:index])
    written = _split(default_header or head[len(above) :], separator)
    header_text = separator.join(written)
    header = list(map(_cell, written))
    limits.ARRAY_COUNT.check(len(header), "it has {} columns")
    if not is_header(set(map(field_key, header))):
        raise InputError(f"the quotes in its header, on line {index + 1}, are out of place.")
    keys = Counter(field_key(n) if field_key(n) in RESERVED else n for n in header if n)
    if twice := [key for key, count in keys.items() if count > 1]:
        raise InputError(f"its header has the column {shown(twice[0])} twice.")
    start = 0 if default_header else len((above + header_text).encode()) + 1
    columns, spans = _body(data, start, separator, header)
    return Table(
        {name: column for name, column in zip(header, columns, strict=True) if name},
        NumberReader(lambda row: _line(data, spans[row])),
        _without_formulas(header_text, separator),
        _safe_rows(data, spans, columns, separator),
    )


def _body(data: bytes, start: int, separator: str, header: list[str]) -> tuple[list[Column], Array]:
    """The columns and the rows' spans, without comments and repeats of the header."""
    if len(header) > _FEW_COLUMNS:
        limits.check_inflation(8 * len(header) * data.count(b"\n"), len(data))
    table = native.read_csv(data, start, separator, len(header))
    spans, widths = table.records, table.widths
    if table.problem:
        raise InputError(f"{_line(data, spans[-1])} {table.problem}.")
    columns = [Column(data, raw, _cells, is_json=False) for raw in table.columns]
    dropped = _rows_where(columns[0], lambda cell: cell.startswith("#"), widths == 1)
    repeats = widths <= len(header)
    # Columns of numbers come first, since they rule out most rows at no cost.
    for at in np.argsort([np.count_nonzero(c.raw.kinds == native.TEXT) for c in columns]):
        if header[at] and not header[at].isdigit():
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
            texts = map(_unquoted, column.texts(rows))
            unsafe[rows] |= np.array([_FORMULA.match(text) is not None for text in texts], bool)
    if not unsafe.any():
        return records.Excerpts(data, spans)
    made_safe = partial(_without_formulas, separator=separator)
    fresh = [made_safe(text).encode() for text in native.excerpts(data, spans[unsafe])]
    ends = np.cumsum([len(data), *map(len, fresh)])
    spans = spans.copy()
    spans[unsafe] = np.column_stack([ends[:-1], ends[1:]])
    return records.Excerpts(data + b"".join(fresh), spans)


def _without_formulas(row: str, separator: str) -> str:
    pairs = ((text, _unquoted(text)) for text in _split(row, separator))
    return separator.join(
        quoted("'" + cell, separator) if _FORMULA.match(cell) else text for text, cell in pairs
    )


def _split(text: str, separator: str) -> list[str]:
    """The cells of the first row, as they are written."""
    pattern = re.compile(f" *(?:{_QUOTED})?[^{re.escape(separator)}\\n]*")
    cells, at = [], 0
    while match := pattern.match(text, at):
        cells.append(match[0])
        at = match.end() + 1
        if text[at - 1 : at] != separator:
            break
    return cells


def _unquoted(text: str) -> str:
    text = text.lstrip(" ")
    match = re.match(_QUOTED, text) if text[:1] == '"' else None
    return match[0][1:-1].replace('""', '"') + text[match.end() :] if match else text


def _cell(text: str) -> str:
    text = _unquoted(text)
    return _unescape(text) if text[:1] == "'" else text.strip()


def _cells(texts: list[str]) -> list[str]:
    return list(map(_cell, texts))


def escape(text: str) -> str:
    """Text for a cell that no spreadsheet runs as a formula, and that reads back unchanged."""
    if "\0" in text:
        raise InputError(f"CSV cannot hold the zero byte in {shown(text)}. Write jsonl or npz.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")  # As reading would.
    return "'" + text if _needs_apostrophe(text) else text


def _unescape(cell: str) -> str:
    return cell[1:] if _needs_apostrophe(cell[1:]) else cell


def _needs_apostrophe(text: str) -> bool:
    """Whether a spreadsheet would run the text, or a reader would trim it."""
    bare = text.lstrip("'")
    return bare.startswith(("=", "+", "-", "@", "\ufeff")) or bare != bare.strip()


def quoted(cell: str, separator: str) -> str:
    needs_quotes = separator in cell or '"' in cell or "\n" in cell
    return '"' + cell.replace('"', '""') + '"' if needs_quotes else cell


def csv_text(rows: Iterable[Iterable[object]]) -> str:
    return "".join(",".join(quoted(str(cell), ",") for cell in row) + "\n" for row in rows)


def write_originals(header: str, parts: Iterable[Detections], file: BinaryIO) -> None:
    """Write unchanged rows under the header that they were read with."""
    file.write(encode_text(header + "\n"))
    for part in records.in_runs(parts):
        file.write(encode_text("\n".join([*records.original_texts(part), ""])))
