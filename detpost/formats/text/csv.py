"""CSV: a header, then one row for each detection."""

from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np

from detpost.base.text import encode_text
from detpost.detections import Detections
from detpost.formats.text import records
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
from detpost.formats.text.json_records import json_values
from detpost.formats.text.numbers import float32_texts
from detpost.formats.text.table import csv_text, escape, find_header, read_table


def recognise(head: str) -> bool:
    """Words between spaces are rather a header on YOLO text, unless one of them is the image."""
    header = find_header(head, has_geometry)
    named = find_header(
        head, lambda keys: has_geometry(keys) and not keys.isdisjoint(ALIASES["image_id"])
    )
    return header is not None and (header[1] != " " or named is not None)


def parse(text: str, name: str, angle: str | None) -> Detections:
    expected = "x1, y1, x2, y2 (or x, y, w, h; cx, cy, w, h; xmin, ymin, xmax, ymax)"
    table = read_table(text, has_geometry, expected)
    fields = Fields(table.columns, table.numbers, is_json=False, angle=angle)
    if not table.texts:
        return fields.no_detections()
    detections = fields.detections(name)
    source = records.Source("csv", table.header, fields.nameless, table.numbers.mark, fields.angle)
    return records.attach(detections, source, table.texts)


def write(parts: Iterable[Detections], file: BinaryIO, separator: str = ",") -> None:
    for index, part in enumerate(records.in_runs(parts)):
        columns = _columns(part)
        header = [] if index else [map(escape, columns)]
        rows = zip(*columns.values(), strict=True)
        file.write(encode_text(csv_text([*header, *rows], separator)))


def _columns(detections: Detections) -> dict[str, Sequence[Any]]:
    columns: dict[str, Sequence[Any]] = {}
    ids = records.row_ids(detections)
    columns["image_id"] = list(map(escape, ids)) if detections.image_ids.dtype.kind == "U" else ids
    columns["label"] = detections.labels.tolist()
    if detections.class_names is not None:
        columns["class_name"] = list(map(escape, detections.label_names()))
    columns["score"] = float32_texts(detections.scores).tolist()
    if detections.boxes is not None:
        names = own_columns(detections.box_format)
        columns.update(zip(names, detections.boxes.T.tolist(), strict=True))
    if detections.poses is not None:
        columns.update(zip(POSE_COLUMNS, float32_texts(detections.poses).T.tolist(), strict=True))
        columns["has_rotation"] = ["true" if detections.has_rotation else "false"] * len(detections)
    columns["source_index"] = detections.source_index.tolist()
    if detections.space != "unknown":
        columns["space"] = [detections.space] * len(detections)
    if detections.image_shape is not None:
        shapes = detections.image_shape[detections.image_index].astype(np.float64)
        columns.update(zip(SHAPE_COLUMNS, shapes.T.tolist(), strict=True))
    for name, array, _ in extra_fields(detections, RESERVED):
        is_text = array.dtype.kind in "UO" and array.ndim == 1
        texts = [escape(str(text)) for text in array.tolist()] if is_text else json_values(array)
        columns[name] = texts
    return columns
