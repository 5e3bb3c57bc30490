"""Fields that detpost does not know, as arrays; and arrays as fields again."""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from detpost.backend.text import INTEGERS, MISSING
from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError
from detpost.base.text import parse_json
from detpost.detections import Detections, Ragged
from detpost.detections.columns import NEVER_RAGGED
from detpost.detections.fields import JSON_SUFFIX, RECORD
from detpost.formats.text.cells import Cells, Column, distinct
from detpost.formats.text.field_names import field_key
from detpost.formats.text.numbers import NumberReader
from detpost.formats.text.rows import encode_json

_MAX_IMAGE_VALUES = 16  # A text format repeats an image's extras on each of its rows.
_CODE = re.compile(r"\+|-?0\d|-?\d{16,}$")  # 007, +44 and long digit strings are not quantities.


def is_set(flag: object) -> bool:
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def extra_arrays(
    columns: Mapping[str, Cells], numbers: NumberReader, is_json: bool
) -> dict[str, Array]:
    """Gaps become NaN or "". Values that fit no array are kept as JSON text, in NAME.json."""
    arrays = {}
    for name, cells in columns.items():
        array = _plain_array(cells, numbers) if isinstance(cells, Column) else None
        if array is None:
            values, _, index = distinct(cells)
            typed = values if is_json else _typed_cells(values, numbers)
            array = _regular_array(typed)
            if array is None:
                name += JSON_SUFFIX
                array = _texts([v if v == "" else encode_json(v) for v in typed])
            array = array[index]
        if name.removeprefix("row.") != RECORD:
            arrays[name] = array
    return arrays


def extra_fields(
    detections: Detections, reserved: Collection[str], *, of_images: bool = True
) -> Iterator[tuple[str, Array, bool]]:
    """Each extra's field name, its value for every row, and whether that is JSON text already."""
    extras = {
        f"row.{name}": array for name, array in detections.row_extras.items() if name != RECORD
    }
    for name, array in detections.image_extras.items() if of_images else ():
        if math.prod(array.shape[1:]) <= _MAX_IMAGE_VALUES:
            extras[f"image.{name}"] = array[detections.image_index]
    for name, array in sorted(extras.items()):
        if is_list := isinstance(array, Ragged) and not array.is_text:
            array = Ragged.from_texts(json.dumps(row.tolist()) for row in array)
        elif array.dtype.kind == "S":
            array = np.char.decode(array, "utf-8", "replace")
        elif array.dtype == np.longdouble:
            array = astype(array, "float64")
        elif array.dtype.kind not in "biufUO":
            array = array.astype(str)
        plain = name.removesuffix(JSON_SUFFIX)
        is_json = is_list or (plain not in extras and array.ndim == 1 and _is_json(array.tolist()))
        name = plain if is_json else name
        bare = name.removeprefix("row.")
        mistakable = field_key(bare) in (*reserved, "") or bare.startswith(("row.", "image."))
        yield name if mistakable else bare, array, is_json


def _is_json(texts: list[Any]) -> bool:
    """Such text is written as it is, so it must not be taken on trust from a file."""
    try:
        for text in texts:
            if text != "":
                json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return False
    return not any("\n" in text or "\r" in text for text in texts)


def _plain_array(cells: Column, numbers: NumberReader) -> Array:
    """None unless the cells are all numbers, or all lists of as many."""
    if (array := cells.integers()) is not None:
        return array
    if (array := cells.matrix()) is not None:
        return array.astype(np.int64) if array.size and cells.kinds == {INTEGERS} else array
    return cells.floats(gaps=True) if cells.kinds != {MISSING} and numbers.mark == "." else None


def _typed_cells(cells: Cells, numbers: NumberReader) -> Cells:
    """The values that a column of text stands for."""
    present = {cell for cell in cells if cell}
    typed: dict[str, Any] = {}
    if all(cell.lower() in ("true", "false") for cell in present):
        typed = {cell: cell.lower() == "true" for cell in present}
    elif any(cell[0] in "[{" for cell in present):
        with suppress(InputError):
            typed = {cell: parse_json(cell) for cell in present}
    elif not any(_CODE.match(cell) or cell[-1] == "%" for cell in present):
        for cell in present:
            typed[cell] = int(cell) if re.fullmatch(r"-?\d+", cell) else numbers.parse(cell)
            if typed[cell] is None:
                return cells
    return [typed.get(cell, cell) for cell in cells]


def _regular_array(values: Cells) -> Array:
    types = {type(value) for value in values if value != ""}
    if types <= {str}:
        return _texts(list(values))
    if types <= {int, float} and (float in types or "" in values):
        if any(type(value) is int and abs(value) > 2**53 for value in values):
            return None
        return np.array([np.nan if value == "" else value for value in values], np.float64)
    if len(types) == 1 and types <= {int, bool, list} and "" not in values:
        with suppress(ValueError, OverflowError):
            # As objects first: a stray string in a list must not turn every number into text.
            leaves = np.array(values, object)
            leaf_types = set(map(type, leaves.ravel())) if leaves.ndim <= 8 else {object}
            if leaf_types == {bool}:
                return leaves.astype(bool)
            if leaf_types <= {int, float}:
                return leaves.astype(np.int64 if leaf_types == {int} else np.float64)
    return None


def _texts(texts: list[str]) -> Array:
    """Long text stays in Python strings, since NumPy pads each to the longest."""
    return np.array(texts, object if max(map(len, texts)) > NEVER_RAGGED else str)
