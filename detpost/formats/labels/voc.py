"""Pascal VOC: an XML file for each image. Coordinates are taken as they stand."""

import math
from xml.etree.ElementTree import Element

from detpost.base.errors import InputError
from detpost.formats.labels.shapes import (
    Box,
    ShapeReader,
    Shapes,
    finite_numbers,
    image_size,
    turned,
)
from detpost.formats.labels.xml_tree import child_texts, parse_xml
from detpost.formats.text.extras import is_set

_HOLDERS = ("bndbox", "robndbox", "polygon")
_SIDES = ("xmin", "ymin", "xmax", "ymax")
_ROTATED = ("cx", "cy", "w", "h", "angle")  # As roLabelImg writes them, in clockwise radians.
_CORNERS = (("_left_top", "_right_top", "_right_bottom", "_left_bottom"), "0123", "1234")
_QUADS = [tuple(axis + corner for corner in corners for axis in "xy") for corners in _CORNERS]


def _add_file(shapes: Shapes, data: bytes, stem: str) -> None:
    root = parse_xml(data)
    if root.tag != "annotation":
        raise InputError(f"it begins with <{root.tag}>, and a VOC file with <annotation>.")
    sides = child_texts(root.find("size"))
    size = image_size(sides.get("height"), sides.get("width"), "<size>")
    image = shapes.add_own_image(stem, root.findtext("filename"), size)
    for number, element in enumerate(root.findall("object") or root.iter("object"), 1):
        place, texts = f"object {number}", child_texts(element)
        if not texts.get("name"):
            raise InputError(f"{place}: <name> is missing.")
        if "bndbox" in texts and "robndbox" in texts:
            shapes.left_out["<robndbox> beside a <bndbox>"] += 1
        score = texts.get("score") or texts.get("confidence") or 1
        shapes.add(
            image,
            texts["name"],
            _box(element, place),
            score=finite_numbers({"the score": score}, place)[0],
            **{key: is_set(texts.get(key)) for key in ("difficult", "occluded", "truncated")},
        )


def _box(element: Element, place: str) -> Box:
    texts = next(filter(None, (child_texts(element.find(tag)) for tag in _HOLDERS)), None)
    if texts is None:
        raise InputError(f"{place}: it has no <bndbox>, nor a rotated box in <robndbox>.")
    tags = max(
        (_SIDES, _ROTATED, *_QUADS), key=lambda tags: sum(t in texts for t in tags) / len(tags)
    )
    if tags in _QUADS and len(texts) > 9:
        raise InputError(f"{place}: it has more than four corners, and no upright <bndbox>.")
    box = finite_numbers({f"<{tag}>": texts.get(tag, "") for tag in tags}, place)
    if tags == _ROTATED:
        return [*box[:4], math.degrees(box[4] % math.tau)]
    for attribute in map(child_texts, element.findall("attributes/attribute")):
        if attribute.get("name") == "rotation" and tags == _SIDES:  # From CVAT.
            return turned(box, *finite_numbers({"rotation": attribute.get("value")}, place))
    return box


_reader = ShapeReader(_add_file, ".xml")
read, read_folder, read_files = _reader.read, _reader.read_folder, _reader.read_files
