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
from detpost.base.errors import InputError, warn
from detpost.base.text import encode_text, without_marks
from detpost.detections import Detections
from detpost.detections.images import IMAGE_EXTENSIONS
from detpost.formats.text import records
from detpost.formats.text.cells import Cells, Column
from detpost.formats.text.field_names import RESERVED, field_key
from detpost.formats.text.numbers import NumberReader, shown

_SEPARATORS = ",;\t| "
_TITLE_LINES = 100
_HEAD_BYTES = 2**20
_FEW_COLUMNS = 32
_LINE_CHARACTERS = 4096
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?%?")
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


class Header(NamedTuple):
    """Where the rows of a table begin, and what its columns are called."""

    line: int
    """The index of the header's line; without one, that of the first row."""
    separator: str
    titles: list[str] | None = None
    """For a table without a header."""


def head_of(data: bytes) -> str:
    return data[:_HEAD_BYTES].decode(errors="ignore")


def _first_lines(text: str) -> list[str]:
    return text[:_HEAD_BYTES].split("\n", _TITLE_LINES)[:_TITLE_LINES]


def find_header(text: str, is_header: Callable[[set[str]], bool]) -> Header | None:
    """It may lie under a title. A comment counts only if there is no other, as NumPy writes it."""
    for index, line in sorted(enumerate(_first_lines(text)), key=lambda pair: pair[1][:1] == "#"):
        if looks_like_data(line):
            continue
        for separator in _SEPARATORS:
            if is_header(set(map(field_key, line.replace('"', "").split(separator)))):
                return Header(index, separator)
    return None


def find_rows(text: str, width: int | None = None) -> tuple[Header, list[str]] | None:
    """For any titles: the first row of data with its cells, and the line above if that fits it."""
    lines = _first_lines(text)
    rows = (n for n, line in enumerate(lines) if looks_like_data(line) and line[:2] != "# ")
    if (index := next(rows, None)) is None:
        return None
    splits = {
        separator: _cells(_split(lines[index].strip(" "), separator)) for separator in "\t;|, "
    }
    separator = next(
        (each for each, cells in splits.items() if len(cells) == width),
        next((each for each, cells in splits.items() if len(cells) > 1), ","),
    )
    cells = splits[separator]
    if cells == list(map(str, range(len(cells)))):  # As pandas calls columns without names.
        return Header(index, separator), cells
    above = next((n for n in reversed(range(index)) if lines[n].strip(f" {separator}")), None)
    if above is not None:
        titles = _cells(_split(lines[above].strip(" "), separator))
        if len(titles) == len(cells) and not any(map(_NUMBER.fullmatch, titles)):
            if sum(map(bool, titles)) > 1:
                return Header(above, separator), cells
            index = above if titles[0].lower().endswith(IMAGE_EXTENSIONS) else index
    # Whatever has a number in a cell of its own may be a damaged row, and is not passed over.
    for number in range(index):
        above_cells = _cells(_split(lines[number], separator))
        is_row = any(map(_NUMBER.fullmatch, above_cells[1:])) and separator != " "
        if lines[number][:1] != "#" and (
            is_row or above_cells[0].lower().endswith(IMAGE_EXTENSIONS)
        ):
            return Header(number, separator, [""] * len(cells)), cells
    return Header(index, separator, [""] * len(cells)), cells


def looks_like_data(line: str) -> bool:
    """Whether it has the four numbers of a box, and more numbers than a sentence has."""
    words = re.findall(r'[^][\s,;|()"]+', line[:_LINE_CHARACTERS])
    numbers = "".join("01"[_NUMBER.fullmatch(word) is not None] for word in words)
    return "1111" in numbers or (numbers.count("1") >= 4 and 2 * numbers.count("1") >= len(words))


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


def no_header(head: str, expected: str, advice: str = "") -> InputError:
    if not (first := head.strip().partition("\n")[0]):
        return InputError("it is empty, and a table with a header was expected.")
    return InputError(
        f"no line of it is a header with the columns {expected}. It begins {shown(first)}.{advice}"
    )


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
    written = _split(rest, separator) if header.titles is None else header.titles
    header_text, titles = separator.join(written), _cells(written)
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
        _without_formulas(header_text, separator),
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
    columns = [Column(data, raw, _cells, is_json=False) for raw in table.columns]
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


def write_originals(source: records.Source, parts: Iterable[Detections], file: BinaryIO) -> None:
    """Write unchanged rows under the header that they were read with."""
    if source.has_header:
        file.write(encode_text(source.layout + "\n"))
    for part in records.in_runs(parts):
        file.write(encode_text("\n".join([*records.original_texts(part), ""])))
