"""CSV: a header, then one row for each detection."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.text import encode_text, without_marks
from detpost.detections import Detections
from detpost.detections.fields import POSE_COLUMNS
from detpost.detections.images import IMAGE_EXTENSIONS
from detpost.formats.text import records, rows
from detpost.formats.text.columns import Columns
from detpost.formats.text.extras import extra_fields
from detpost.formats.text.field_names import (
    ALIASES,
    SHAPE_COLUMNS,
    field_key,
    has_geometry,
    known_key,
    own_columns,
)
from detpost.formats.text.fields import Fields
from detpost.formats.text.headers import Header, find_header, find_rows, head_of, no_header
from detpost.formats.text.numbers import NumberReader
from detpost.formats.text.quoting import escape, quoted
from detpost.formats.text.rows import Numbers, Texts, Values
from detpost.formats.text.shapes import own_shape_fields, reserved
from detpost.formats.text.table import read_rows

_EXPECTED = "x1, y1, x2, y2 (or x, y, w, h; cx, cy, w, h; xmin, ymin, xmax, ymax)"
_ADVICE = " Name its columns with --columns, as in image,x1,y1,x2,y2,class or x1=left_px,y1=top_px."
_RETINANET = "image,x1,y1,x2,y2,class"


def recognise(head: str) -> bool:
    """Words between spaces are rather a header on YOLO text, unless one of them is the image."""
    header = find_header(head, has_geometry)
    if header is None:
        return _is_retinanet(head)
    return header.separator != " " or bool(find_header(head, _has_image))


def _has_image(keys: set[str]) -> bool:
    return has_geometry(keys) and any(known_key(key) in ALIASES["image_id"] for key in keys)


def parse(data: bytes, name: str, angle: str | None, columns: Columns | None = None) -> Detections:
    data = without_marks(data)
    head = head_of(data)
    header = None if columns else find_header(head, has_geometry)
    if not header and not columns:
        if not _is_retinanet(head):
            raise no_header(head, _EXPECTED, _ADVICE)
        warn(f"it has no header, and is read as with --columns {_RETINANET}.", name)
        columns = Columns.parse(_RETINANET)
    header = header or _header_for(columns, head)
    table = read_rows(data, header, columns.names if columns else None)
    if not has_geometry(set(table.columns)):
        raise InputError(
            "--columns must name a box, such as x1,y1,x2,y2 or cx,cy,w,h."
            if columns
            else f"the quotes in its header, on line {header.line + 1}, are out of place."
        )
    fields = Fields(table.columns, table.numbers, is_json=False, angle=angle)
    if not fields.count:
        return fields.no_detections()
    detections = fields.detections(name)
    if not (columns and columns.order):
        fields.warn_of_unknown(detections, name)
    source = records.Source(
        "csv", table.header, fields.nameless, table.numbers.mark, fields.angle, not header.titles
    )
    source = source._replace(is_tsv=name.lower().endswith(".tsv"))
    texts = table.texts._replace(spans=table.texts.spans[fields.kept])
    return records.attach(detections, source, texts)


def _header_for(columns: Columns | None, head: str) -> Header:
    """Any line above the rows that has as many cells is the header, whatever it says."""
    assert columns
    sources = {field_key(source) for _, source in columns.sources if not source.isdecimal()}
    if sources and (header := find_header(head, sources.issubset)):
        return header
    if found := find_rows(head, len(columns.order) or None):
        return found[0]
    if header := find_header(head, lambda keys: len(keys) > 3):  # And no rows.
        return header
    raise no_header(head, "that --columns names")


def _is_retinanet(head: str) -> bool:
    """Keras RetinaNet's tables have no header, but a file, the corners and the class."""
    header, cells = find_rows(head) or (None, [])
    if not header or not header.titles or header.separator == " " or len(cells) != 6:
        return False
    numbers = [NumberReader(str).parse(cell) is not None for cell in cells]
    return cells[0].lower().endswith(IMAGE_EXTENSIONS) and numbers[1:] == [True] * 4 + [False]


def write(parts: Iterable[Detections], file: BinaryIO, separator: str = ",") -> None:
    for index, part in enumerate(records.in_runs(parts)):
        columns = _columns(part, separator)
        if not index:
            titles = (quoted(escape(name), separator) for name in columns)
            file.write(encode_text(separator.join(titles) + "\n"))
        file.write(rows.table_rows(list(columns.values()), separator))


def _columns(detections: Detections, separator: str) -> dict[str, Values]:
    def cell(text: str) -> str:
        return quoted(escape(text), separator)

    def each(names: Sequence[str], matrix: Array) -> dict[str, Numbers]:
        return dict(zip(names, map(Numbers, matrix.T), strict=True))

    count = len(detections)
    columns = {
        "image_id": rows.image_ids(detections, cell),
        "label": Numbers(detections.labels.astype(np.int64, copy=False)),
    }
    if detections.class_names is not None:
        columns["class_name"] = rows.class_names(detections).map(cell)
    if not detections.numbered:
        columns["numbered"] = Texts.constant("false", count)
    columns["score"] = Numbers(detections.scores.astype(np.float32, copy=False))
    if detections.boxes is not None:
        columns |= each(own_columns(detections.box_format), detections.boxes.astype(np.float64))
    if detections.poses is not None:
        columns |= each(POSE_COLUMNS, detections.poses.astype(np.float32))
        columns["has_rotation"] = Texts.constant(str(bool(detections.has_rotation)).lower(), count)
    columns["source_index"] = Numbers(detections.source_index.astype(np.int64, copy=False))
    if detections.space != "unknown":
        columns["space"] = Texts.constant(detections.space, count)
    if detections.image_shape is not None:
        shapes = detections.image_shape[detections.image_index]
        columns |= each(SHAPE_COLUMNS, shapes.astype(np.float64))
    more, detections = own_shape_fields(detections)
    for name, values in more.items():
        columns[name] = values.map(cell) if isinstance(values, Texts) else values
    for name, array, _ in extra_fields(detections, reserved(columns)):
        if array.dtype.kind in "UO" and array.ndim == 1:
            columns[name] = Texts.of(list(map(str, array.tolist()))).map(cell)
        elif isinstance(values := rows.json_values(array), Texts):
            columns[name] = values.map(lambda text: quoted(text, separator))
        else:
            columns[name] = values
    return columns
