"""COCO's instances JSON."""

from typing import Any

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.evaluate.truth.truth import Truth, true_objects
from detpost.formats.images import coco_images
from detpost.ops.input_checks import look_like_corners


def read(document: Any) -> Truth:
    """Annotation ids are not used. `iscrowd` defaults to 0, and `area` to that of the box."""
    if not isinstance(document, dict) or "annotations" not in document:
        raise InputError("it has no 'annotations', as a COCO data set has.")
    annotations = _records(document, "annotations")
    if not document.get("images"):
        ids = {str(item.get("image_id")): item.get("image_id") for item in annotations}
        document = {**document, "images": [{"id": image_id} for image_id in ids.values()]}
    try:
        images = coco_images(document)
    except InputError:  # Scoring needs no sizes, and exporters leave them out or write 0.
        entries = _records(document, "images")
        images = coco_images(
            [{key: e.get(key, "") for key in ("id", "file_name")} for e in entries]
        )
    places = {str(image_id): row for row, image_id in enumerate(images.ids.tolist())}

    def field(key: str, convert: Any, default: Any = None) -> Array:
        return np.array(_column(annotations, "annotations", key, convert, default))

    boxes = field("bbox", _box).reshape(-1, 4)
    if look_like_corners(boxes):
        warn("every true bbox looks like x1, y1, x2, y2, but COCO has x, y, width and height.")
    area = field("area", float, np.nan)
    area = np.where(np.isnan(area), boxes[:, 2] * boxes[:, 3], area)
    boxes[:, 2:] += boxes[:, :2]
    objects = true_objects(
        images.ids,
        field("image_id", lambda value: places[_image_name(value)]),
        field("category_id", _whole),
        boxes,
        area=area,
        iscrowd=field("iscrowd", _flag, False),
    )
    objects.image_shape = images.sizes
    if images.file_names:
        objects.image_extras["file_name"] = np.array(images.file_names)

    categories = _records(document, "categories")
    labels = _column(categories, "categories", "id", _whole)
    classes = {
        n: str(category.get("name", n)) for n, category in zip(labels, categories, strict=True)
    }
    if classes:
        # As in pycocotools, only the listed categories are scored.
        objects = objects.take(np.isin(objects.labels, labels))
        if annotations and not len(objects):
            raise InputError("no annotation has a category_id that 'categories' lists.")
    return Truth(objects, classes)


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


def _column(
    records: list[dict[str, Any]],
    part: str,
    key: str,
    convert: Any,
    default: Any = None,
) -> list[Any]:
    values = []
    for row, record in enumerate(records):
        value = record.get(key)
        try:
            values.append(convert(default if value is None else value))
        except (KeyError, TypeError, ValueError, OverflowError):
            found = "is missing" if value is None else f"is {value!r:.60}"
            expected = _EXPECTED.get(key, "a whole number")
            raise InputError(f"{part}[{row}].{key} {found}; it must be {expected}.") from None
    return values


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
