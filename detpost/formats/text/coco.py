"""COCO results: a JSON list of objects with image_id, category_id, bbox (x, y, w, h) and score."""

import re
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from detpost.base.errors import InputError
from detpost.detections import Detections
from detpost.detections.geometry import from_corners, need_boxes
from detpost.formats.image_ids import Images, match_images
from detpost.formats.images import coco_images
from detpost.formats.text import rows
from detpost.formats.text.extras import extra_fields
from detpost.formats.text.field_names import COCO_FIELDS
from detpost.formats.text.json_records import object_texts, parse_objects
from detpost.formats.text.json_table import Objects, parse_document, read_objects


def parse(data: bytes, name: str, angle: str | None) -> Detections:
    """Also takes a whole data set, whose annotations are then the detections."""
    is_list = re.match(rb"\s*\[", data)
    document = {"annotations": read_objects(data, "list")} if is_list else parse_document(data)
    objects = document.get("annotations") if isinstance(document, dict) else None
    if not isinstance(objects, Objects):
        raise InputError("COCO results are a JSON list of detections, and this is not a list.")
    detections = parse_objects(objects, "coco", name, angle)
    detections = detections if len(detections) else detections.replace(space="image")
    return _with_images(detections, coco_images(document)) if document.get("images") else detections


def _with_images(detections: Detections, images: Images) -> Detections:
    rows = match_images(detections.image_ids, images, 'its "images"')
    index = rows[detections.image_index]
    return detections.replace(
        image_index=index, image_ids=images.ids, image_shape=images.sizes, image_extras={}
    ).ranked()


def check(detections: Detections) -> None:
    need_boxes(detections, "COCO")
    if detections.box_format != "xyxy":
        raise InputError(
            f"COCO holds upright boxes, but these are {detections.box_format}. "
            "Write dota, yolo, csv, jsonl or npz."
        )


def write(parts: Iterable[Detections], file: BinaryIO) -> None:
    separator = b"[\n"
    for text in object_texts(parts, _fields, ",\n"):
        file.write(separator + text)
        separator = b",\n"
    file.write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def _fields(detections: Detections) -> dict[str, rows.Values]:
    fields = {
        "image_id": rows.image_ids(detections, rows.encode_json),
        "category_id": rows.json_values(detections.labels),
        "bbox": rows.exact(from_corners(detections.boxes, "xywh")),
        "score": rows.Numbers(detections.scores.astype(np.float32, copy=False)),
    }
    reserved = (*COCO_FIELDS, "box", "box_format")
    for name, array, is_json in extra_fields(detections, reserved, of_images=False):
        flat = name == "keypoints" and array.ndim > 2  # COCO has them as x, y, v, x, y, v...
        fields[name] = rows.json_values(array.reshape(len(array), -1) if flat else array, is_json)
    return fields
