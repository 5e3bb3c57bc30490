"""The sources of --images: which images there are, and how large."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from detpost.base.errors import InputError
from detpost.base.files import FilePath, reading
from detpost.detections.images import IMAGE_EXTENSIONS, Images, name_of_file, with_scenes
from detpost.formats.image_ids import group_ids
from detpost.formats.text.cells import Cells
from detpost.formats.text.field_names import field_key
from detpost.formats.text.numbers import NumberReader, shown

__all__ = ["IMAGE_EXTENSIONS", "coco_categories", "coco_images", "open_image", "read_images"]

_COLUMNS = {
    "id": ("id", "image_id", "imageid"),
    "file_name": ("file_name", "filename", "file", "path", "image", "image_name", "name"),
    "height": ("height", "image_height", "h"),
    "width": ("width", "image_width", "w"),
}
_EXIF_ORIENTATION = 0x0112
_QUARTER_TURNS = (5, 6, 7, 8)


def read_images(source: FilePath) -> Images:
    """The images of a COCO JSON file, of a CSV table, or directly in a folder.

    A table has the columns id or file_name, and may have width and height. Without ids, an image
    is named by the stem of its file. Repeated ids are an InputError.
    """
    with reading(source):
        if os.path.isdir(source):
            return _from_folder(source)
        from detpost.base.text import read_text
        from detpost.formats.text.json_table import parse_document

        text = read_text(source)
        if text.lstrip().startswith(("{", "[")):
            return coco_images(parse_document(text.encode()))
        from detpost.formats.text.table import read_table

        names = {*_COLUMNS["id"], *_COLUMNS["file_name"]}
        table = read_table(text, lambda keys: bool(keys & names), "id or file_name, width, height")
        return _from_columns(table.columns, table.numbers, quoted=True)


def coco_images(data: Any) -> Images:
    """The images of a parsed COCO data set."""
    entries = data
    if isinstance(data, dict):
        entries = {field_key(name): value for name, value in data.items()}.get("images")
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError('it has no list of "images", as a COCO data set has.')
    names = {name for entry in entries for name in entry}
    columns = {name: [entry.get(name, "") for entry in entries] for name in sorted(names)}
    quoted = any(field_key(n) == "width" and isinstance(c[0], str) for n, c in columns.items())
    return _from_columns(columns, NumberReader(lambda row: f"image {row + 1}"), quoted)


def coco_categories(data: Any) -> dict[int, str]:
    """The name of each category id of a parsed COCO data set."""
    try:
        names = {int(np.int64(each["id"])): each["name"] for each in data["categories"]}
        return {label: str(label if name is None else name) for label, name in names.items()}
    except (KeyError, TypeError, ValueError, OverflowError):
        raise InputError(
            "it must have categories, each with a whole-number id and a name."
        ) from None


def _from_columns(columns: Mapping[str, Cells], numbers: NumberReader, quoted: bool) -> Images:
    by_key = {field_key(name): cells for name, cells in columns.items()}
    ids, files, height, width = (
        next((by_key[key] for key in keys if key in by_key), []) for keys in _COLUMNS.values()
    )
    names = [name if isinstance(name, str) else "" for name in files]
    if not ids and not names:
        raise InputError("it lists no images with an id or a file_name.")
    stems = [] if ids else [name_of_file(name.replace("\\", "/")) for name in names]
    distinct, index = group_ids(ids or stems, numbers, quoted and bool(ids))
    if ids and "scene_id" in by_key:
        scenes, scene_index = group_ids(by_key["scene_id"], numbers, quoted)
        distinct, index = with_scenes(scenes[scene_index], distinct, index)
    for row in np.flatnonzero(index != np.arange(len(index))):
        raise numbers.input_error(row, f"the id {shown(distinct[index[row]].item())} occurs twice.")
    if bool(height) != bool(width):
        has, lacks = ("height", "width") if height else ("width", "height")
        raise InputError(f"it gives the images a {has} but no {lacks}. Add a column {lacks}.")
    if not height:
        return Images(distinct, names or None)
    sizes = np.column_stack([numbers.integers("height", height), numbers.integers("width", width)])
    for row in np.flatnonzero((sizes <= 0).any(axis=1)):
        raise numbers.input_error(
            row, f"height and width must be positive, got {sizes[row].tolist()}."
        )
    return Images(distinct, names or None, sizes)


def _from_folder(folder: FilePath) -> Images:
    names = sorted(
        name
        for name in os.listdir(folder)
        if name.lower().endswith(IMAGE_EXTENSIONS) and not name.startswith(".")
    )
    if not names:
        raise InputError(f"there are no images in it ({', '.join(IMAGE_EXTENSIONS)}).")
    height, width = zip(*(_size(folder, name) for name in names), strict=True)
    columns: dict[str, Cells] = {"file_name": names, "height": height, "width": width}
    return _from_columns(columns, NumberReader(names.__getitem__), quoted=False)


@contextmanager
def open_image(path: FilePath | BinaryIO) -> Iterator[Any]:
    """Without Pillow's limit on pixels, which aerial images exceed. Whoever decodes sets one."""
    from PIL import Image

    guard, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as image:
            yield image
    except InputError:
        raise
    except (SyntaxError, ValueError, EOFError) as error:  # Pillow's words for a damaged file.
        raise InputError(f"the image is damaged ({error}).") from None
    finally:
        Image.MAX_IMAGE_PIXELS = guard


def _size(folder: FilePath, name: str) -> tuple[int, int]:
    """Height and width as the image is shown, after its EXIF orientation. Reads only the header."""
    with reading(name), open_image(os.path.join(folder, name)) as image:
        width, height = image.size
        # Pillow turns a TIFF's size itself, and would decode a PNG to look for EXIF.
        has_exif = image.format != "TIFF" and "exif" in image.info
        turned = has_exif and image.getexif().get(_EXIF_ORIENTATION) in _QUARTER_TURNS
    return (width, height) if turned else (height, width)
