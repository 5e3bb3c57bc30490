"""The columns of a file, found by what their names mean, and taken as they are understood."""

import re
from collections.abc import Mapping
from typing import Any

from detpost.base.arrays import Array
from detpost.formats.text.cells import ArrayColumn, Cells, Column, distinct, only
from detpost.formats.text.field_names import RESERVED, known_key, own_columns
from detpost.formats.text.numbers import NumberReader, shown

_OPTIONAL = (
    "format_version",
    "box_format",
    "class_name",
    "has_rotation",
    "image_shape",
    "source_index",
    "space",
)
_ALWAYS_WRITTEN = {"image_id", "label", "score", "source_index"}
_OWN = {*RESERVED, *own_columns("box3d"), "keypoints", "segmentation", "format_version"}


class NamedCells:
    def __init__(self, columns: Mapping[str, Cells], numbers: NumberReader, is_json: bool) -> None:
        self.columns, self.numbers, self.is_json = dict(columns), numbers, is_json
        self.count = len(next(iter(columns.values())))
        self.layout: list[str] = []
        """Which fields told image, class, score and geometry, and how."""
        self.names: dict[str, str] = {}
        """The name of the column for each key."""
        self.is_ours = columns.keys() >= _ALWAYS_WRITTEN
        """Then other programs' names are those of extras."""
        for name in columns.keys() & _OWN if self.is_ours else columns:
            key = known_key(name)
            if key not in self.names or name == key:
                self.names[key] = name

    def first(self, *keys: str) -> str:
        """The first of these keys whose column is there and has not been taken, or ""."""
        return next((key for key in keys if self.names.get(key) in self.columns), "")

    def peek(self, *keys: str) -> Cells:
        return self.columns[self.names[key]] if (key := self.first(*keys)) else []

    def take(self, *keys: str) -> Cells:
        if not (key := self.first(*keys)):
            return []
        self.layout += [] if key in _OPTIONAL else [self.names[key]]
        return self.columns.pop(self.names[key])

    def keep_rows(self, kept: Array) -> None:
        rows, where = kept.nonzero()[0], self.numbers.where
        self.columns = {name: only(cells, kept) for name, cells in self.columns.items()}
        self.count, self.numbers.where = len(rows), lambda row: where(rows[row])

    def constant(self, key: str, choices: tuple[str, ...]) -> str:
        """The value of a field that holds for the whole file; "" if no record has it."""
        value = ""
        cells, first_rows, _ = distinct(self.take(key))
        for row, cell in zip(first_rows.tolist(), cells, strict=True):
            text = str(cell).strip().lower()
            if text and text != value:
                if value or text not in choices:
                    wanted = f"{value}, as before" if value else f"one of {', '.join(choices)}"
                    raise self.numbers.input_error(
                        row, f"{key} must be {wanted}; got {shown(cell)}."
                    )
                value = text
        return value

    def group(self, key: str, parts: tuple[str, ...]) -> dict[str, Cells]:
        """Numbers that come as one list or as a column each."""
        # Pascal VOC's pose is a word, which makes it an extra.
        if (cells := self.peek(key)) and len(listed(cells[0])) > 1:
            return split_lists(key, self.take(key), len(parts), self.numbers)
        return {part: self.take(part) for part in parts} if self.names.keys() >= {*parts} else {}


class SplitMatrix(dict[str, Cells]):
    """The columns of lists of plain numbers, which need not be joined again."""

    def __init__(self, key: str, matrix: Array) -> None:
        super().__init__({f"{key}[{i}]": ArrayColumn(each) for i, each in enumerate(matrix.T)})
        self.matrix = matrix


def split_lists(key: str, cells: Cells, width: int, numbers: NumberReader) -> dict[str, Cells]:
    """A column of lists as a column for each element."""
    matrix = cells.matrix() if isinstance(cells, Column) else None
    if matrix is not None and matrix.shape[1:] == (width,):
        return SplitMatrix(key, matrix)
    lists = list(map(listed, cells))
    for row, values in enumerate(lists):
        if len(values) != width:
            problem = f"must be a list of {width} numbers, got {shown(cells[row])}"
            raise numbers.input_error(
                row, f"{key} {'is missing' if cells[row] == '' else problem}."
            )
    return {f"{key}[{i}]": [values[i] for values in lists] for i in range(width)}


def listed(cell: Any) -> list[Any]:
    """A JSON list of numbers or of points, or one in a cell of text: "[1, 2, 3, 4]", "1 2 3 4"."""
    if isinstance(cell, list):
        points = all(isinstance(item, list) and len(item) == 2 for item in cell)
        return [value for point in cell for value in point] if points else cell
    if not isinstance(cell, str):
        return [cell]
    cell = re.sub(r"[][()]", "", cell).strip()
    return re.split(r"[,;]?\s+|;" if " " in cell else "[,;]", cell) if cell else []
