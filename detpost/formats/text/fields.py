"""What the named fields of JSON records and CSV rows mean."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from detpost.backend.boxes import BOX_FORMATS as _WIDTHS
from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError, warn
from detpost.detections import Detections
from detpost.detections.concatenation import empty_result
from detpost.detections.geometry import in_degrees, to_corners
from detpost.detections.result import BOX_FORMATS, SPACES
from detpost.formats.image_ids import composed, group_ids
from detpost.formats.text.cells import Column, distinct, gaps
from detpost.formats.text.extras import extra_arrays, text_array
from detpost.formats.text.field_names import (
    ALIASES,
    ANGLE_COLUMNS,
    BOX_COLUMNS,
    POSE_COLUMNS,
    SHAPE_COLUMNS,
    field_key,
)
from detpost.formats.text.numbers import Cells, NumberReader, shown
from detpost.ops.input_checks import (
    angle_warnings,
    look_like_corners,
    look_like_radians,
    look_like_sizes,
)

_MAX_NAMED_LABEL = 2**20  # class_names is indexed by label, so labels must be small to have one.
_OPTIONAL = ("box_format", "class_name", "has_rotation", "image_shape", "source_index", "space")


class Fields:
    """The columns of a file. Those that no meaning takes become extras."""

    def __init__(
        self, columns: Mapping[str, Cells], numbers: NumberReader, is_json: bool, angle: str | None
    ) -> None:
        self.columns, self.numbers, self.is_json = dict(columns), numbers, is_json
        self.count = len(next(iter(columns.values())))
        self.angle = angle
        """The caller's unit for angles. `detections` makes it None unless it applies."""
        self.layout: list[str] = []
        """Which fields told image, class, score and geometry, and how."""
        self.names: dict[str, str] = {}
        for name in columns:
            if field_key(name) not in self.names or name == field_key(name):
                self.names[field_key(name)] = name

    @property
    def nameless(self) -> bool:
        return not any(key in self.names for key in ALIASES["image_id"])

    def detections(self, file_name: str, *, coco: bool = False) -> Detections:
        """The rows in the order of the file. COCO has no fields of ours beyond its own four."""
        box_format, box_cells = self._box_cells()
        pose_cells = {} if coco else self._group("pose", POSE_COLUMNS)
        if gaps(
            self.columns.get("image_shape", ())
        ).any():  # Joined from files with and without it.
            del self.columns["image_shape"], self.names["image_shape"]
        shape_cells = {} if coco else self._group("image_shape", SHAPE_COLUMNS)
        if not box_cells and not pose_cells:
            raise InputError(
                f"its records have no box (found the fields {shown(list(self.columns))}). "
                "Expected box, bbox, or x1, y1, x2, y2."
            )
        scores = self._take(*ALIASES["score"])
        cells = box_cells | pose_cells | shape_cells | ({"score": scores} if scores else {})
        values = self.numbers.floats(cells)

        def matrix(names: Mapping[str, Cells]) -> Array:
            return np.column_stack([values[name] for name in names]) if names else None

        boxes = matrix(box_cells)
        ours = "source_index" in self.names  # Then the names and units are known to be right.
        if box_cells and not ours and (warning := field_warning(boxes, box_format, self.angle)):
            warn(warning, file_name)
        if ours or box_format != "rotated":
            self.angle = None
        elif self.angle:
            boxes = in_degrees(boxes, self.angle)

        # In JSON, "7" is text, unless the file has all its numbers in quotes.
        quoted = not self.is_json or all(isinstance(column[0], str) for column in cells.values())
        ids = self._take(*ALIASES["image_id"])
        image_ids, image_index = (
            group_ids(ids, self.numbers, quoted)
            if ids
            else (np.array([os.path.splitext(file_name)[0]]), np.zeros(self.count, np.int64))
        )
        first_rows = first_rows_of(image_index, len(image_ids))
        labels, class_names = self._labels(coco, file_name)
        detections = Detections(
            boxes=to_corners(boxes, box_format) if box_cells else None,
            scores=astype(values.get("score", np.ones(self.count)), "float32"),
            labels=labels,
            image_index=image_index,
            source_index=np.arange(self.count),
            image_ids=image_ids,
            image_shape=matrix(shape_cells)[first_rows] if shape_cells else None,
            space="image" if coco else self._constant("space", SPACES) or "unknown",
            class_names=class_names,
            poses=astype(matrix(pose_cells), "float32") if pose_cells else None,
        )
        if pose_cells:
            detections.has_rotation = self._constant("has_rotation", ("true", "false")) != "false"
        source_cells = [] if coco else self._take("source_index")
        if source_cells:
            if gaps(source_cells).any():
                source_cells = [n if cell == "" else cell for n, cell in enumerate(source_cells)]
            detections.source_index = self.numbers.integers("source_index", source_cells)
        for name, array in extra_arrays(self.columns, self.numbers, self.is_json).items():
            if name.startswith("image.") and not coco:
                detections.image_extras[name.removeprefix("image.")] = array[first_rows]
            else:
                detections.row_extras[name.removeprefix("row.")] = array
        return detections

    def no_detections(self) -> Detections:
        """The result of a header without rows, which still tells the kind of its boxes."""
        widths = [_WIDTHS[name] for name, keys in BOX_COLUMNS if self.names.keys() >= {*keys}]
        return empty_result().replace(boxes=np.empty((0, widths[0] if widths else 4)))

    def _take(self, *keys: str) -> Cells:
        for key in keys:
            if self.names.get(key) in self.columns:
                self.layout += [] if key in _OPTIONAL else [self.names[key]]
                return self.columns.pop(self.names[key])
        return []

    def _group(self, key: str, parts: tuple[str, ...]) -> dict[str, Cells]:
        """Numbers that come as one list or as a column each."""
        first = self.columns[self.names[key]][0] if key in self.names else ""
        # Pascal VOC's pose is a word, which makes it an extra.
        if len(_listed(first)) > 1:
            return self._split(key, len(parts))
        return {part: self._take(part) for part in parts} if self.names.keys() >= {*parts} else {}

    def _split(self, key: str, width: int | None) -> dict[str, Cells]:
        return split_lists(key, self._take(key), width, self.numbers)

    def _box_cells(self) -> tuple[str, dict[str, Cells]]:
        stated = self._constant("box_format", tuple(_WIDTHS))
        self.layout += [stated] if stated in ("xywh", "cxcywh") else []
        if "box" in self.names:
            cells = self._split("box", _WIDTHS.get(stated))
            if len(cells) == 5 and not stated:
                raise InputError(
                    'box has 5 numbers. For cx, cy, w, h, angle, add "box_format": "rotated"; '
                    "for x1, y1, x2, y2, score, give the score a field of its own."
                )
            return stated or BOX_FORMATS[len(cells)], cells
        for box_format, keys in BOX_COLUMNS:
            if self.names.keys() >= {*keys} and not ("bbox" in self.names and self.is_json):
                self._check_reading(box_format, keys, stated)
                return box_format, {key: self._take(key) for key in keys}
        if "bbox" not in self.names:
            return "", {}
        if not stated and "category_id" not in self.names:
            raise InputError(
                "without COCO's category_id, bbox may be x, y, w, h or x1, y1, x2, y2. "
                "Add a field box_format with the value xywh or xyxy."
            )
        return stated or "xywh", self._split("bbox", _WIDTHS[stated or "xywh"])

    def _check_reading(self, box_format: str, keys: tuple[str, ...], stated: str) -> None:
        columns = ", ".join(keys)
        if stated not in ("", box_format):
            raise InputError(f"box_format is {stated}, but the fields {columns} mean {box_format}.")
        if box_format in ("xywh", "cxcywh") and (angles := self.names.keys() & ANGLE_COLUMNS):
            raise InputError(
                f"{columns} and {min(angles)} may be a rotated box. If so, name them cx, cy, w, h "
                f"and angle; if not, name the last row.{min(angles)}."
            )

    def _constant(self, key: str, choices: tuple[str, ...]) -> str:
        """The value of a field that holds for the whole file; "" if no record has it."""
        value = ""
        cells, first_rows, _ = distinct(self._take(key))
        for row, cell in zip(first_rows.tolist(), cells, strict=True):
            text = str(cell).strip().lower()
            if text and text != value:
                if value or text not in choices:
                    wanted = f"{value}, as before" if value else f"one of {', '.join(choices)}"
                    raise self.numbers.input_error(
                        row, f"{key} must be {wanted}; got {shown(cell)}."
                    )
                value = text
        return value

    def _labels(self, coco: bool, file_name: str) -> tuple[Array, Array]:
        key = "category_id" if coco else next((k for k in ALIASES["label"] if k in self.names), "")
        cells = self._take(key)
        if not cells:
            return self._by_name(self._take(*ALIASES["class_name"]))
        if not key.endswith("_id") and holds_names(key, cells, self.numbers, file_name):
            return self._by_name(cells)
        labels = self.numbers.integers(key, cells)
        key = "" if coco else next((k for k in ALIASES["class_name"] if k in self.names), "")
        names, _, index = distinct(self.columns.get(self.names.get(key, ""), []))
        if not any(names) or not all(isinstance(name, str) for name in names):
            return labels, None
        pairs = {(i, composed(names[n])) for i, n in _pairs(labels, index) if names[n]}
        table = dict(pairs)
        if len(table) != len(pairs) or not all(0 <= label < _MAX_NAMED_LABEL for label in table):
            return labels, None  # They are not names of labels, and stay an extra.
        self._take(key)
        return labels, text_array([table.get(i, "") for i in range(max(table, default=-1) + 1)])

    def _by_name(self, cells: Cells) -> tuple[Array, Array]:
        if not cells:
            return np.zeros(self.count, np.int64), None
        values, first_rows, index = distinct(cells)
        if "" in values:
            raise self.numbers.input_error(first_rows[values.index("")], "the class is missing.")
        self.layout.append("classes by name")
        names, labels = np.unique(
            text_array([composed(str(cell)) for cell in values]), return_inverse=True
        )
        return labels.astype(np.int64)[index], names


