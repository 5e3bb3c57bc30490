"""Writing a COCO data set. It is read as COCO results are."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.formatting import counted
from detpost.base.text import encode_text
from detpost.detections import Detections, concatenate
from detpost.detections.classes import classes_of, used_labels
from detpost.detections.geometry import areas, from_corners, need_boxes, to_quads
from detpost.detections.images import FILE_NAME, photograph_sizes
from detpost.formats.text import records
from detpost.formats.text.coco import parse
from detpost.formats.text.extras import extra_fields
from detpost.formats.text.field_names import COCO_FIELDS
from detpost.formats.text.shapes import mask_texts, without_outlines

__all__ = ["check", "parse", "write"]


def check(detections: Detections) -> None:
    need_boxes(detections, "COCO")
    if not np.isfinite(detections.boxes).all():
        raise InputError("a box has a NaN or infinite coordinate, which a data set cannot hold.")


def write(parts: Iterable[Detections], file: BinaryIO) -> None:
    """Rotated boxes and quads become a `segmentation`, in their enclosing `bbox`."""
    objects = concatenate(map(records.forget, parts))
    if objects.box_format != "xyxy":
        warn("COCO's boxes are upright, so each is the enclosing one, with a polygon for the rest.")
    if count := int(np.count_nonzero(objects.row_extras.get("difficult", 0) == 1)):
        warn(f"COCO's tools do not know the flag difficult, of {counted(count, 'object')} here.")
    ids = _whole_ids(objects.image_ids.tolist())
    if objects.image_ids.dtype.kind == "U":
        # Beside one of the new ids, a scene would name another image.
        objects.row_extras = {n: a for n, a in objects.row_extras.items() if n != "scene_id"}
    names = {label: str(label) for label in used_labels(objects.labels).tolist()}
    categories = sorted((names | classes_of(objects)).items())
    lists = {
        "images": _images(objects, ids),
        "categories": ({"id": label, "name": name} for label, name in categories),
        "annotations": _annotations(objects, ids),
    }
    encode = json.JSONEncoder(ensure_ascii=False).encode
    file.write(b'{"info": {}')  # pycocotools needs it.
    for key, entries in lists.items():
        file.write(encode_text(f',\n"{key}": [\n' + ",\n".join(map(encode, entries)) + "\n]"))
    file.write(b"}\n")


def _whole_ids(ids: list[Any]) -> list[int]:
    """COCO's tools need integers: 000139 is 139, and other names are counted from 1."""
    if all(type(each) is int or (each.isdecimal() and len(each) < 19) for each in ids):
        values = list(map(int, ids))
        if len(set(values)) == len(values):
            return values
    return list(range(1, len(ids) + 1))


def _images(objects: Detections, ids: list[int]) -> Iterator[dict[str, Any]]:
    names = objects.image_extras.get(FILE_NAME, np.full(len(ids), "")).tolist()
    if (sizes := photograph_sizes(objects)) is None:
        sizes = np.zeros((len(ids), 2))
    known: Array = (np.isfinite(sizes) & (sizes > 0)).all(axis=1)
    if not known.all():
        warn(
            "the sizes of images are not known, and most of COCO's tools need them. Give --images."
        )
    for row, own_id in enumerate(objects.image_ids.tolist()):
        image: dict[str, Any] = {"id": ids[row]}
        if name := names[row] or (isinstance(own_id, str) and own_id):
            image["file_name"] = str(name)
        if known[row]:
            image["height"], image["width"] = map(round, sizes[row].tolist())
        yield image


def _annotations(objects: Detections, ids: list[int]) -> Iterator[dict[str, Any]]:
    corners = to_quads(objects.boxes).reshape(-1, 4, 2)
    upright = objects.box_format == "xyxy"
    boxes = objects.boxes if upright else np.hstack([corners.min(axis=1), corners.max(axis=1)])
    columns = {
        "id": list(range(1, len(objects) + 1)),
        "image_id": [ids[index] for index in objects.image_index.tolist()],
        "category_id": objects.labels.tolist(),
        "bbox": from_corners(boxes, "xywh").tolist(),
        "area": areas(objects.boxes.astype(np.float64)).tolist(),
        "iscrowd": [0] * len(objects),
    }
    if not upright:
        columns["segmentation"] = corners.reshape(-1, 1, 8).tolist()
    if objects.masks is not None:
        columns["segmentation"] = [text and json.loads(text) for text in mask_texts(objects)]
        own = zip(objects.masks, columns["area"], strict=True)
        columns["area"] = [int(runs[1::2].sum()) if len(runs) else area for runs, area in own]
        objects = without_outlines(objects)
    if (points := objects.keypoints) is not None and len(points):
        columns["keypoints"] = points.reshape(len(points), -1).astype(str).astype(float).tolist()
        columns["num_keypoints"] = np.count_nonzero(points[..., 2], axis=1).tolist()
    if (objects.scores != 1).any():
        columns["score"] = np.nan_to_num(objects.scores).astype(str).astype(float).tolist()
    for name, array, is_json in extra_fields(objects, COCO_FIELDS, of_images=False):
        values = (array.astype(np.int64) if array.dtype == bool else array).tolist()
        values = [text and json.loads(text) for text in values] if is_json else values
        usual = columns.get(name, [""] * len(objects))
        if name != "id":
            columns[name] = [v if v == v != "" else u for v, u in zip(values, usual, strict=True)]
    for row in zip(*columns.values(), strict=True):
        yield {name: value for name, value in zip(columns, row, strict=True) if value != ""}
