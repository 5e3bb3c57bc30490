"""Tables as spreadsheets and scripts save them, and cells that stay text in a spreadsheet."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from detpost.base import limits
from detpost.base.errors import InputError
from detpost.base.text import encode_text
from detpost.detections import Detections
from detpost.formats.text import records
from detpost.formats.text.field_names import RESERVED, field_key
from detpost.formats.text.numbers import Cells, NumberReader, shown

_SEPARATORS = ",;\t| "
_TITLE_LINES = 100
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.,]+(?:[eE][+-]?\d+)?(?:\s+[-+\d.,eE]+)*\s*$|inf$))")


class Table(NamedTuple):
    columns: dict[str, Cells]
    numbers: NumberReader
    header: str
    texts: list[str]
    """Each row as it stands in the file, but for formulas, which are made text."""


def find_header(text: str, is_header: Callable[[set[str]], bool]) -> tuple[int, str] | None:
    """The index of the header line, which may lie under a title, and its separator."""
    for index, line in enumerate(text[: 2**20].split("\n", _TITLE_LINES)[:_TITLE_LINES]):
        line = line.replace('"', "")
        for separator in _SEPARATORS:
            if is_header(set(map(field_key, line.split(separator)))):
                return index, separator
    return None


def read_table(
    text: str,
    is_header: Callable[[set[str]], bool],
    expected: str,
    default_header: str | None = None,
) -> Table:
    """`is_header` is shown the keys of a line's cells; `expected` lists the columns it wants."""
    found = (0, ",") if default_header else find_header(text, is_header)
    if found is None:
        first = text.strip().partition("\n")[0]
        if not first:
            raise InputError("it is empty, and a table with a header was expected.")
        raise InputError(
            f"no line of it is a header with the columns {expected}. It begins {shown(first)}."
        )
    rows = _rows(text, *found)
    _, header_text, header = next(_rows(default_header, *found) if default_header else rows)
    limits.ARRAY_COUNT.check(len(header), "it has {} columns")
    if not is_header(set(map(field_key, header))):
        raise InputError(f"the quotes in its header, on line {found[0] + 1}, are out of place.")
    keys = Counter(field_key(n) if field_key(n) in RESERVED else n for n in header if n)
    if twice := [key for key, count in keys.items() if count > 1]:
        raise InputError(f"its header has the column {shown(twice[0])} twice.")
    limits.check_inflation(8 * len(header) * text.count("\n"), len(text))
    lines, texts, body = [], [], []
    for line, row_text, cells in rows:
        if cells == header or not any(cells) or (cells[0][:1] == "#" and not any(cells[1:])):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"line {line} has {len(cells)} cells, but the header has {len(header)}. "
                "A cell that holds the separator, as a decimal comma may, needs quotes."
            )
        lines.append(line)
        texts.append(row_text)
        body.append(cells[: len(header)] + [""] * (len(header) - len(cells)))
    if _ends_in_total(body):
        raise InputError(f"line {lines[-1]} is a row of totals. Remove it.")
    by_column = list(zip(*body, strict=True)) or [()] * len(header)
    columns: dict[str, Cells] = {n: c for n, c in zip(header, by_column, strict=True) if n}
    return Table(columns, NumberReader(lambda row: f"line {lines[row]}"), header_text, texts)


def _ends_in_total(rows: list[list[str]]) -> bool:
    """Whether the last row is labelled as a sum, and is one."""
    if len(rows) < 3 or not any(map(_TOTAL.fullmatch, rows[-1])):
        return False
    for column in zip(*rows, strict=True):
        with suppress(ValueError):
            *values, last = (float(cell.replace(",", ".")) for cell in column)
            if last > max(values) and math.isclose(sum(values), last, rel_tol=1e-6):
                return True
    return False


def _rows(text: str, first: int, separator: str) -> Iterator[tuple[int, str, list[str]]]:
    lines = [line.lstrip("\ufeff") + "\n" for line in text.split("\n")]
    if csv.field_size_limit() < len(text):
        csv.field_size_limit(min(len(text), 2**31 - 1))
    reader = csv.reader(lines[first:], delimiter=separator, skipinitialspace=True)
    start = first
    try:
        for cells in reader:
            row_text = "".join(lines[start : first + reader.line_num])[:-1]
            if cells and cells[-1].endswith("\n") and row_text.count('"') % 2:
                raise InputError(f"line {start + 1} opens a quote that is never closed.")
            if any(_FORMULA.match(cell) for cell in cells if cell[:1] in "=+-@\t"):
                safe = ["'" + cell if _FORMULA.match(cell) else cell for cell in cells]
                row_text = csv_text([safe], separator)[:-1]
            cells = [_unescape(c) if c[:1] == "'" else c.strip() for c in cells]
            yield start + 1, row_text, cells
            start = first + reader.line_num
    except csv.Error as error:
        raise InputError(f"line {start + 1} is not valid CSV: {error}.") from None


def escape(text: str) -> str:
    """Text for a cell that no spreadsheet runs as a formula, and that reads back unchanged."""
    if "\0" in text:
        raise InputError(f"CSV cannot hold the zero byte in {shown(text)}. Write jsonl or npz.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")  # The csv module would not quote a CR.
    return "'" + text if _needs_apostrophe(text) else text


def _unescape(cell: str) -> str:
    return cell[1:] if _needs_apostrophe(cell[1:]) else cell


def _needs_apostrophe(text: str) -> bool:
    """Whether a spreadsheet would run the text, or a reader would trim it."""
    bare = text.lstrip("'")
    return bare.startswith(("=", "+", "-", "@", "\ufeff")) or bare != bare.strip()


def csv_text(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def write_originals(header: str, parts: Iterable[Detections], file: BinaryIO) -> None:
    """Write unchanged rows under the header that they were read with."""
    file.write(encode_text(header + "\n"))
    for part in records.in_runs(parts):
        file.write(encode_text("".join(f"{text}\n" for text in records.original_texts(part))))
