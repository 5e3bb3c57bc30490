"""Where a table begins: its header, or else its first row, and its separator."""

import re
from collections.abc import Callable
from typing import NamedTuple

from detpost.base.errors import InputError
from detpost.detections.images import IMAGE_EXTENSIONS
from detpost.formats.text.field_names import field_key
from detpost.formats.text.numbers import shown
from detpost.formats.text.quoting import cell_values, split_row

_SEPARATORS = ",;\t| "
_TITLE_LINES = 100
_HEAD_BYTES = 2**20
_LINE_CHARACTERS = 4096
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?%?")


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
    """It may lie under a title, which may have a word such as "box".

    So lines with only spaces between their words are tried after the others. Comments come last:
    NumPy writes its header as one.
    """

    def turn(numbered: tuple[int, str]) -> tuple[bool, bool]:
        bare = numbered[1].strip(_SEPARATORS)  # A spreadsheet pads its title with empty cells.
        return numbered[1][:1] == "#", not any(mark in bare for mark in _SEPARATORS.strip())

    for index, line in sorted(enumerate(_first_lines(text)), key=turn):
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
        separator: cell_values(split_row(lines[index].strip(" "), separator))
        for separator in "\t;|, "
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
        titles = cell_values(split_row(lines[above].strip(" "), separator))
        if len(titles) == len(cells) and not any(map(_NUMBER.fullmatch, titles)):
            if sum(map(bool, titles)) > 1:
                return Header(above, separator), cells
            index = above if titles[0].lower().endswith(IMAGE_EXTENSIONS) else index
    # Whatever has a number in a cell of its own may be a damaged row, and is not passed over.
    for number in range(index):
        above_cells = cell_values(split_row(lines[number], separator))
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


def no_header(head: str, expected: str, advice: str = "") -> InputError:
    if not (first := head.strip().partition("\n")[0]):
        return InputError("it is empty, and a table with a header was expected.")
    return InputError(
        f"no line of it is a header with the columns {expected}. It begins {shown(first)}.{advice}"
    )
