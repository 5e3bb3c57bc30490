"""JSON Lines: one object for each detection."""

import re
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from detpost.base.errors import InputError
from detpost.base.text import without_marks
from detpost.detections import Detections
from detpost.formats.text import rows
from detpost.formats.text.columns import Columns
from detpost.formats.text.extras import extra_fields
from detpost.formats.text.json_records import object_texts, parse_objects
from detpost.formats.text.json_table import read_objects
from detpost.formats.text.rows import Numbers, Texts, Values, encode_json
from detpost.formats.text.shapes import own_shape_fields, reserved


def recognise(data: bytes) -> bool:
    """Whether this JSON is a run of detections, rather than a list or a data set of them."""
    return not re.match(rb"\s*\[", data) and not re.search(rb'"annotations"\s*:\s*\[', data)


def parse(data: bytes, name: str, angle: str | None, columns: Columns | None = None) -> Detections:
    if re.match(rb"\s*\[\s*[]{]", data):
        raise InputError("it is one JSON list, not JSON Lines. Read it in the format coco.")
    return parse_objects(read_objects(without_marks(data), "lines"), "jsonl", name, angle, columns)


def write(parts: Iterable[Detections], file: BinaryIO) -> None:
    for text in object_texts(parts, lambda part: rows.json_lines(fields_of(part)), "\n"):
        file.write(text + b"\n")


def fields_of(detections: Detections) -> dict[str, Values]:
    def everywhere(value: object) -> Texts:
        return Texts.constant(encode_json(value), len(detections))

    fields = {
        "image_id": rows.image_ids(detections, encode_json),
        "label": rows.json_values(detections.labels),
    }
    if detections.class_names is not None:
        fields["class_name"] = rows.class_names(detections).map(encode_json)
    if not detections.numbered:
        fields["numbered"] = everywhere(False)
    fields["score"] = Numbers(detections.scores.astype(np.float32, copy=False))
    if detections.boxes is not None:
        fields["box"] = rows.exact(detections.boxes)
        if detections.box_format != "xyxy":
            fields["box_format"] = everywhere(detections.box_format)
    if detections.poses is not None:
        fields["pose"] = Numbers(detections.poses.astype(np.float32))
        fields["has_rotation"] = everywhere(bool(detections.has_rotation))
    fields["source_index"] = rows.json_values(detections.source_index)
    if detections.space != "unknown":
        fields["space"] = everywhere(detections.space)
    if detections.image_shape is not None:
        fields["image_shape"] = rows.exact(detections.image_shape[detections.image_index])
    more, detections = own_shape_fields(detections)
    fields |= more
    for name, array, is_json in extra_fields(detections, reserved(more)):
        fields[name] = rows.json_values(array, is_json)
    return fields