def first_rows_of(image_index: Array, count: int) -> Array:
    """Where each image first occurs, if they are numbered in that order."""
    return np.searchsorted(np.maximum.accumulate(image_index), np.arange(count))


def _pairs(labels: Array, index: Array) -> list[tuple[int, int]]:
    """The distinct pairs."""
    used, places = np.unique(labels, return_inverse=True)
    names, places = np.divmod(np.unique(index * len(used) + places), len(used))
    return list(zip(used[places].tolist(), names.tolist(), strict=True))


def split_lists(
    key: str, cells: Cells, width: int | None, numbers: NumberReader
) -> dict[str, Cells]:
    """A column of lists as a column for each element. Without `width`, they are boxes."""
    matrix = cells.matrix() if isinstance(cells, Column) else None
    if matrix is not None and matrix.shape[1] in ([width] if width else BOX_FORMATS):
        return {f"{key}[{i}]": Column.of_floats(column) for i, column in enumerate(matrix.T)}
    lists = list(map(_listed, cells))
    width = width or (len(lists[0]) if len(lists[0]) in BOX_FORMATS else 4)
    for row, values in enumerate(lists):
        if len(values) != width:
            problem = f"must be a list of {width} numbers, got {shown(cells[row])}"
            raise numbers.input_error(
                row, f"{key} {'is missing' if cells[row] == '' else problem}."
            )
    return {f"{key}[{i}]": [values[i] for values in lists] for i in range(width)}


