"""How a file gets its image ids: from its name, or from a column."""

import os
import re
from typing import Any

import numpy as np

from detpost.base.arrays import Array
from detpost.base.files import FilePath
from detpost.base.text import plain_name
from detpost.detections import Detections
from detpost.detections.columns import text_array
from detpost.detections.images import Preference, ids_from_stem, name_of_file
from detpost.formats.text import records
from detpost.formats.text.cells import Cells, Column
from detpost.formats.text.cells import distinct as distinct_cells
from detpost.formats.text.numbers import NumberReader, shown

__all__ = ["group_ids", "ids_from_stem", "name_images", "preference", "stem_of"]

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0)?")


def name_images(path: FilePath, count: int) -> Array:
    """The ids of an input that has none: its stem, or STEM/I if it holds several images."""
    return ids_from_stem(stem_of(path), count)


def stem_of(path: FilePath) -> str:
    """The name of a folder, or the `name_of_file` of a file."""
    if path == "-":
        return "stdin"
    whole = os.path.abspath(path).replace(os.sep, "/")
    return whole.rpartition("/")[2] if os.path.isdir(path) else name_of_file(plain_name(whole))


def preference(detections: Detections) -> Preference:
    """For `ImageMatcher`: the image_id of a COCO record is an id before it is a file's stem."""
    is_text = detections.image_ids.dtype.kind == "U"
    return "id" if is_text and records.origin(detections.take(slice(1))) == "coco" else None


def group_ids(cells: Cells, numbers: NumberReader, quoted: bool) -> tuple[Array, Array]:
    """The distinct ids of a column in their order of appearance, and each row's index into them.

    They are integers if all are. With `quoted`, 7 as text counts as an integer; 007 never does.
    """
    values, first_rows, index = distinct_cells(cells)
    if isinstance(cells, Column) and (integers := cells.integers()) is not None:
        return integers[first_rows], index
    for row, cell in zip(first_rows.tolist(), values, strict=True):
        if type(cell) not in (int, float, str) or (
            type(cell) is str and (not cell or "\0" in cell)
        ):
            problem = "is missing" if cell == "" else f"must be a number or text, got {shown(cell)}"
            raise numbers.input_error(row, f"the image id {problem}.")
    distinct = dict.fromkeys(values)
    matches = {cell: _INTEGER.fullmatch(str(cell)) for cell in distinct}
    whole = all(match and abs(int(match[1])) < 2**63 for match in matches.values()) and (
        quoted or str not in set(map(type, distinct))
    )
    rows: dict[Any, int] = {}
    for cell, match in matches.items():
        image_id = int(match[1]) if whole and match else str(cell)
        distinct[cell] = rows.setdefault(image_id, len(rows))
    ids = np.array(list(rows), np.int64) if whole else text_array(list(rows))
    return ids, np.array([distinct[cell] for cell in values], np.int64)[index]
