"""Text files of words and numbers without a header, read together as one table."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.files import FilePath, reading
from detpost.base.text import plain_name, read_text
from detpost.formats.text.numbers import NumberReader, shown, split_words
from detpost.formats.text.rows import Numbers, Texts, Values, table_rows

LARGEST_UNIT = 4
"""Boxes in 0..1 that were not clipped reach past 1, but not this far."""

_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?|nan|[+-]?inf")
_NUMBER_FIRST = re.compile(r"\s*[+-]?[.,]?\d")
_DOTA_TITLE = re.compile(
    r"""\s*['"]?(imagesource|gsd|acquisition dates?)['"]?\s*:""", re.IGNORECASE
)
_COMMENT = re.compile(r"(^|\s)#+(\s.*)?$")
_UNUSUAL = ',;|"#\ufeff'


class Lines:
    """The lines that hold data: not those that are blank, comments, or a title above the data.

    NumPy parses the numbers of all files at once. Only a file that it refuses is read cell by
    cell, for its decimal commas or for the line and cause of its fault.
    """

    def __init__(self, files: Iterable[tuple[str, str, str]]) -> None:
        """A file is its name, what errors call it ("" if the caller says that), and its text."""
        self.names: list[str] = []
        self.titles: set[tuple[str, ...]] = set()
        """The words of each file's last line above its data, which may be a header."""
        self.mark = "."
        """"," once a file has turned out to have decimal commas."""
        self._labels: list[str] = []
        texts: list[str] = []
        spaced: list[str] = []
        counts = []
        for name, label, text in files:
            lines = text.removesuffix("\n").split("\n")
            self.names.append(name)
            self._labels.append(label)
            spaced += (
                self._data(lines) if any(c in text for c in _UNUSUAL) else self._untitled(lines)
            )
            texts += [line.lstrip("\ufeff") for line in lines] if "\ufeff" in text else lines
            counts.append(len(lines))
        widths = np.fromiter(map(len, map(str.split, spaced)), np.int64, len(spaced))
        rows = np.flatnonzero(widths)
        self.widths = widths[rows]
        """The number of words on each line."""
        self.file_index = np.repeat(np.arange(len(counts)), counts)[rows]
        self.texts = _picked(texts, rows)
        """Each line as it stands in its file."""
        self._spaced = _picked(spaced, rows)
        self._line_numbers = rows + 1 - np.cumsum([0, *counts])[self.file_index]

    @staticmethod
    def of_text(text: str, name: str) -> "Lines":
        return Lines([(name, "", text)])

    @staticmethod
    def of_files(paths: Iterable[FilePath], folder: FilePath | None = None) -> "Lines":
        """Errors name a file by its path, or by its name if the caller names the `folder`."""

        def read(path: FilePath) -> tuple[str, str, str]:
            label = os.path.basename(path) if folder else os.fspath(path)
            with reading(label):
                return os.path.basename(plain_name(path)), label, read_text(path)

        return Lines(map(read, paths))

    def __len__(self) -> int:
        return len(self.widths)

    def rows_in_file(self) -> Array:
        """The position of each row among those of its file."""
        firsts = np.searchsorted(self.file_index, np.arange(len(self.names)))
        return np.arange(len(self)) - firsts[self.file_index]

    def words(self, row: Any) -> list[str]:
        return self._spaced[row].split()

    def before(self, count: int) -> list[str]:
        """The words of each line but for its last `count`, as one text."""
        if (self.widths == count + 1).all():
            return [line.split(None, 1)[0] for line in self._spaced]
        return [" ".join(line.split()[:-count]) for line in self._spaced]

    def after(self, count: int) -> list[list[str]]:
        """The words of each line but for its first `count`."""
        return [line.split()[count:] for line in self._spaced]

    def numbers(self, columns: Mapping[str, int], rows: Array = None) -> Array:
        """(rows, columns) float64. A column has a name for errors, and may count from the end."""
        rows = np.arange(len(self)) if rows is None else rows
        values = _parse(_picked(self._spaced, rows), columns)
        if values is not None and not _may_have_thousands(values, columns):
            return values
        by_file = np.split(rows, np.flatnonzero(np.diff(self.file_index[rows])) + 1)
        return np.concatenate([self._file_numbers(columns, own) for own in by_file])

    def whole(self, name: str, values: Array, column: int) -> Array:
        """A column of `numbers` as int64."""
        exact = (np.abs(values) < 2**53) & (values == np.rint(values))
        integers = np.where(exact, values, 0).astype(np.int64)
        rows = np.flatnonzero(~exact)
        reader = NumberReader(lambda at: self.place(rows[at]))
        integers[rows] = reader.integers(name, [self.words(row)[column] for row in rows])
        return integers

    def place(self, row: Any) -> str:
        label = self._labels[self.file_index[row]]
        return f"{label}{': ' * bool(label)}line {self._line_numbers[row]}"

    def error(self, row: Any, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {problem}")

    def layout_error(self, row: Any, wanted: str) -> InputError:
        """For a line that is not of its format, with the way to read it if it is of another."""
        return self.error(row, f"{wanted}; got {shown(self.texts[row])}.{_advice(self.words(row))}")

    def _file_numbers(self, columns: Mapping[str, int], rows: Array) -> Array:
        values = _parse(_picked(self._spaced, rows), columns)
        if values is not None and not _may_have_thousands(values, columns):
            return values
        words = list(map(self.words, rows))
        reader = NumberReader(lambda at: self.place(rows[at]))
        cells = {name: [line[index] for line in words] for name, index in columns.items()}
        values = np.column_stack(list(reader.floats(cells).values()))
        self.mark = "," if reader.mark == "," else self.mark
        return values

    def _data(self, lines: list[str]) -> list[str]:
        """Each line's words with spaces between them; "" for one without data."""
        spaced = []
        for line in lines:
            line = _COMMENT.sub("", line.lstrip("\ufeff"))
            words = [word for word in split_words(line) if word.strip(",;|")]
            # Only the name of an image or a class may begin with #.
            is_marked = bool(words) and words[0].startswith("#")
            is_comment = is_marked and (is_number(words[0][1:]) or not is_data(words))
            spaced.append("" if is_comment else " ".join(words))
        return self._untitled(spaced)

    def _untitled(self, lines: list[str]) -> list[str]:
        if _NUMBER_FIRST.match(lines[0]):
            return lines
        first = next((n for n, line in enumerate(lines) if is_data(line.split())), len(lines))
        titles = [line for line in lines[:first] if line.strip() and not _DOTA_TITLE.match(line)]
        if titles and first == len(lines):
            return lines  # More likely another kind of file: let the caller refuse the line.
        if titles:
            self.titles.add(tuple(titles[-1].split()))
        return [""] * first + lines[first:]


def is_data(words: Sequence[str]) -> bool:
    """Whether a line looks like data, however damaged. Such a line is never taken for a title."""
    if not words or _DOTA_TITLE.match(" ".join(words[:2])):
        return False
    numbers = [word for word in words if _NUMBER.fullmatch(word)]
    mostly = 2 * len(numbers) >= len(words) and not all(map(str.isdigit, numbers))
    return len(numbers) >= 3 or mostly or _NUMBER_FIRST.match(words[0]) is not None


def is_number(word: str) -> bool:
    return _NUMBER.fullmatch(word) is not None


def format_of_lines(head: str, labels: bool = False) -> str | None:
    """yolo, dota or dota-labels, by the first line of data; None if there is none.

    All three may have ten words. YOLO's begin with a class and stay near 0..1, and DOTA's labels
    have the class after the corners. With `labels`, numbers in pixels are taken for those.
    """
    if _DOTA_TITLE.match(head):
        return "dota-labels"
    lines = Lines.of_text("\n".join(head.lstrip().split("\n", 64)[:64]), "")
    if not len(lines):
        return None
    words = lines.words(0)
    values = [NumberReader(str).parse(word.replace(",", ".")) for word in words[:10]]
    in_pixels = any(abs(value or 0) > LARGEST_UNIT for value in values[2:8])
    if len(words) > 8 and None not in values[:8] and values[8] is None:
        return "dota-labels"
    if labels and 8 <= len(words) <= 10 and (in_pixels or not is_number(words[-1])):
        return "dota-labels" if is_number(words[0]) else "dota"
    is_wide = len(words) == 10 or (len(words) > 10 and not all(map(is_number, words[1:-9])))
    has_name = not is_number(words[0])
    return (
        "dota"
        if (is_wide or (has_name and len(words) == 11)) and (has_name or in_pixels)
        else "yolo"
    )


def _picked(texts: list[str], rows: Array) -> list[str]:
    return texts if len(rows) == len(texts) else list(map(texts.__getitem__, rows.tolist()))


def _parse(lines: list[str], columns: Mapping[str, int]) -> Array:
    """None unless every cell is a plain number."""
    if not lines:
        return np.empty((0, len(columns)))
    with suppress(ValueError):
        return np.loadtxt(lines, comments=None, usecols=list(columns.values()), ndmin=2)
    return None


def _may_have_thousands(values: Array, columns: Mapping[str, int]) -> bool:
    """Whether the only fractions are such as 1.200, beside whole numbers such as 950."""
    if not values.max(initial=0) >= 100:
        return False
    values = np.abs(values[:, [name != "score" for name in columns]])
    fractions = values[values != np.rint(values)]
    return bool(len(fractions) and ((fractions > 1) & (fractions < 100)).all())


def _advice(words: list[str]) -> str:
    if len(words) < 5 or not all(map(is_number, words[1:])):
        return ""
    if is_number(words[0]):
        return " If the columns are others, name them with --columns."
    if len(words) in (15, 16):
        box = "class=1,x1=5,y1=6,x2=7,y2=8" + ",score=16" * (len(words) == 16)
        return f" This looks like KITTI. To read its 2D boxes, pass --columns {box}."
    example = "class,score,x1,y1,x2,y2" if len(words) == 6 else "class,x1,y1,x2,y2"
    by_class = (
        " If each file is a class and the first word an image, pass --input-format voc-results."
    )
    return f" Name its columns, as in --columns {example}." + by_class * (len(words) == 6)


def line_texts(columns: Sequence[Array | Texts]) -> list[str]:
    """A line for each row of these columns and matrices. float32 has the fewest digits for it."""
    cells: list[Values] = []
    for column in columns:
        if isinstance(column, Texts):
            cells.append(column)
        else:
            cells += map(Numbers, np.atleast_2d(column.T))
    return table_rows(cells, " ").decode().split("\n")[:-1]
