"""Numbers as people and spreadsheets write them, in cells or in lines without a header."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.formats.text.cells import Cells, Column

_NUMERIC_TYPES = {int, float, str, type(None)}
_GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d*)?"
_GROUP_MARKS = "[ '\u00a0\u202f\u2019{}]"
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d?\.\d{3}")
_OTHER = {".": ",", ",": "."}


@cache
def _with_groups(mark: str) -> re.Pattern[str]:
    return re.compile(_GROUPED.format(_GROUP_MARKS.format(_OTHER[mark]), re.escape(mark)))


class NumberReader:
    """Reads the numbers of one file, which has one decimal mark."""

    def __init__(self, where: Callable[[int], str]) -> None:
        self.where = where
        """Names the place of a row in the file: "line 7"."""
        self.mark = "."
        self._has_points = False

    def floats(self, columns: Mapping[str, Cells], *, whole: bool = False) -> dict[str, Array]:
        """float64 columns. Give them all at once: one cell may tell the mark for the others."""
        if self.mark == ".":
            try:
                values = {name: _plain_floats(cells) for name, cells in columns.items()}
            except (ValueError, TypeError, OverflowError):
                self._find_mark(columns)
            else:
                self._check_points(columns, whole)
                return values
        return {name: self._careful_floats(name, cells) for name, cells in columns.items()}

    def integers(self, name: str, cells: Cells) -> Array:
        if isinstance(cells, Column) and (plain := cells.integers()) is not None:
            return plain
        try:
            if set(map(type, cells)) <= {int, str} and "_" not in "".join(map(str, cells)):
                return np.array([int(cell) for cell in cells], np.int64)
        except (ValueError, OverflowError):
            pass
        values = self.floats({name: cells}, whole=True)[name]
        for row in np.flatnonzero(
            ~(np.abs(values) <= 2**53) | (values != np.rint(values))
        ).tolist():
            raise self.input_error(row, f"{name} must be a whole number, got {shown(cells[row])}.")
        return values.astype(np.int64)

    def parse(self, cell: Any) -> float | None:
        """None if the cell is no number."""
        if isinstance(cell, str):
            cell = cell.strip().replace("\u2212", "-")
            if cell.endswith("%") and not cell[:-1].rstrip().endswith("%"):
                percent = self.parse(cell[:-1])
                return None if percent is None else percent / 100
            if _with_groups(self.mark).fullmatch(cell):
                cell = re.sub(_GROUP_MARKS.format(_OTHER[self.mark]), "", cell)
            if "_" in cell or _OTHER[self.mark] in cell:
                return None
            cell = cell.replace(",", ".")
        try:
            return np.nan if cell is None else float(cell) if type(cell) in _NUMERIC_TYPES else None
        except (ValueError, OverflowError):
            return None

    def input_error(self, row: Any, problem: str) -> InputError:
        return InputError(f"{self.where(int(row))}: {problem}")

    def _careful_floats(self, name: str, cells: Cells) -> Array:
        values = [self.parse(cell) for cell in cells]
        if None in values:
            row = values.index(None)
            found = (
                "is missing" if cells[row] == "" else f"must be a number, got {shown(cells[row])}"
            )
            raise self.input_error(row, f"{name} {found}.")
        return np.array(values, np.float64)

    def _check_points(self, columns: Mapping[str, Cells], whole: bool) -> None:
        """Refuse 1.200 where it may be a thousand and two hundred.

        That is where every point could be such a separator, no number has four digits without one,
        and either `whole` numbers are wanted or others have three digits, as 950 beside 1.200.
        """
        ambiguous, has_hundreds = None, False
        for name, cells in columns.items() if not self._has_points else ():
            if isinstance(cells, Column) and not cells.is_json and cells.integers() is not None:
                sizes = np.abs(cells.integers())
                if (sizes >= 1000).any():
                    return
                has_hundreds |= bool((sizes >= 100).any())
                continue
            for row, cell in enumerate(cells):
                if not isinstance(cell, str):
                    return
                if "." not in cell:
                    digits = len(cell.strip("+- "))
                    has_hundreds |= digits == 3
                    if digits > 3:
                        return
                elif name != "score" and _MAYBE_THOUSANDS.fullmatch(cell):
                    ambiguous = ambiguous or (row, cell)
                else:
                    self._has_points = True
                    return
        if ambiguous and (whole or has_hundreds):
            raise self._ambiguous("point", *ambiguous)
        self._has_points |= ambiguous is not None

    def _ambiguous(self, mark: str, row: int, cell: str) -> InputError:
        return self.input_error(
            row,
            f"the {mark} in {cell!r} may mark decimals or thousands. "
            "Save the file with decimal points and no thousands separators.",
        )

    def _find_mark(self, columns: Mapping[str, Cells]) -> None:
        readers = {mark: NumberReader(self.where) for mark in _OTHER}
        readers[","].mark = ","
        proof: dict[str, tuple[int, str]] = {}
        ambiguous = None
        for cells in columns.values():
            for row, cell in enumerate(cells):
                if isinstance(cell, str) and ("," in cell or "." in cell):
                    fits = [mark for mark in readers if readers[mark].parse(cell) is not None]
                    if len(fits) == 1:
                        proof.setdefault(fits[0], (row, cell))
                    elif fits and "," in cell:
                        ambiguous = ambiguous or (row, cell)
        if len(proof) == 2:
            (row, comma), (other_row, point) = proof[","], proof["."]
            raise self.input_error(
                row,
                f"{comma!r} has a decimal comma, but {point!r} on {self.where(other_row)} has a "
                "decimal point. Use one of them throughout.",
            )
        if ambiguous and not proof:
            raise self._ambiguous("comma", *ambiguous)
        self.mark = next(iter(proof), ".")


def shown(value: Any) -> str:
    """A value from a file, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def _plain_floats(cells: Cells) -> Array:
    if isinstance(cells, Column) and (plain := cells.floats()) is not None:
        return plain
    types = set(map(type, cells))
    if not types <= _NUMERIC_TYPES or (str in types and "_" in "".join(map(str, cells))):
        raise ValueError
    return np.array(cells if types != {str} else list(map(float, cells)), np.float64)


def float32_texts(array: Array) -> Array:
    """The shortest decimals that read back as these float32 values."""
    with np.errstate(invalid="ignore"):  # NumPy 1.24 warns of a NaN here.
        return np.asarray(array, np.float32).astype(str)


def split_words(line: str) -> list[str]:
    words = line.split()
    if ";" in line or "|" in line or (len(words) < 5 and "," in line):
        separator = next(mark for mark in ";|," if mark in line)
        cells = [cell.strip() for cell in line.split(separator)]
        words = [cell for cell in cells if cell] if len(cells) >= 5 else words
    return [word.rstrip(",").strip('"') for word in words] if "," in line or '"' in line else words
