"""Tables as spreadsheets and scripts save them, and cells that stay text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, NamedTuple

from detpost import limits
from detpost.detections import Detections
from detpost.errors import InputError
from detpost.formats import records
from detpost.formats.fields import field_key
from detpost.formats.numbers import Cells, NumberReader, shown
from detpost.text import encode_text

_SEPARATORS = ",;\t| "
_TITLE_LINES = 100
# A spreadsheet would run or trim such text. An apostrophe in front prevents that.
_UNSAFE = re.compile(r"'*(?:[=+\-@\s].*|.*\s)", re.DOTALL)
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
        raise InputError(
            f"no line of it is a header with the columns {expected}. It begins {shown(first)}."
        )
    rows = _rows(text, *found)
    _, header_text, header = next(_rows(default_header, *found) if default_header else rows)
    limits.ARRAY_COUNT.check(len(header), "it has {} columns")
    names = [name for name in header if name]
    if len(set(map(field_key, names))) < len(names):
        keys = list(map(field_key, names))
        twice = next(name for name in names if keys.count(field_key(name)) > 1)
        raise InputError(f"its header has the column {shown(twice)} twice.")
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
    by_column = list(zip(*body, strict=True)) or [()] * len(header)
    columns: dict[str, Cells] = {n: c for n, c in zip(header, by_column, strict=True) if n}
    return Table(columns, NumberReader(lambda row: f"line {lines[row]}"), header_text, texts)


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
    return "'" + text if _UNSAFE.fullmatch(text) else text


def _unescape(cell: str) -> str:
    return cell[1:] if _UNSAFE.fullmatch(cell[1:]) else cell


def csv_text(rows: Iterable[Iterable[object]], separator: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def write_originals(parts: Iterable[Detections], format: str, file: BinaryIO) -> bool:
    """Write the rows under their own header, if all are unchanged and share one. Else nothing."""
    sources: set[records.Source] = set()
    for part in parts:
        sources |= records.sources(part)
        if len(sources) > 1 or not all(records.original_texts(part, format)):
            return False
    if not sources:
        return False
    file.write(encode_text(sources.pop().header + "\n"))
    for part in records.in_runs(parts):
        file.write(encode_text("".join(f"{t}\n" for t in records.original_texts(part, format))))
    return True
