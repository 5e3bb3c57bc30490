"""Text files of words and numbers without a header, read together as one table."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from detpost.backend import text as native
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.files import FilePath, reading
from detpost.base.text import as_utf8, encode_text, plain_name, read_bytes, without_marks
from detpost.formats.text.numbers import NumberReader, shown, split_words
from detpost.formats.text.records import Excerpts
from detpost.formats.text.rows import Numbers, Texts, Values, table_rows

LARGEST_UNIT = 4
"""Boxes in 0..1 that were not clipped reach past 1, but not this far."""

_NUMBER = re.compile(r"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?|nan|[+-]?inf")
_NUMBER_FIRST = re.compile(r"\s*[+-]?[.,]?\d")
_DOTA_TITLE = re.compile(
    r"""\s*['"]?(imagesource|gsd|acquisition dates?)['"]?\s*:""", re.IGNORECASE
)
_COMMENT = re.compile(r"(^|\s)#+(\s.*)?$")
_UNUSUAL = b',;|"#'


class Lines:
    """The lines that hold data: not those that are blank, comments, or a title above the data.

    The words and numbers of all files are parsed at once. Only a file with other separators is
    rewritten first, and only one with other numbers is read cell by cell, for its decimal commas
    or for the line and cause of its fault.
    """

    def __init__(self, files: Iterable[tuple[str, str, bytes]]) -> None:
        """A file is its name, what errors call it ("" if the caller says that), and its UTF-8."""
        self.names: list[str] = []
        self.titles: set[tuple[str, ...]] = set()
        """The words of each file's last line above its data, which may be a header."""
        self.mark = "."
        """"," once a file has turned out to have decimal commas."""
        self._labels: list[str] = []
        originals, spaced = [], []
        for name, label, data in files:
            self.names.append(name)
            self._labels.append(label)
            originals.append(without_marks(data))
            spaced.append(self._spaced(originals[-1]))
        self._data, whole = (b"\n".join([*each, b""]) for each in (spaced, originals))
        self._spans, self._values = native.read_words(self._data)
        lines = _line_spans(self._data)
        starts = np.searchsorted(np.ascontiguousarray(self._spans[:, 0]), lines[:, 0])
        widths = np.diff(starts, append=len(self._spans))
        rows = np.flatnonzero(widths)
        self.widths, self._starts = widths[rows], starts[rows]
        """The number of words on each line."""
        firsts = np.searchsorted(lines[:, 0], np.cumsum([0, *(len(each) + 1 for each in spaced)]))
        self.file_index = np.repeat(np.arange(len(spaced)), np.diff(firsts))[rows]
        self.texts = Excerpts(whole, (lines if whole == self._data else _line_spans(whole))[rows])
        """Each line as it stands in its file."""
        self._line_numbers = rows + 1 - firsts[self.file_index]

    @staticmethod
    def of_text(text: str, name: str) -> "Lines":
        return Lines([(name, "", encode_text(text))])

    @staticmethod
    def of_files(paths: Iterable[FilePath], folder: FilePath | None = None) -> "Lines":
        """Errors name a file by its path, or by its name if the caller names the `folder`."""

        def read(path: FilePath) -> tuple[str, str, bytes]:
            label = os.path.basename(path) if folder else os.fspath(path)
            with reading(label):
                return os.path.basename(plain_name(path)), label, as_utf8(read_bytes(path))

        return Lines(map(read, paths))

    def __len__(self) -> int:
        return len(self.widths)

    def rows_in_file(self) -> Array:
        """The position of each row among those of its file."""
        firsts = np.searchsorted(self.file_index, np.arange(len(self.names)))
        return np.arange(len(self)) - firsts[self.file_index]

    def words(self, row: Any) -> list[str]:
        start = self._starts[row]
        return native.excerpts(self._data, self._spans[start : start + self.widths[row]])

    def cells(self, column: int, rows: Array = slice(None)) -> list[str]:
        """A word of each line. Here and below, a column may count from the end."""
        return native.excerpts(self._data, self._spans[self._words_at(column, rows)])

    def phrases(self, first: int, last: int) -> tuple[list[str], Array]:
        """The distinct texts from one column up to and with another, and which each line has."""
        ends = [self._spans[self._words_at(column), n] for n, column in enumerate((first, last))]
        spans, kinds = np.column_stack(ends), np.full(len(self), native.TEXT, np.uint8)
        rows, index = native.number_cells(
            self._data, native.RawColumn(kinds, self.widths, spans, None)
        )
        return [" ".join(text.split()) for text in native.excerpts(self._data, spans[rows])], index

    def numbers(self, columns: Mapping[str, int], rows: Array = None) -> Array:
        """(rows, columns) float64. A column has a name, for errors."""
        rows = np.arange(len(self)) if rows is None else rows
        if len(rows) == len(self) > 0 and not np.ptp(self.widths):
            values = self._values.reshape(len(self), -1).take(list(columns.values()), axis=1)
        else:
            values = np.column_stack(
                [self._values[self._words_at(n, rows)] for n in columns.values()]
            )
        if _are_plain(values, columns):
            return values
        cuts = np.flatnonzero(np.diff(self.file_index[rows])) + 1
        for own, part in zip(np.split(rows, cuts), np.split(values, cuts), strict=True):
            if not _are_plain(part, columns):
                part[:] = self._careful_numbers(columns, own)
        return values

    def whole(self, name: str, values: Array, column: int) -> Array:
        """A column of `numbers` as int64."""
        exact = (np.abs(values) < 2**53) & (values == np.rint(values))
        integers = np.where(exact, values, 0).astype(np.int64)
        rows = np.flatnonzero(~exact)
        reader = NumberReader(lambda at: self.place(rows[at]))
        integers[rows] = reader.integers(name, self.cells(column, rows))
        return integers

    def place(self, row: Any) -> str:
        label = self._labels[self.file_index[row]]
        return f"{label}{': ' * bool(label)}line {self._line_numbers[row]}"

    def error(self, row: Any, problem: str) -> InputError:
        return InputError(f"{self.place(row)}: {problem}")

    def layout_error(self, row: Any, wanted: str) -> InputError:
        """For a line that is not of its format, with the way to read it if it is of another."""
        (text,) = native.excerpts(self.texts.data, self.texts.spans[[row]])
        return self.error(row, f"{wanted}; got {shown(text)}.{_advice(self.words(row))}")

    def _words_at(self, column: int, rows: Array = slice(None)) -> Array:
        return self._starts[rows] + (column if column >= 0 else self.widths[rows] + column)

    def _careful_numbers(self, columns: Mapping[str, int], rows: Array) -> Array:
        reader = NumberReader(lambda at: self.place(rows[at]))
        cells = {name: self.cells(column, rows) for name, column in columns.items()}
        values = np.column_stack(list(reader.floats(cells).values()))
        self.mark = "," if reader.mark == "," else self.mark
        return values

    def _spaced(self, data: bytes) -> bytes:
        """As many lines, with white space between their words, and empty unless they are data."""
        is_usual = data.isascii() and not any(mark in data for mark in _UNUSUAL)
        if is_usual and data[:1].isdigit():
            return data
        lines = data.decode(errors="replace").split("\n")
        return "\n".join(self._untitled(lines if is_usual else list(map(_data_of, lines)))).encode()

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


