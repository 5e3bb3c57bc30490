"""CVAT's own XML, for images or for video: one file for all images."""

import os
from collections import Counter
from xml.etree.ElementTree import Element

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections.images import IMAGE_EXTENSIONS
from detpost.formats.labels.shapes import (
    ShapeReader,
    Shapes,
    coordinates,
    finite_numbers,
    image_size,
    turned,
)
from detpost.formats.labels.xml_tree import child_texts, parse_xml
from detpost.formats.text.extras import is_set

_BYTES_OF_A_FRAME = 256


def _add_file(shapes: Shapes, data: bytes, stem: str) -> None:
    root = parse_xml(data)
    if root.tag != "annotations":
        raise InputError(f"it begins with <{root.tag}>, and a CVAT file with <annotations>.")
    labels = map(child_texts, root.iterfind("meta/*/labels/label"))
    shapes.class_names += [
        label["name"]
        for label in labels
        # A tag is about a whole image, and a label with a parent is a joint of a skeleton.
        if label.get("name") and label.get("type") != "tag" and not label.get("parent")
    ]
    images, tracks = root.findall("image"), root.findall("track")
    if images and tracks:
        raise InputError("it has both <image> and <track>. Export it for images or for video.")
    if images:
        _add_images(shapes, images)
    elif tracks or root.find("meta//original_size") is not None:
        _add_video(shapes, root, tracks, len(data))
    elif root.find("meta") is None:
        raise InputError("it has no <image>, <track> or <meta>, as a CVAT file has.")


def _add_images(shapes: Shapes, images: list[Element]) -> None:
    names = [image.get("name", "").replace("\\", "/") for image in images]
    counts = Counter(names)
    for number, (element, name) in enumerate(zip(images, names, strict=True), 1):
        if not name:
            raise InputError(f"image {number}: it has no name.")
        if counts[name] > 1:  # The tasks of a project may use the same names.
            name = f"{element.get('task_id') or element.get('id')}/{name}"
        stem, extension = os.path.splitext(name)
        is_file = extension.lower() in IMAGE_EXTENSIONS
        size = image_size(element.get("height"), element.get("width"), f"image {name}")
        image = shapes.add_image(stem if is_file else name, name * is_file, size)
        for count, shape in enumerate(element, 1):
            _add_shape(shapes, image, shape, shape, f"image {name}, shape {count}")


def _add_video(shapes: Shapes, root: Element, tracks: list[Element], stored_size: int) -> None:
    """Every frame is an image, under the name that CVAT gives its picture."""
    if len(root.findall("meta//original_size")) > 1:
        raise InputError("it holds several videos. Export each task, or the project for images.")
    sides = child_texts(root.find("meta//original_size"))
    size = image_size(sides.get("height"), sides.get("width"), "<original_size>")
    start = _whole("<start_frame>", root.findtext("meta//start_frame") or "0", "<meta>")
    stop = _whole("<stop_frame>", root.findtext("meta//stop_frame") or "-1", "<meta>")
    step = (root.findtext("meta//frame_filter") or "").partition("step=")[2] or "1"
    frames = range(start, stop + 1, max(_whole("the step", step, "<frame_filter>"), 1))
    limits.check_inflation(_BYTES_OF_A_FRAME * len(frames), stored_size)
    visible = [
        (_whole("frame", shape.get("frame"), f"track {track.get('id')}"), track, shape)
        for track in tracks
        for shape in track
        if shape.tag != "attribute" and not is_set(shape.get("outside"))
    ]
    images = {
        frame: shapes.add_image(f"frame_{frame:06}", "", size)
        for frame in sorted({*frames, *(frame for frame, _, _ in visible)})
    }
    for frame, track, shape in visible:
        place = f"track {track.get('id')}, frame {frame}"
        _add_shape(shapes, images[frame], shape, track, place)


def _add_shape(shapes: Shapes, image: int, shape: Element, owner: Element, place: str) -> None:
    """`owner` has the label: it is the shape's track, or the shape itself."""

    def numbers(*keys: str) -> list[float]:
        return finite_numbers({key: shape.get(key) for key in keys}, place)

    if shape.tag not in ("box", "ellipse", "polygon", "mask"):
        if shape.tag != "tag":
            shapes.left_out[f"<{shape.tag}>"] += 1
        return
    if not (name := owner.get("label", "").strip()):
        raise InputError(f"{place}: it has no label.")
    attributes = {each.get("name"): each.text for each in shape.iterfind("attribute")}
    fields = {
        "score": finite_numbers({"score": attributes.get("score") or 1}, place)[0],
        "occluded": is_set(shape.get("occluded")),
        "difficult": is_set(attributes.get("difficult")),
        "track_id": -1 if owner is shape else _whole("id", owner.get("id"), place),
    }
    degrees = numbers("rotation")[0] if shape.get("rotation") else 0.0
    group = None if owner.get("group_id") in (None, "0") else owner.get("group_id")
    if shape.tag == "box":
        shapes.add(image, name, turned(numbers("xtl", "ytl", "xbr", "ybr"), degrees), **fields)
    elif shape.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        shapes.add(image, name, turned([x - rx, y - ry, x + rx, y + ry], degrees), **fields)
    elif shape.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        bitmap = _bitmap(shape.get("rle", ""), height, width, place)
        shapes.add_mask(image, name, bitmap, [x, y], group, **fields)
    else:
        pairs = [pair.split(",") for pair in shape.get("points", "").strip("; ").split(";")]
        if any(len(pair) != 2 for pair in pairs):
            raise InputError(f"{place}: points must be of the form x,y;x,y;x,y.")
        points = coordinates((cell for pair in pairs for cell in pair), place)
        shapes.add_outline(image, name, points, group, **fields)


def _bitmap(text: str, height: float, width: float, place: str) -> Array:
    """The runs go along each row in turn, and begin with background."""
    runs = np.array(coordinates(text.split(","), place))
    counts = np.append(runs, [height, width])
    if (counts < 0).any() or (counts % 1).any() or not 0 < runs.sum() == height * width:
        raise InputError(f"{place}: rle must be run lengths that add up to width times height.")
    limits.check_inflation(int(8 * runs.sum()), len(text))
    return (np.arange(len(runs)) % 2 == 1).repeat(runs.astype(np.int64)).reshape(int(height), -1)


def _whole(name: str, text: str | None, place: str) -> int:
    (value,) = finite_numbers({name: text}, place)
    if not value.is_integer() or abs(value) > 2**53:
        raise InputError(f"{place}: {name} must be a whole number, got {text}.")
    return int(value)


_reader = ShapeReader(_add_file, ".xml")
read, read_folder, read_files = _reader.read, _reader.read_folder, _reader.read_files
