"""JSON objects as detections and back: what COCO results and JSON Lines share."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections import Detections
from detpost.detections.concatenation import empty_result
from detpost.formats.text import records
from detpost.formats.text.field_names import COCO_FIELDS, field_key
from detpost.formats.text.fields import Fields
from detpost.formats.text.numbers import NumberReader, shown

_USUAL_FIELDS = {"image_id", "label", "score"}
_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


def parse_objects(
    objects: list[Any],
    texts: list[str],
    where: Callable[[int], str],
    format: str,
    file_name: str,
    angle: str | None,
) -> Detections:
    if not objects:
        return empty_result()
    for row, value in enumerate(objects):
        if not isinstance(value, dict):
            raise InputError(f"{where(row)}: a detection must be an object, got {shown(value)}.")
    names = dict.fromkeys(name for value in objects for name in value) or {"": None}
    limits.ARRAY_COUNT.check(len(names), "its records have {} different fields")
    limits.check_inflation(8 * len(names) * len(objects), sum(map(len, texts)))
    columns = {name: [value.get(name, "") for value in objects] for name in names}
    _merge_spellings(columns)
    fields = Fields(columns, NumberReader(where), is_json=True, angle=angle)
    is_coco = format == "coco" and fields.names.keys() >= {"bbox", "category_id"}
    is_coco &= not fields.names.keys() & {"box", "box_format"}
    detections = fields.detections(file_name, coco=is_coco)
    if format == "coco" and not is_coco and not fields.angle:
        return (
            detections.ranked()
        )  # No output can use their text. Rotated ones are kept for their unit.
    layout = set(fields.layout)
    usual = layout == {*COCO_FIELDS} if is_coco else layout - {"box", "pose"} == _USUAL_FIELDS
    names_used = "" if usual else str(sorted(layout))
    source = records.Source(format, names_used, fields.nameless, angle=fields.angle)
    return records.attach(detections, source, texts)


def _merge_spellings(columns: dict[str, list[Any]]) -> None:
    """Score and score are one field, unless some record has both."""
    first: dict[str, str] = {}
    for name in list(columns):
        other = first.setdefault(field_key(name), name)
        pairs = list(zip(columns[other], columns[name], strict=True)) if other != name else []
        if pairs and all("" in pair for pair in pairs):
            columns[other] = [b if a == "" else a for a, b in pairs]
            del columns[name]


def object_texts(
    parts: Iterable[Detections],
    fields: Callable[[Detections], Mapping[str, list[str]]],
) -> Iterator[list[str]]:
    """Runs of JSON objects. `fields` gives the JSON text of each field for each row, or ""."""
    for part in filter(len, records.in_runs(parts)):
        originals = records.original_texts(part)
        changed = [row for row, text in enumerate(originals) if not text]
        fresh = _objects(fields(part.take(np.array(changed)))) if changed else iter(())
        yield [text or next(fresh) for text in originals]


def _objects(fields: Mapping[str, list[str]]) -> Iterator[str]:
    members: list[list[str]] = []
    for name, values in fields.items():
        key = f", {_encode(name)}: " if members else f"{{{_encode(name)}: "
        members.append([value and key + value for value in values])
    return ("".join(row) + "}" for row in zip(*members, strict=True))


def json_values(array: Array, is_json: bool = False) -> list[str]:
    """The JSON text of each row. A NaN or empty text that stands alone is a gap, and gives ""."""
    values = array.tolist()
    if is_json:
        return list(values)
    if array.dtype.kind not in "iuf":
        return ["" if value == "" else _encode(value) for value in values]
    if array.dtype.itemsize > 8:
        return json_values(array.astype(np.float64))
    texts = list(map(str, values))
    if np.isfinite(array).all():
        return texts
    return ["" if text == "nan" else json_numbers(text) for text in texts]


def json_numbers(text: str) -> str:
    """JSON has no NaN or infinity, but its readers round 1e999 to the latter."""
    return text.replace("nan", "null").replace("inf", "1e999")


def json_ids(detections: Detections) -> list[str]:
    ids = [_encode(image_id) for image_id in detections.image_ids.tolist()]
    return [ids[index] for index in detections.image_index.tolist()]
