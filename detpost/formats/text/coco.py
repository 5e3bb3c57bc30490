"""COCO results: a JSON list of objects with image_id, category_id, bbox (x, y, w, h) and score."""

import re
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections import Detections
from detpost.detections.classes import name_table
from detpost.detections.columns import text_array
from detpost.detections.geometry import from_corners, need_boxes
from detpost.detections.images import FILE_NAME, ImageMatcher, Images, on_images
from detpost.formats.images import coco_categories, coco_images
from detpost.formats.text import rows
from detpost.formats.text.columns import Columns
from detpost.formats.text.extras import extra_fields
from detpost.formats.text.field_names import COCO_FIELDS
from detpost.formats.text.json_records import object_texts, parse_objects
from detpost.formats.text.json_table import Objects, parse_document, read_objects
from detpost.formats.text.shapes import shape_fields


def parse(data: bytes, name: str, angle: str | None, columns: Columns | None = None) -> Detections:
    """Also takes a whole data set, whose annotations are then the detections."""
    is_list = re.match(rb"\s*\[", data)
    document = {"annotations": read_objects(data, "list")} if is_list else parse_document(data)
    objects = document.get("annotations") if isinstance(document, dict) else None
    if not isinstance(objects, Objects):
        raise InputError("COCO results are a JSON list of detections, and this is not a list.")
    images = data_set_images(document) if document.get("images") else None

    def sizes(ids: Array) -> Array:
        return None if images is None or images.sizes is None else images.sizes[_rows(ids, images)]

    detections = parse_objects(objects, "coco", name, angle, columns, sizes if images else None)
    detections = detections if len(detections) else detections.replace(space="image")
    detections = _with_images(detections, images) if images else detections
    return _with_categories(detections, document) if document.get("categories") else detections


def data_set_images(document: dict[str, Any]) -> Images:
    """Without sizes if any is unusable: exporters leave them out or write 0."""
    try:
        return coco_images(document)
    except InputError:
        entries = document["images"]
        if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
            raise
        keys = ("id", "file_name", "scene_id")
        return coco_images([{key: each[key] for key in keys if key in each} for each in entries])


def _rows(ids: Array, images: Images) -> Array:
    rows = ImageMatcher(Images(images.ids)).find(ids)
    return ImageMatcher(images).match(ids, 'its "images"') if (rows < 0).any() else rows


def _with_images(detections: Detections, images: Images) -> Detections:
    rows, sizes = _rows(detections.image_ids, images), images.sizes
    if sizes is None and detections.masks is not None:
        sizes = np.zeros((len(images.ids), 2), np.int64)
        sizes[rows] = detections.image_shape
    detections = on_images(detections.replace(image_extras={}), images.ids, rows)
    extras = {FILE_NAME: text_array(list(images.file_names))} if images.file_names else {}
    return detections.replace(image_shape=sizes, image_extras=extras)


def _with_categories(detections: Detections, document: dict[str, Any]) -> Detections:
    try:
        names = name_table(coco_categories(document).items())
    except InputError:  # The numbers are enough.
        names = None
    is_own = detections.numbered and names is not None
    return detections.replace(class_names=names) if is_own else detections


def check(detections: Detections) -> None:
    need_boxes(detections, "COCO")
    if detections.box_format != "xyxy":
        raise InputError(
            f"COCO holds upright boxes, but these are {detections.box_format}. "
            "Write dota, yolo, csv, jsonl or npz."
        )


def write(parts: Iterable[Detections], file: BinaryIO) -> None:
    separator = b"[\n"
    for text in object_texts(parts, _lines, ",\n"):
        file.write(separator + text)
        separator = b",\n"
    file.write(b"[]\n" if separator == b"[\n" else b"\n]\n")


def _without_scenes(detections: Detections) -> Detections:
    """BOP's records have the scene in a field of their own, and the frame as image_id."""
    scenes = detections.row_extras.get("scene_id")
    if scenes is None or scenes.ndim > 1 or detections.image_ids.dtype.kind != "U":
        return detections
    ids = zip(detections.image_ids[detections.image_index].tolist(), scenes.tolist(), strict=True)
    frames = [name.removeprefix(f"{scene}/") for name, scene in ids]
    whole = all(re.fullmatch(r"0|[1-9][0-9]{0,17}", frame) for frame in set(frames))
    return detections.replace(
        image_ids=np.array(frames, np.int64 if whole else str), image_index=np.arange(len(frames))
    )


def _lines(detections: Detections) -> bytes:
    fields = {
        "image_id": rows.image_ids(_without_scenes(detections), rows.encode_json),
        "category_id": rows.json_values(detections.labels),
        "bbox": rows.exact(from_corners(detections.boxes, "xywh")),
        "score": rows.Numbers(detections.scores.astype(np.float32, copy=False)),
    }
    more, detections = shape_fields(detections, flat=True)
    fields |= more
    reserved = (*COCO_FIELDS, "box", "box_format", *more)
    for name, array, is_json in extra_fields(detections, reserved, of_images=False):
        flat = name == "keypoints" and array.ndim > 2  # COCO has them as x, y, v, x, y, v...
        fields[name] = rows.json_values(array.reshape(len(array), -1) if flat else array, is_json)
    return rows.json_lines(fields)