def _data_of(line: str) -> str:
    words = [word for word in split_words(_COMMENT.sub("", line)) if word.strip(",;|")]
    if words and words[0].startswith("#"):
        # The name of an image or a class may begin with #. Before pixels, #1 is an image.
        in_pixels = any(re.match(r"-?[1-9]\d", word) for word in words[1:])
        is_result = in_pixels and all(map(is_number, words[1:]))
        if not is_data(words) or (is_number(words[0][1:]) and not is_result):
            return ""
    return " ".join(words)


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
    """yolo, kitti, dota or dota-labels, by the first line of data; None if there is none.

    YOLO's lines and both of DOTA's may have ten words. YOLO's begin with a class and stay near
    0..1, and DOTA's labels have the class after the corners. With `labels`, numbers in pixels are
    taken for those.
    """
    if _DOTA_TITLE.match(head):
        return "dota-labels"
    lines = Lines.of_text("\n".join(head.lstrip().split("\n", 64)[:64]), "")
    if not len(lines):
        return None
    words = lines.words(0)
    if 13 <= len(words) <= 17 and not is_number(words[0]) and all(map(is_number, words[1:3])):
        return "kitti"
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


def score_warning(scores: Array, layout: str) -> str:
    """For lines that were only taken to have this `layout`: a sentence, or "" if they fit it."""
    odd = scores[(scores < 0) | (scores > 1)]
    if not len(odd):
        return ""
    return (
        f"the lines are read as {layout}, but some scores are outside 0..1, such as {odd[0]:g}. "
        "If the columns are others, name them with --columns or give --input-format."
    )


def _line_spans(data: bytes) -> Array:
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    return np.column_stack([np.append(0, ends + 1)[:-1], ends])


def _are_plain(values: Array, columns: Mapping[str, int]) -> bool:
    """Not if the only fractions are such as 1.200, beside whole numbers such as 950."""
    largest = values.max(initial=0)
    if not largest >= 100:
        return not np.isnan(largest)
    for part in (values[:64], values):  # As a rule, the first lines settle it.
        sizes = np.abs(part[:, [name != "score" for name in columns]])
        fractions = sizes[sizes != np.rint(sizes)]
        if not ((fractions > 1) & (fractions < 100)).all():
            return True
    return not len(fractions)


def _advice(words: list[str]) -> str:
    if len(words) < 5 or not all(map(is_number, words[1:])):
        return ""
    if is_number(words[0]):
        return " If the columns are others, name them with --columns."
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
