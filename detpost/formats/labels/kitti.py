"""KITTI's object labels and results: a file for each image, with a 2D and a 3D box on each line.

KITTI's camera has x to the right, y down and z forward, and a box stands on its x, y, z. A box3d
has the same origin, with x forward, y to the left and z up.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError, warn
from detpost.detections import Detections
from detpost.detections.classes import number_names
from detpost.detections.columns import text_array
from detpost.detections.geometry import need_boxes
from detpost.formats.text import named_lines, records
from detpost.formats.text.columns import Columns
from detpost.formats.text.folders import (
    LineReader,
    from_file_name,
    image_files,
    image_id_of,
    to_file_name,
    with_need_of_scores,
)
from detpost.formats.text.lines import Lines
from detpost.formats.text.numbers import float32_texts

IMAGE_BOX = "image_box"
"""The row extra with the x1, y1, x2, y2 of a 3D box. Others are truncated, occluded and alpha."""

_COLUMNS = ("truncated", "occluded", "alpha", "x1", "y1", "x2", "y2", *"hwlxyz", "rotation_y")
_UNKNOWN = np.array([-1, -1, -10, -1, -1, -1, -1, -1, -1, -1, -1000, -1000, -1000, -10.0])
_EXTRAS: dict[str, int | slice] = {
    "truncated": 0,
    "occluded": 1,
    "alpha": 2,
    IMAGE_BOX: slice(3, 7),
}
_WIDTH = len(_COLUMNS) + 1


def _detections(lines: Lines, columns: Columns | None) -> Detections:
    """The boxes are 3D, unless no object has a size, as in 2D sets that borrow the format."""
    if columns:
        return named_lines.read(lines, columns)
    for row in np.flatnonzero((lines.widths < _WIDTH) | (lines.widths > _WIDTH + 1)):
        raise lines.layout_error(row, "a KITTI line has a class, 14 numbers and optionally a score")
    values = lines.numbers({name: column for column, name in enumerate(_COLUMNS, 1)})
    names, index = lines.phrases(0, 0)
    labels, class_names = number_names([from_file_name(name, in_line=True) for name in names])
    is_object = np.array([name.lower() != "dontcare" for name in names], bool)[index]
    scores, scored = np.ones(len(lines)), lines.widths > _WIDTH
    for row in np.flatnonzero(is_object & ~scored) if (is_object & scored).any() else ():
        raise lines.error(row, f"it has no score, and {lines.place(scored.argmax())} has one.")
    scores[scored] = lines.numbers({"score": _WIDTH}, np.flatnonzero(scored))[:, 0]

    extras = {name: values[:, column].copy() for name, column in _EXTRAS.items()}
    extras["occluded"] = lines.whole("occluded", extras["occluded"], 2)
    is_flat = is_object.any() and not (values[:, 7:10] > 0).any()
    detections = Detections(
        boxes=extras.pop(IMAGE_BOX) if is_flat else from_camera(values[:, 7:]),
        scores=astype(scores, "float32"),
        labels=labels[index],
        image_index=lines.file_index,
        source_index=lines.rows_in_file(),
        image_ids=text_array([image_id_of(name) for name in lines.names]),
        space="image" if is_flat else "unknown",
        class_names=class_names,
        numbered=False,
        row_extras=extras,
    )
    return records.attach(detections, records.Source("kitti", mark=lines.mark), lines.texts)


_reader = LineReader(_detections)
parse, read_folder, read_files = _reader.parse, _reader.read_folder, _reader.read_files


def from_camera(values: Array) -> Array:
    """box3d from (M, 7) h, w, l, x, y, z and rotation_y. Angles keep their range."""
    height, width, length, x, y, z, turn = values.T
    with np.errstate(all="ignore"):
        return np.column_stack([z, -x, height / 2 - y, length, width, height, -turn - np.pi / 2])


def to_camera(boxes: Array) -> Array:
    """The inverse of `from_camera`, without the rounding error of its two sums."""
    x, y, z, length, width, height, yaw = boxes.astype(np.float64).T
    with np.errstate(all="ignore"):
        sums = np.array([height / 2 - z, -yaw - np.pi / 2])
        bottom, turn = np.where(np.abs(sums.round(8) - sums) < 1e-13, sums.round(8) + 0.0, sums)
    return np.column_stack([height, width, length, -y, bottom, x, turn])


def check(detections: Detections) -> None:
    if detections.box_format != "box3d":
        need_boxes(detections, "KITTI")
        if detections.box_format != "xyxy":
            raise InputError(
                f"KITTI holds upright or 3D boxes, and these are {detections.box_format}."
            )


def files(parts: Iterable[Detections]) -> Iterator[tuple[str, str]]:
    """Lines are in the order of their sources, which KITTI's evaluator depends on."""
    for part, scored in with_need_of_scores(parts):
        texts = records.original_texts(part)
        if not all(texts):
            texts = [old or new for old, new in zip(texts, _lines(part, scored), strict=True)]
        order = np.lexsort((part.source_index, part.image_index))
        yield from image_files(part, [texts[row] for row in order.tolist()])


def _lines(detections: Detections, scored: bool) -> list[str]:
    values, extras = np.tile(_UNKNOWN, (len(detections), 1)), detections.row_extras
    for name, column in _EXTRAS.items():
        given = extras.get(name, np.empty(0))
        if given.shape == values[:, column].shape and given.dtype.kind in "biuf":
            values[:, column] = np.where(given == given, given, values[:, column])
    if detections.box_format != "box3d":
        values[:, 3:7] = detections.boxes
    else:
        values[:, 7:] = to_camera(detections.boxes)
        if IMAGE_BOX not in extras:
            warn(
                f"the 3D boxes have no extra {IMAGE_BOX}, and KITTI's evaluator ignores those "
                "without a 2D box. They are taken to be measured from the camera, not the lidar."
            )
    if detections.class_names is None:
        warn("KITTI names its classes, and these have only numbers. Pass --classes.")
    names = zip(detections.label_names(), detections.labels.tolist(), strict=True)
    columns = [[to_file_name(name or str(label), in_line=True) for name, label in names]]
    columns += [
        [_text(v, unknown) for v in column]
        for column, unknown in zip(values.T.tolist(), _UNKNOWN.tolist(), strict=True)
    ]
    columns[2] = [text.removesuffix(".00") for text in columns[2]]
    if scored:
        columns.append(float32_texts(detections.scores).tolist())
    return list(map(" ".join, zip(*columns, strict=True)))


def _text(value: float, unknown: float) -> str:
    """As KITTI writes it, unless two decimals are too few."""
    if value == unknown:
        return f"{value:.0f}"
    return f"{value:.2f}" if round(value, 2) == value else repr(value)
