"""YOLO text: a file for each image, with lines of class, box in 0..1, then score and track id."""

import os
from collections.abc import Iterable, Iterator

import numpy as np

from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError, warn
from detpost.base.files import FilePath, reading
from detpost.base.text import read_text
from detpost.detections import Detections, concatenate
from detpost.detections.geometry import from_corners, need_boxes, to_corners, to_quads
from detpost.formats.catalog import CLASS_LIST, input_files
from detpost.formats.text import records
from detpost.formats.text.extras import text_array
from detpost.formats.text.folders import from_file_name, to_file_name
from detpost.formats.text.numbers import float32_texts, read_lines, shown

_COORDINATES = {5: 4, 6: 4, 7: 4, 9: 8, 10: 8, 11: 8}  # By the number of words on a line.
LARGEST_UNIT = 4  # Boxes that were not clipped reach past 1, but not this far.


def parse(text: str, name: str) -> Detections:
    words, texts, numbers = read_lines(text)
    width = len(words[0]) if words else 5
    for row, line in enumerate(words):
        if len(line) != width or width not in _COORDINATES:
            wanted = f"{width} numbers, as before" if row else "class, cx, cy, w, h and a score"
            raise numbers.input_error(row, f"YOLO text has {wanted}; got {shown(texts[row])}.")
    count, size = len(words), _COORDINATES[width]
    columns = list(zip(*words, strict=True)) or [()] * width
    values = list(numbers.floats({f"column {i + 1}": columns[i] for i in range(1, width)}).values())
    boxes = np.column_stack(values[:size])
    in_pixels = bool(count) and np.median(np.abs(boxes).max(axis=1)) > LARGEST_UNIT
    if in_pixels:
        warn("YOLO boxes are in 0..1, but these look like pixels, and are left so.", name)
    detections = Detections(
        boxes=to_corners(boxes, "cxcywh" if size == 4 else "quad"),
        scores=astype(values[size] if width > size + 1 else np.ones(count), "float32"),
        labels=numbers.integers("the class", columns[0]),
        image_index=np.zeros(count, np.int64),
        source_index=np.arange(count),
        image_ids=np.array([from_file_name(os.path.splitext(name)[0])]),
        space="unknown" if in_pixels else "unit",
    )
    if width > size + 2:
        detections.row_extras["track_id"] = numbers.integers("the track id", columns[-1])
    return records.attach(detections, records.Source("yolo", mark=numbers.mark), texts)


def read_folder(folder: FilePath) -> Detections:
    parts, names = [], None
    for path in input_files(folder, ".txt"):
        name = os.path.basename(path)
        with reading(name):
            if name.lower() == CLASS_LIST:
                names = text_array(listed_classes(read_text(path)))
            else:
                parts.append(parse(read_text(path), name))
    if not parts:
        raise InputError("there are no .txt files of detections in it.")
    detections = concatenate(parts)
    return detections.replace(class_names=names)


def listed_classes(text: str) -> list[str]:
    """A name on each line, from label 0. Blank lines take no label."""
    return [line.strip() for line in text.split("\n") if line.strip()]


def check(detections: Detections) -> None:
    need_boxes(detections, "YOLO", ("image", "unit"))
    if detections.space != "unit" and not all(records.original_texts(detections)):
        shapes = _sizes(detections)
        if shapes is None or not (shapes[detections.image_index] > 0).all():
            raise InputError(
                "YOLO boxes are fractions of the photograph, but this result does not have its "
                "size. Give --images."
            )


def _sizes(detections: Detections) -> Array:
    sizes = (
        detections.image_extras.get("image_hw")
        if detections.image_shape is None
        else detections.image_shape
    )
    return (
        sizes
        if sizes is not None and sizes.shape[1:] == (2,) and sizes.dtype.kind in "iuf"
        else None
    )


def files(parts: Iterable[Detections]) -> Iterator[tuple[str, str]]:
    for part in parts:
        originals = records.original_texts(part)
        fresh = originals if all(originals) else _lines(part)
        offsets = part.image_offsets().tolist()
        for index, image_id in enumerate(part.image_ids.tolist()):
            rows = slice(offsets[index], offsets[index + 1])
            # A file's lines are all old or all new, since they must have the same columns.
            lines = originals[rows] if all(originals[rows]) else fresh[rows]
            yield f"{to_file_name(str(image_id))}.txt", "".join(f"{line}\n" for line in lines)


def _lines(detections: Detections) -> list[str]:
    check(detections)
    upright = detections.box_format == "xyxy"
    boxes = from_corners(detections.boxes, "cxcywh") if upright else to_quads(detections.boxes)
    if detections.space != "unit":
        with np.errstate(all="ignore"):
            boxes = boxes / np.tile(
                _sizes(detections)[detections.image_index, ::-1], boxes.shape[1] // 2
            )
    columns = [
        detections.labels.tolist(),
        *boxes.T.tolist(),
        float32_texts(detections.scores).tolist(),
    ]
    tracks = detections.row_extras.get("track_id")
    if tracks is not None and tracks.ndim == 1 and tracks.dtype.kind in "iu":
        columns.append(tracks.tolist())
    return [" ".join(map(str, row)) for row in zip(*columns, strict=True)]