def _listed(cell: Any) -> list[Any]:
    """A JSON list, or one that was written into a cell of text: "[1, 2, 3, 4]" or "1 2 3 4"."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else [cell]
    cell = cell.strip("[]() ")
    return re.split(r"[,;]?\s+|;" if " " in cell else "[,;]", cell) if cell else []


_GAP = re.compile(r"n/?a|none|null|#[a-z/0]+[!?]?", re.IGNORECASE)


def field_warning(boxes: Array, box_format: str, angle: str | None) -> str:
    """A sentence with the fix, or "". `boxes` are the numbers as the file has them."""
    if box_format == "xyxy" and look_like_sizes(boxes):
        return (
            "many boxes have x2 < x1 or y2 < y1. If the last two numbers are width and height, "
            "name the columns x, y, w, h, or give box a field box_format with the value xywh."
        )
    if box_format == "xywh" and look_like_corners(boxes):
        return (
            "every width exceeds x and every height y, as corners would. If they are corners, "
            "name the columns x1, y1, x2, y2, or give bbox a field box_format with the value xyxy."
        )
    if box_format == "rotated" and angle:
        return " ".join(angle_warnings("rotated boxes", boxes[:, 4], angle))
    if box_format == "rotated" and look_like_radians(boxes[:, 4]):
        return (
            "all angles are within one turn in radians, and are read as clockwise degrees. If they "
            "are radians, set angle to cw_radians or ccw_radians. For a command without that "
            "option, first convert the file: `detpost nms --angle ... --iou-threshold null -o "
            "FILE.npz`."
        )
    return ""


def holds_names(key: str, cells: Cells, numbers: NumberReader, file_name: str) -> bool:
    """Whether a column of classes has names. One stray word would renumber every label."""
    if isinstance(cells, Column) and cells.floats(gaps=True) is not None:
        return False
    cells = distinct(cells)[0]
    words = {cell for cell in cells if isinstance(cell, str) and cell}
    names = {word for word in words if numbers.parse(word) is None}
    if not names or all(cell == "" or (isinstance(cell, str) and cell in names) for cell in cells):
        return bool(names)
    if all(map(_GAP.fullmatch, names)):
        return False
    warn(
        f"{key} has numbers and also words such as {shown(min(names))}, so all are read as class "
        "names. If that is right, name the column class_name.",
        file_name,
    )
    return True
