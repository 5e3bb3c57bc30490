"""Columns as rows of JSON or CSV text."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from detpost.backend.text import Field, write_rows
from detpost.base.arrays import Array
from detpost.base.text import encode_text
from detpost.detections import Detections, Ragged

encode_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


class Texts(NamedTuple):
    """Values that are already text, such as the few names that many rows share."""

    texts: Sequence[str]
    """"" is a gap."""
    index: Array  # type: ignore[assignment]
    """(N,) which of them each row has."""

    @staticmethod
    def of(texts: Sequence[str]) -> "Texts":
        return Texts(texts, np.arange(len(texts)))

    @staticmethod
    def constant(text: str, count: int) -> "Texts":
        return Texts([text], np.zeros(count, np.int64))

    def map(self, change: Callable[[str], str]) -> "Texts":
        return Texts([text and change(text) for text in self.texts], self.index)


class Numbers(NamedTuple):
    values: Array
    """(N, ...) int64, float64, or float32 to get the fewest digits that read back as that."""
    optional: bool = False
    """Whether a NaN that stands alone is a gap."""


Values = Numbers | Texts


def exact(array: Array) -> Numbers:
    """Floats of any type, with the digits that they have as float64."""
    return Numbers(array.astype(np.float64, copy=False))


def json_values(array: Array, is_json: bool = False) -> Values:
    """An extra of any type. A NaN or empty text that stands alone is a gap."""
    kind = array.dtype.kind
    if array.size and (kind in "if" or (kind == "u" and array.max() < 2**63)):
        return Numbers(array.astype(np.float64 if kind == "f" else np.int64, copy=False), True)
    values = array.tolist()
    return Texts.of(values if is_json else ["" if v == "" else encode_json(v) for v in values])


def image_ids(detections: Detections, encode: Callable[[str], str]) -> Values:
    if detections.image_ids.dtype.kind == "i":
        return Numbers(detections.image_ids.astype(np.int64)[detections.image_index])
    used, index = np.unique(detections.image_index, return_inverse=True)
    ids = detections.image_ids[used].tolist()
    return Texts([encode(each) if isinstance(each, str) else str(each) for each in ids], index)


def class_names(detections: Detections) -> Texts:
    used, index = np.unique(detections.labels, return_inverse=True)
    names = detections.class_names
    return Texts([str(names[n]) if 0 <= n < len(names) else "" for n in used.tolist()], index)


def json_lines(columns: Mapping[str, Values]) -> bytes:
    """An object on each line. The first column has no gaps."""
    fields: list[Field] = []
    for name, values in columns.items():
        key = f"{', ' if fields else '{'}{encode_json(name)}: "
        fields += _fields(key, values, "", optional=True, is_json=True)
    return write_rows(fields, b"}\n")


def table_rows(columns: Sequence[Values], separator: str) -> bytes:
    """`Texts` are cells, with their quotes if they need any. Lists of numbers are JSON."""
    fields: list[Field] = []
    for values in columns:
        prefix, quote = separator if fields else "", ""
        is_list = isinstance(values, Numbers) and values.values.ndim > 1
        if isinstance(values, Numbers) and values.optional and not is_list:
            fields += _fields(prefix, Texts.constant("", len(values.values)), "", False, False)
            fields += _fields("", values, "", optional=True, is_json=True)
            continue
        if (
            isinstance(values, Numbers)
            and separator == ","
            and math.prod(values.values.shape[1:]) > 1
        ):
            quote = '"'
        fields += _fields(prefix + quote, values, quote, optional=False, is_json=is_list)
    return write_rows(fields, b"\n")


def joined(lists: Ragged, separator: str) -> list[str]:
    """The numbers of each row, with the separator between them."""
    is_last, filled = np.zeros(len(lists.data), np.int64), lists.lengths > 0
    is_last[lists.offsets[1:][filled] - 1] = 1
    fields = [Field(b"", lists.data), Field(b"", is_last, [separator.encode(), b"\n"])]
    texts = iter(write_rows(fields, b"").decode().split("\n"))
    return [next(texts) if has_any else "" for has_any in filled.tolist()]


def _fields(prefix: str, values: Values, suffix: str, optional: bool, is_json: bool) -> list[Field]:
    if isinstance(values, Texts):
        texts = list(map(encode_text, values.texts))
        return [Field(encode_text(prefix), values.index, texts, optional)]
    array = values.values
    if array.ndim == 1:
        return [Field(encode_text(prefix), array, None, optional and values.optional, is_json)]
    zeros: Any = np.zeros(array.shape[1:], int).tolist()
    first, *between, last = str(zeros).split("0")
    columns = array.reshape(len(array), -1).T
    prefixes = map(encode_text, (prefix + first, *between))
    fields = [Field(text, column) for text, column in zip(prefixes, columns, strict=True)]
    return fields + _fields(last + suffix, Texts.constant("", len(array)), "", False, is_json)
