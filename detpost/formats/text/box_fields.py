"""Which fields of a record are its box, and of which kind."""

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.formatting import listing
from detpost.detections.fields import ALL_BOX_FORMATS, BOX_FORMATS
from detpost.formats.text.cells import Cells
from detpost.formats.text.field_names import ANGLE_COLUMN, BOX_COLUMNS, BOX_LISTS
from detpost.formats.text.named_cells import NamedCells, listed, split_lists
from detpost.formats.text.numbers import shown
from detpost.ops.input_checks import (
    angle_warnings,
    look_like_corners,
    look_like_radians,
    look_like_sizes,
)

WIDTHS = {name: width for width, name in ALL_BOX_FORMATS.items()} | {"xywh": 4, "cxcywh": 4}

Box = tuple[str, dict[str, Cells]]
"""A box format, and a column for each of its numbers."""


def take_box(fields: NamedCells) -> Box:
    """No columns if the records have no box."""
    stated = fields.constant("box_format", tuple(WIDTHS))
    fields.layout += [stated] if stated in ("xywh", "cxcywh") else []
    key = fields.first(*BOX_LISTS)
    lists_first = key == "box" or (key == "bbox" and fields.is_json)
    if not lists_first and (box := _from_columns(fields, stated))[1]:
        return box
    if not key:
        return "", {}
    cells = fields.take(key)
    if isinstance(cells[0], dict):
        return _from_mappings(key, cells, fields, stated)
    box_format = stated or BOX_LISTS[key] or _format_of(key, len(listed(cells[0])), fields)
    return box_format, split_lists(key, cells, WIDTHS[box_format], fields.numbers)


def _format_of(key: str, length: int, fields: NamedCells) -> str:
    if length == 5:
        raise InputError(
            f'{key} has 5 numbers. For cx, cy, w, h, angle, add "box_format": "rotated"; '
            "for x1, y1, x2, y2, score, give the score a field of its own."
        )
    if key == "box":
        return BOX_FORMATS.get(length, "xyxy")
    if key != "bbox" or "category_id" not in fields.names:
        raise InputError(
            f"without COCO's category_id, {key} may be x, y, w, h or x1, y1, x2, y2. "
            f"Add a field box_format with the value xywh or xyxy; or pass --columns box={key} for "
            f"corners, and --columns bbox_xywh={key} for sizes."
        )
    return "xywh"


def _from_columns(fields: NamedCells, stated: str) -> Box:
    for box_format, keys in BOX_COLUMNS:
        if fields.names.keys() >= {*keys}:
            columns = ", ".join(fields.names[key] for key in keys)
            if stated not in ("", box_format):
                raise InputError(
                    f"box_format is {stated}, but the fields {columns} mean {box_format}."
                )
            angle = fields.first(*filter(ANGLE_COLUMN.fullmatch, fields.names))
            if angle and box_format in ("xywh", "cxcywh"):
                raise InputError(
                    f"{columns} and {angle} may be a rotated box. If so, name them cx, cy, w, h "
                    f"and angle; if not, name the last row.{angle}. --columns can do either."
                )
            return box_format, {fields.names[key]: fields.take(key) for key in keys}
    return "", {}


def _from_mappings(key: str, cells: Cells, fields: NamedCells, stated: str) -> Box:
    first = cells[0]
    for row, cell in enumerate(cells):
        if not isinstance(cell, dict) or cell.keys() != first.keys() or not cell:
            wanted = f"have {listing(list(first), 8)}, as before" if row else "have numbers"
            raise fields.numbers.input_error(row, f"{key} must {wanted}; got {shown(cell)}.")
    inner = {name: [cell[name] for cell in cells] for name in first}
    box_format, columns = _from_columns(NamedCells(inner, fields.numbers, is_json=True), stated)
    if not columns:
        raise InputError(
            f"{key} has {listing(list(first), 8)}. Expected x1, y1, x2, y2, or x, y, width, height."
        )
    fields.layout.append(f"{key} as {box_format} by name")
    return box_format, columns


def box_warning(boxes: Array, box_format: str, angle: str | None) -> str:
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
