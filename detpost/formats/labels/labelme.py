"""labelme, and the tools that grew out of it: a JSON file for each image."""

import base64
import io
import math
from typing import Any

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.text import decode_text, parse_json
from detpost.formats.images import open_image
from detpost.formats.labels.shapes import (
    ShapeReader,
    Shapes,
    coordinates,
    enclosing,
    finite_numbers,
    image_size,
)

_POINT_COUNTS = {
    "rectangle": (2, 4),
    "circle": (2,),
    "mask": (2,),
    "rotation": (4,),  # X-AnyLabeling's name for the next.
    "oriented_rectangle": (4,),
}


def _add_file(shapes: Shapes, data: bytes, stem: str) -> None:
    document = parse_json(decode_text(data))
    listed = document.get("shapes") if isinstance(document, dict) else None
    if not isinstance(listed, list) or not all(isinstance(shape, dict) for shape in listed):
        raise InputError("it has no list of 'shapes', as a labelme file has.")
    size = image_size(document.get("imageHeight"), document.get("imageWidth"), "the image")
    image = shapes.add_own_image(stem, document.get("imagePath"), size)
    for number, shape in enumerate(listed, 1):
        _add_shape(shapes, image, shape, f"shape {number}")


def _add_shape(shapes: Shapes, image: int, shape: dict[str, Any], place: str) -> None:
    kind = str(shape.get("shape_type") or "polygon").strip().lower()
    if kind != "polygon" and kind not in _POINT_COUNTS:
        shapes.left_out[kind] += 1
        return
    label, pairs, flags = shape.get("label"), shape.get("points"), shape.get("flags")
    if type(label) not in (str, int) or not (name := str(label).strip()):
        raise InputError(f"{place}: it has no label.")
    if not isinstance(pairs, list) or {type(p) is list and len(p) for p in pairs} != {2}:
        raise InputError(f"{place}: points must be a list of [x, y].")
    if len(pairs) not in _POINT_COUNTS.get(kind, [len(pairs)]):
        wanted = _POINT_COUNTS[kind][0]
        raise InputError(f"{place}: a {kind} has {wanted} points, and this has {len(pairs)}.")
    points = coordinates((cell for pair in pairs for cell in pair), place)
    score = 1 if shape.get("score") in (None, "") else shape["score"]
    marks = (flags if isinstance(flags, dict) else {}) | shape
    fields = {
        "score": finite_numbers({"score": score}, place)[0],
        **{key: marks.get(key) in (True, "true") for key in ("difficult", "occluded", "truncated")},
    }
    group = None if shape.get("group_id") is None else str(shape["group_id"])
    if kind == "polygon":
        shapes.add_outline(image, name, points, group, **fields)
    elif kind == "mask":
        corner = list(map(math.floor, enclosing(points)[:2]))
        shapes.add_mask(image, name, _bitmap(shape.get("mask"), place), corner, group, **fields)
    elif kind == "circle":
        (x, y), radius = points[:2], math.dist(points[:2], points[2:])
        shapes.add(image, name, [x - radius, y - radius, x + radius, y + radius], **fields)
    else:
        shapes.add(image, name, enclosing(points) if kind == "rectangle" else points, **fields)


def _bitmap(text: Any, place: str) -> Array:
    try:
        with open_image(io.BytesIO(base64.b64decode(text))) as image:
            limits.check_inflation(8 * math.prod(image.size), len(text))
            return np.asarray(image.convert("L")) > 0
    except InputError:
        raise
    except (OSError, SyntaxError, TypeError, ValueError):
        raise InputError(f"{place}: its mask must be a PNG image in base64.") from None


_reader = ShapeReader(_add_file, ".json")
read, read_folder, read_files = _reader.read, _reader.read_folder, _reader.read_files
