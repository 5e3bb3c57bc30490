"""JSON objects as columns.

The extension parses. If it gives up, or a value that it left as text turns out broken, the json
module reads the file again, to find the line and the cause.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import numpy as np

from detpost.backend import text as native
from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.files import FilePath
from detpost.base.text import as_utf8, parse_json, parsing_json, read_bytes
from detpost.formats.text.cells import Cells, Column, gaps
from detpost.formats.text.field_names import field_key
from detpost.formats.text.numbers import shown

_BYTES_OF_A_CELL = 8


class Objects(NamedTuple):
    """A list of JSON objects."""

    columns: dict[str, Cells]
    data: bytes
    spans: Array
    """(N, 2) where each object stands in `data`."""
    where: Callable[[int], str]


def read_objects(data: bytes, layout: native.Layout) -> Objects:
    """A list of objects, or lines of them."""
    return _objects(data, layout, _read(data, layout))


def read_document(path: FilePath) -> Any:
    """See `parse_document`."""
    return parse_document(as_utf8(read_bytes(path)))


def parse_document(data: bytes, key: native.Layout = "annotations") -> Any:
    """As `json.loads`, but the list of objects under this key comes as `Objects`."""
    if not re.match(rb"\s*\{", data):
        return parse_json(data.decode())
    table = _read(data, key)
    keys, values = table.members[::2], table.members[1::2]
    is_list = values[:, 0] == values[:, 1]
    decoded = iter(_decode(data, key, native.excerpts(data, values[~is_list])))
    names = _decode(data, key, native.excerpts(data, keys))
    return {
        name: _objects(data, key, table) if annotations else next(decoded)
        for name, annotations in zip(names, is_list.tolist(), strict=True)
    }


def inner_objects(objects: Objects, key: str) -> dict[str, Cells]:
    """The columns of the objects that are the values of a field. A gap or null has no fields."""
    values = objects.columns.get(key, [])
    if isinstance(values, Column) and values.kinds == {native.TEXT}:
        texts = ["{}" if text == "null" else text for text in values.texts(np.arange(len(values)))]
        with suppress(InputError):
            return read_objects(f"[{','.join(texts)}]".encode(), "list").columns
    for row, value in enumerate(values):
        if not isinstance(value or {}, dict):
            raise InputError(f"{objects.where(row)}: {key} must be an object, got {shown(value)}.")
    return read_objects(json.dumps([value or {} for value in values]).encode(), "list").columns


def _read(data: bytes, layout: native.Layout) -> native.RawTable:
    most_bytes = limits.most_inflated(len(data))
    table = native.read_json(data, layout, limits.ARRAY_COUNT.value, most_bytes // _BYTES_OF_A_CELL)
    limits.ARRAY_COUNT.check(len(table.names), "its records have at least {} different fields")
    limits.check_inflation(_BYTES_OF_A_CELL * len(table.names) * len(table.records), len(data))
    if table.problem:
        place = len(table.records) and _place(data, layout, table.records, len(table.records) - 1)
        _explain(data, layout, f"{place or 'its JSON cannot be read'}: {table.problem}.")
    return table


def _objects(data: bytes, layout: native.Layout, table: native.RawTable) -> Objects:
    def decode(texts: list[str]) -> list[Any]:
        return _decode(data, layout, texts)

    names = decode([f'"{name.decode()}"' for name in table.names])
    columns: dict[str, Cells] = {}
    first: dict[str, str] = {}
    for name, raw in zip(names, table.columns, strict=True):
        column = Column(data, raw, decode, is_json=True)
        other = first.setdefault(field_key(name), name)
        # Score and score are one field, unless some record has both.
        if other in columns and (gaps(columns[other]) | gaps(column)).all():
            pairs = zip(columns[other], column, strict=True)
            columns[other] = [b if a == "" else a for a, b in pairs]
        else:
            columns[name] = column
    return Objects(
        columns, data, table.records, lambda row: _place(data, layout, table.records, row)
    )


def _place(data: bytes, layout: native.Layout, spans: Array, row: int) -> str:
    if layout != "lines":
        return f"record {row + 1}"
    return f"line {np.count_nonzero(np.frombuffer(data, np.uint8, spans[row, 0]) == 10) + 1}"


def _decode(data: bytes, layout: native.Layout, texts: list[str]) -> list[Any]:
    try:
        values: list[Any] = json.loads(f"[{','.join(texts)}]")
    except (ValueError, RecursionError):
        values = []
    if len(values) != len(texts):
        _explain(data, layout, "it is not valid JSON.")
    return values


def _explain(data: bytes, layout: native.Layout, otherwise: str) -> NoReturn:
    text = data.decode()
    if layout == "lines":
        decoder, end = json.JSONDecoder(), len(text.rstrip())
        at = len(text) - len(text.lstrip())
        with parsing_json(text):
            while at < end:
                value, after = decoder.raw_decode(text, at)
                if not isinstance(value, dict):
                    _no_object(f"line {text.count(chr(10), 0, at) + 1}", value)
                at = json.decoder.WHITESPACE.match(text, after).end()  # type: ignore[attr-defined]
    else:
        values = parse_json(text)
        values = values.get(layout) if isinstance(values, dict) else values
        for row, value in enumerate(values if isinstance(values, list) else ()):
            if not isinstance(value, dict):
                _no_object(f"record {row + 1}", value)
    raise InputError(otherwise)


def _no_object(place: str, value: Any) -> NoReturn:
    raise InputError(f"{place}: a detection must be an object, got {shown(value)}.")
