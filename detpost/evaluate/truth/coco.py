"""COCO's instances JSON."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.formatting import counted
from detpost.detections import Detections, Ragged
from detpost.detections.geometry import to_corners
from detpost.evaluate.truth.truth import NEGATIVE, NOT_EXHAUSTIVE, Truth, true_objects
from detpost.formats.text import shapes
from detpost.formats.text.cells import Cells, Column, distinct
from detpost.formats.text.coco import data_set_images
from detpost.formats.text.json_table import Objects
from detpost.formats.text.numbers import NumberReader
from detpost.formats.text.records import Excerpts
from detpost.ops.input_checks import look_like_corners


def read(document: Any) -> Truth:
    """`document` is what `read_document` gives. Annotation ids are not used.

    `iscrowd` defaults to 0, and `area` to that of the box.
    """
    if not isinstance(document, dict) or "annotations" not in document:
        raise InputError("it has no 'annotations', as a COCO data set has.")
    annotations, count = _columns(document, "annotations")
    if not document.get("images"):
        ids = {str(each): each for each in distinct(annotations.get("image_id", ()))[0]}
        document = {**document, "images": [{"id": image_id} for image_id in ids.values()]}
    images = data_set_images(document)
    own_ids = [str(entry.get("id")) for entry in _records(document, "images")]
    # With scenes, `images` has longer ids than the annotations.
    places = {name: row for row, name in enumerate(own_ids)}
    places = places if len(places) == len(own_ids) else {}
    places |= {str(image_id): row for row, image_id in enumerate(images.ids.tolist())}

    def field(key: str, convert: Callable[[Any], Any], default: Any = None) -> Array:
        return _values(annotations.get(key), count, f"annotations[{{}}].{key}", convert, default)

    boxes = field("bbox", _box).reshape(-1, 4)
    if look_like_corners(boxes):
        warn("every true bbox looks like x1, y1, x2, y2, but COCO has x, y, width and height.")
    area = field("area", float, np.nan)
    area = np.where(np.isnan(area), boxes[:, 2] * boxes[:, 3], area)
    objects = true_objects(
        images.ids,
        field("image_id", lambda value: places[_image_name(value)]),
        field("category_id", _whole),
        to_corners(boxes, "xywh"),
        area=area,
        iscrowd=field("iscrowd", _flag, False),
    )
    if "ignore" in annotations:
        _warn_of_ignored(annotations["ignore"], objects.row_extras["iscrowd"])
    if "keypoints" in annotations:
        objects.keypoints = shapes.read_keypoints(annotations["keypoints"], NumberReader(str), True)
    if objects.keypoints is not None:
        stated = field("num_keypoints", _whole, -1)
        labelled = np.count_nonzero(objects.keypoints[..., 2], axis=1)
        objects.row_extras["num_keypoints"] = np.where(stated < 0, labelled, stated)
    objects.image_shape = images.sizes
    if images.file_names:
        objects.image_extras["file_name"] = np.array(images.file_names)

    categories = _records(document, "categories")
    numbers = [category.get("id") for category in categories]
    labels = _values(numbers, len(numbers), "categories[{}].id", _whole).tolist()
    names = [category.get("name") for category in categories]
    classes = {n: str(n if name is None else name) for n, name in zip(labels, names, strict=True)}
    if classes:
        # As in pycocotools, only the listed categories are scored.
        listed = np.isin(objects.labels, labels)
        objects = objects if listed.all() else objects.reordered(listed)
        if count and not len(objects):
            raise InputError("no annotation has a category_id that 'categories' lists.")
    entries = _records(document, "images")
    if is_lvis := any(NEGATIVE in entry for entry in entries):
        objects.image_extras |= {key: _lists(entries, key) for key in (NEGATIVE, NOT_EXHAUSTIVE)}
    truth = Truth(objects, classes, "lvis" if is_lvis else "coco")
    for label, category in zip(labels, categories, strict=True) if is_lvis else ():
        truth.frequencies[label] = str(category.get("frequency"))
    if "segmentation" in annotations:
        truth.read_masks = partial(_with_masks, shapes.segmentations(annotations["segmentation"]))
    return truth


def _lists(images: list[dict[str, Any]], key: str) -> Ragged:
    lists = [image.get(key) for image in images]
    for row, labels in enumerate(lists):
        if not isinstance(labels, list) or not all(
            type(n) is int and abs(n) < 2**63 for n in labels
        ):
            raise InputError(f"images[{row}].{key} must be a list of category ids, as in LVIS.")
    flat = np.array([label for labels in lists for label in labels or ()], np.int64)
    return Ragged.from_lengths(flat, [len(labels or ()) for labels in lists])


def _with_masks(texts: Excerpts, objects: Detections) -> Detections:
    rows, index, frames = objects.source_index, objects.image_index, objects.image_shape

    def where(row: int) -> str:
        return f"the ground truth's annotations[{rows[row]}]"

    sizes = None if frames is None else frames[index]
    masks = shapes.read_masks(texts._replace(spans=texts.spans[rows]), sizes, where)
    if frames is None:
        frames = shapes.image_sizes(masks, index, objects.image_count, where)
    return (
        objects.replace(masks=masks.runs, image_shape=frames) if len(masks.runs.data) else objects
    )


def _warn_of_ignored(cells: Cells, crowd: Array) -> None:
    values, _, index = distinct(cells)
    flagged = np.array([str(value).lower() in ("1", "1.0", "true") for value in values])[index]
    if count := int(np.count_nonzero(flagged & ~crowd)):
        warn(
            f"the ground truth has the flag ignore on {counted(count, 'object')}. As in "
            "pycocotools, it is not used, and they count. To ignore them, set their iscrowd to 1."
        )


def _records(document: dict[str, Any], key: str) -> list[dict[str, Any]]:
    records = document.get(key) or []
    if not isinstance(records, list) or not all(isinstance(item, dict) for item in records):
        raise InputError(f"'{key}' must be a list of objects, as in COCO's instances files.")
    return records


_EXPECTED = {
    "bbox": "4 finite numbers: x, y, width, height",
    "image_id": "the id of one of the images",
    "iscrowd": "0 or 1",
    "area": "a number",
}


def _columns(document: dict[str, Any], key: str) -> tuple[Mapping[str, Cells], int]:
    if isinstance(objects := document[key], Objects):
        return objects.columns, len(objects.spans)
    records = _records(document, key)
    names = {name for record in records for name in record}
    return {name: [record.get(name, "") for record in records] for name in names}, len(records)


def _values(
    cells: Cells | None, count: int, place: str, convert: Callable[[Any], Any], default: Any = None
) -> Array:
    """Each distinct value is converted once. `place` has a {} for the row."""
    if isinstance(cells, Column):
        if convert is float and (plain := cells.floats(gaps=True)) is not None:
            return plain
        if convert is _box and (plain := cells.matrix()) is not None and plain.shape[1] == 4:
            return plain
    absent = [None][:count], np.zeros(min(count, 1), np.int64), np.zeros(count, np.int64)
    values, first_rows, index = absent if cells is None else distinct(cells)
    converted = []
    for row, value in zip(first_rows.tolist(), values, strict=True):
        is_missing = value is None or value == ""
        try:
            converted.append(convert(default if is_missing else value))
        except (KeyError, TypeError, ValueError, OverflowError):
            found = "is missing" if is_missing else f"is {value!r:.60}"
            expected = _EXPECTED.get(place.rpartition(".")[2], "a whole number")
            raise InputError(f"{place.format(row)} {found}; it must be {expected}.") from None
    return np.array(converted)[index]


def _image_name(value: Any) -> str:
    """5001 and "5001" are one image."""
    return value if isinstance(value, str) else str(_whole(value))


def _whole(value: Any) -> int:
    number = value if type(value) is int else float(value)
    if number != int(number) or abs(number) >= 2**63:
        raise ValueError
    return int(number)


def _flag(value: Any) -> bool:
    return {"0": False, "false": False, "1": True, "true": True}[
        str(value).lower().removesuffix(".0")
    ]


def _box(value: Any) -> tuple[float, ...]:
    x, y, width, height = map(float, value)
    if isinstance(value, str) or (x + y + width + height) * 0 != 0:
        raise ValueError
    return x, y, width, height
