"""COCO results: a JSON list of objects with image_id, category_id, bbox (x, y, w, h) and score."""

import json
import re
from collections.abc import Iterable
from typing import Any, BinaryIO

from detpost.base.errors import InputError
from detpost.base.text import encode_text, parse_json, parsing_json
from detpost.detections import Detections
from detpost.detections.geometry import from_corners, need_boxes
from detpost.formats.image_ids import Images, match_images
from detpost.formats.images import coco_images
from detpost.formats.text.extras import extra_fields
from detpost.formats.text.field_names import COCO_FIELDS
from detpost.formats.text.json_records import (
    json_ids,
    json_numbers,
    json_values,
    object_texts,
    parse_objects,
)
from detpost.formats.text.numbers import float32_texts

_OPENING = re.compile(r"\s*\[\s*")
_BETWEEN = re.compile(r"\s*,\s*")


def parse(text: str, name: str, angle: str | None) -> Detections:
    """Also takes a whole data set, whose annotations are then the detections."""
    opening = _OPENING.match(text)
    data = {} if opening else parse_json(text)
    objects, texts = _elements(text, opening.end()) if opening else _annotations(data)
    found = parse_objects(objects, texts, lambda row: f"record {row + 1}", "coco", name, angle)
    found = found if objects else found.replace(space="image")
    return _with_images(found, coco_images(data)) if data.get("images") else found


def _with_images(detections: Detections, images: Images) -> Detections:
    rows = match_images(detections.image_ids, images, 'its "images"')
    index = rows[detections.image_index]
    return detections.replace(
        image_index=index, image_ids=images.ids, image_shape=images.sizes, image_extras={}
    ).ranked()


def _elements(text: str, at: int) -> tuple[list[Any], list[str]]:
    """The values of the list whose first element begins at `at`, and the text of each."""
    decoder = json.JSONDecoder()
    objects, texts = [], []
    with parsing_json(text):
        more = not text.startswith("]", at)
        while more:
            value, end = decoder.raw_decode(text, at)
            objects.append(value)
            texts.append(text[at:end])
            comma = _BETWEEN.match(text, end)
            at, more = comma.end() if comma else end, comma is not None
        if text[at:].strip() != "]":
            raise json.JSONDecodeError("Expecting ',' or a final ']'", text, at)
    return objects, texts


def _annotations(data: Any) -> tuple[list[Any], list[str]]:
    objects = data.get("annotations") if isinstance(data, dict) else None
    if not isinstance(objects, list):
        raise InputError("COCO results are a JSON list of detections, and this is not a list.")
    return objects, [json.dumps(value, ensure_ascii=False) for value in objects]


def check(detections: Detections) -> None:
    need_boxes(detections, "COCO")
    if detections.box_format != "xyxy":
        raise InputError(
            f"COCO holds upright boxes, but these are {detections.box_format}. "
            "Write dota, yolo, csv, jsonl or npz."
        )


def write(parts: Iterable[Detections], file: BinaryIO) -> None:
    separator = "[\n"
    for texts in object_texts(parts, _fields):
        file.write(encode_text(separator + ",\n".join(texts)))
        separator = ",\n"
    file.write(b"[]\n" if separator == "[\n" else b"\n]\n")


def _fields(detections: Detections) -> dict[str, list[str]]:
    fields = {
        "image_id": json_ids(detections),
        "category_id": json_values(detections.labels),
        "bbox": json_values(from_corners(detections.boxes, "xywh")),
        "score": [json_numbers(text) for text in float32_texts(detections.scores).tolist()],
    }
    reserved = (*COCO_FIELDS, "box", "box_format")
    for name, array, is_json in extra_fields(detections, reserved, of_images=False):
        flat = name == "keypoints" and array.ndim > 2  # COCO has them as x, y, v, x, y, v...
        fields[name] = json_values(array.reshape(len(array), -1) if flat else array, is_json)
    return fields
