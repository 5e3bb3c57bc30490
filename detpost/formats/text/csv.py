"""CSV: a header, then one row for each detection."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

import numpy as np

from detpost.base.arrays import Array
from detpost.base.text import encode_text
from detpost.detections import Detections
from detpost.formats.text import records, rows
from detpost.formats.text.extras import extra_fields
from detpost.formats.text.field_names import (
    ALIASES,
    POSE_COLUMNS,
    RESERVED,
    SHAPE_COLUMNS,
    has_geometry,
    own_columns,
)
from detpost.formats.text.fields import Fields
from detpost.formats.text.rows import Numbers, Texts, Values
from detpost.formats.text.table import escape, find_header, quoted, read_table


def recognise(head: str) -> bool:
    """Words between spaces are rather a header on YOLO text, unless one of them is the image."""
    header = find_header(head, has_geometry)
    named = find_header(
        head, lambda keys: has_geometry(keys) and not keys.isdisjoint(ALIASES["image_id"])
    )
    return header is not None and (header[1] != " " or named is not None)


def parse(data: bytes, name: str, angle: str | None) -> Detections:
    expected = "x1, y1, x2, y2 (or x, y, w, h; cx, cy, w, h; xmin, ymin, xmax, ymax)"
    table = read_table(data, has_geometry, expected)
    fields = Fields(table.columns, table.numbers, is_json=False, angle=angle)
    if not len(table.texts.spans):
        return fields.no_detections()
    detections = fields.detections(name)
    source = records.Source("csv", table.header, fields.nameless, table.numbers.mark, fields.angle)
    return records.attach(detections, source, table.texts)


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
    for name, array, _ in extra_fields(detections, RESERVED):
        if array.dtype.kind in "UO" and array.ndim == 1:
            columns[name] = Texts.of(list(map(str, array.tolist()))).map(cell)
        elif isinstance(values := rows.json_values(array), Texts):
            columns[name] = values.map(lambda text: quoted(text, separator))
        else:
            columns[name] = values
    return columns
