"""JSON Lines: one object for each detection."""

import json
import re
from collections.abc import Iterable
from typing import BinaryIO

from detpost.base.errors import InputError
from detpost.base.text import encode_text, parsing_json
from detpost.detections import Detections
from detpost.formats.text.extras import extra_fields
from detpost.formats.text.field_names import RESERVED
from detpost.formats.text.json_records import (
    json_ids,
    json_numbers,
    json_values,
    object_texts,
    parse_objects,
)
from detpost.formats.text.numbers import float32_texts

_BETWEEN = re.compile(r"[\s\ufeff]*")  # Files joined with cat keep their byte order marks.


def recognise(text: str) -> bool:
    """Whether this JSON is a run of detections, rather than a list or a data set of them."""
    return not re.match(r"\s*\[", text) and not re.search(r'"annotations"\s*:\s*\[', text)


def parse(text: str, name: str, angle: str | None) -> Detections:
    decoder = json.JSONDecoder()
    objects, texts, starts, end = [], [], [], 0
    with parsing_json(text):
        while (start := _BETWEEN.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, start)
            objects.append(value)
            starts.append(start)
            line = text[start:end]  # Or several, as jq prints them.
            texts.append(re.sub(r"\n\s*", " ", line) if "\n" in line else line)

    def where(row: int) -> str:
        return f"line {text.count(chr(10), 0, starts[row]) + 1}"

    if len(objects) == 1 and isinstance(objects[0], list):
        raise InputError("it is one JSON list, not JSON Lines. Read it in the format coco.")
    return parse_objects(objects, texts, where, "jsonl", name, angle)


def write(parts: Iterable[Detections], file: BinaryIO) -> None:
    for texts in object_texts(parts, _fields):
        file.write(encode_text("\n".join(texts) + "\n"))


def _fields(detections: Detections) -> dict[str, list[str]]:
    def everywhere(value: object) -> list[str]:
        return [json.dumps(value)] * len(detections)

    fields = {"image_id": json_ids(detections), "label": json_values(detections.labels)}
    if detections.class_names is not None:
        names = detections.label_names()
        texts = {name: name and json.dumps(name, ensure_ascii=False) for name in set(names)}
        fields["class_name"] = [texts[name] for name in names]
    fields["score"] = [json_numbers(text) for text in float32_texts(detections.scores).tolist()]
    if detections.boxes is not None:
        fields["box"] = json_values(detections.boxes)
        if detections.box_format != "xyxy":
            fields["box_format"] = everywhere(detections.box_format)
    if detections.poses is not None:
        poses = float32_texts(detections.poses).tolist()
        fields["pose"] = [json_numbers(f"[{', '.join(pose)}]") for pose in poses]
        fields["has_rotation"] = everywhere(bool(detections.has_rotation))
    fields["source_index"] = json_values(detections.source_index)
    if detections.space != "unknown":
        fields["space"] = everywhere(detections.space)
    if detections.image_shape is not None:
        fields["image_shape"] = json_values(
            detections.image_shape[detections.image_index].astype(float)
        )
    for name, array, is_json in extra_fields(detections, RESERVED):
        fields[name] = json_values(array, is_json)
    return fields
