"""Parquet: the columns of CSV, with their types. Needs pyarrow.

What a table of rows has no place for, such as images without detections, is in the file's
metadata, as the .npz file of the result without its rows.
"""

import base64
import io
import json
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any, BinaryIO

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.npz.reader import read_npz
from detpost.base.text import encode_text
from detpost.detections import Detections, Ragged, concatenate
from detpost.detections.classes import classes_of
from detpost.detections.fields import JSON_SUFFIX, POSE_COLUMNS
from detpost.detections.images import on_images
from detpost.detections.result_file import write_whole
from detpost.formats.text import records, shapes
from detpost.formats.text.cells import ArrayColumn, Cells
from detpost.formats.text.columns import Columns
from detpost.formats.text.extras import extra_fields
from detpost.formats.text.field_names import SHAPE_COLUMNS, own_columns
from detpost.formats.text.fields import Fields
from detpost.formats.text.numbers import NumberReader

_METADATA = b"detpost"
_ROWS_OF_A_GROUP, _ROWS_OF_A_BATCH = 2**17, 2**14


def _pyarrow() -> Any:
    try:
        import_module("pyarrow.parquet")
    except ImportError:
        raise InputError("Parquet needs pyarrow: pip install 'detpost[parquet]'.") from None
    return import_module("pyarrow")


def parse(data: bytes, name: str, angle: str | None, columns: Columns | None = None) -> Detections:
    pa = _pyarrow()
    try:
        table, metadata = _read(pa, data)
        cells = {
            title: _cells(pa, column)
            for title, column in zip(table.column_names, table.columns, strict=True)
        }
        frame = _frame(metadata) if metadata else None
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"it is not a whole Parquet file: {' '.join(str(error).split())}"
        ) from None
    if len(cells) != table.num_columns or not cells:
        raise InputError("its columns must have distinct names.")
    cells = columns.renamed(cells) if columns else cells
    fields = Fields(cells, NumberReader(lambda row: f"row {row + 1}"), is_json=True, angle=angle)
    if not table.num_rows:
        return fields.no_detections() if frame is None else frame
    detections = fields.detections(name)
    if not (columns and columns.order):
        fields.warn_of_unknown(detections, name)
    for title, column in fields.columns.items():  # The extras keep their types.
        if isinstance(column, ArrayColumn) and title.removeprefix("row.") in detections.row_extras:
            detections.row_extras[title.removeprefix("row.")] = column.array
    detections = detections if frame is None else _in_frame(detections, frame)
    source = records.Source("parquet", angle=fields.angle)
    return (
        records.attach(detections, source, [""] * len(detections))
        if fields.angle
        else detections.ranked()
    )


def _read(pa: Any, data: bytes) -> tuple[Any, bytes]:
    about = pa.parquet.read_metadata(pa.BufferReader(data))
    limits.ARRAY_COUNT.check(about.num_columns, "it has {} columns")
    # Asking for the sizes of single columns would end the process if they are damaged.
    groups = [about.row_group(index) for index in range(about.num_row_groups)]
    sizes = (max(8 * about.num_columns * g.num_rows, g.total_byte_size, 0) for g in groups)
    limits.check_inflation(sum(sizes), len(data))
    # A long text that many rows share is then held once.
    texts = [f.name for f in about.schema.to_arrow_schema() if str(f.type).endswith("string")]
    file = pa.parquet.ParquetFile(pa.BufferReader(data), metadata=about, read_dictionary=texts)
    batches, size = [], 0
    for batch in file.iter_batches(_ROWS_OF_A_BATCH):  # Lists may be longer than they look.
        size += sum(column.nbytes for column in batch if not pa.types.is_dictionary(column.type))
        limits.check_inflation(size, len(data))
        batches.append(batch)
    table = pa.Table.from_batches(batches, file.schema_arrow)
    table.validate(full=True)
    return table, (about.metadata or {}).get(_METADATA, b"")


def _cells(pa: Any, column: Any) -> Cells:
    column = column.unify_dictionaries().combine_chunks()
    if pa.types.is_dictionary(column.type):
        values = np.fromiter([*_cells(pa, pa.chunked_array([column.dictionary])), ""], object)
        return [*values[column.indices.cast("int64").fill_null(-1).to_numpy()].tolist()]
    if (array := _numbers(pa, column)) is not None:
        return ArrayColumn(array)
    if pa.types.is_temporal(column.type) or pa.types.is_decimal(column.type):
        column = column.cast("string")
    return ["" if value is None else value for value in column.to_pylist()]


def _numbers(pa: Any, column: Any) -> Array:
    """None unless the values are numbers, or lists of them of one shape, and none is null."""
    shape = [len(column)]
    while not column.null_count and len(column) and hasattr(column, "value_lengths"):
        lengths = column.value_lengths().to_numpy()
        if np.ptp(lengths) or pa.types.is_map(column.type):
            return None
        shape, column = [*shape, int(lengths[0])], column.flatten()
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if column.null_count or not is_number:
        return None
    array = column.to_numpy(writable=True, zero_copy_only=False).reshape(shape)
    return None if array.dtype.kind == "u" and array.max(initial=0) >= 2**63 else array


def _frame(metadata: bytes) -> Detections:
    return Detections.from_arrays(read_npz(io.BytesIO(base64.b64decode(metadata))))


def _in_frame(detections: Detections, frame: Detections) -> Detections:
    """The metadata counts only where it agrees with the rows, which may have been edited."""
    if frame.boxes is not None and detections.boxes is not None:
        with np.errstate(over="ignore"):
            narrow = detections.boxes.astype(frame.boxes.dtype)
        detections.boxes = (
            narrow if np.array_equal(narrow, detections.boxes, True) else detections.boxes
        )
    if classes_of(detections).items() <= classes_of(frame).items() and detections.numbered:
        detections = detections.replace(class_names=frame.class_names, numbered=frame.numbered)
    places = {image_id: row for row, image_id in enumerate(frame.image_ids.tolist())}
    rows = np.array([places.get(each, -1) for each in detections.image_ids.tolist()], np.int64)
    own, sizes = detections.image_shape, frame.image_shape
    if (rows < 0).any():
        return detections
    if own is not None and (sizes is None or not np.array_equal(own, sizes[rows], True)):
        return detections
    moved = on_images(detections.ranked(), frame.image_ids, rows)
    return moved.replace(image_shape=sizes, image_extras=frame.image_extras)


def write(parts: Iterable[Detections], file: BinaryIO) -> None:
    pa, frames = _pyarrow(), []

    def tables() -> Iterator[Any]:
        for part in map(records.forget, parts):
            frames.append(part.take(np.zeros(0, np.int64)))
            yield pa.table(_columns(pa, part))

    held = [next(remaining := tables())]
    count = held[0].num_rows
    with pa.parquet.ParquetWriter(file, held[0].schema) as writer:

        def write_groups(table: Any) -> None:
            for start in range(0, table.num_rows, _ROWS_OF_A_GROUP):
                writer.write_table(table[start : start + _ROWS_OF_A_GROUP].combine_chunks())

        for table in remaining:
            held.append(table)
            count += table.num_rows
            if count >= _ROWS_OF_A_GROUP:  # Joining at every part would take quadratic time.
                whole, count = pa.concat_tables(held), count % _ROWS_OF_A_GROUP
                write_groups(whole[: whole.num_rows - count])
                held = [whole[whole.num_rows - count :]]
        write_groups(pa.concat_tables(held))
        write_whole(frame := io.BytesIO(), concatenate(frames).replace(row_extras={}).columns())
        writer.add_key_value_metadata({_METADATA: base64.b64encode(frame.getvalue())})


def _columns(pa: Any, detections: Detections) -> dict[str, Any]:
    def everywhere(value: object) -> Array:
        return np.full(len(detections), value)

    columns = {"image_id": detections.image_ids[detections.image_index], "label": detections.labels}
    if detections.class_names is not None:
        columns["class_name"] = np.array(detections.label_names(), object)
    columns["score"] = detections.scores
    if detections.boxes is not None:
        columns.update(zip(own_columns(detections.box_format), detections.boxes.T, strict=True))
    if detections.poses is not None:
        columns.update(zip(POSE_COLUMNS, detections.poses.T, strict=True))
        columns["has_rotation"] = everywhere(bool(detections.has_rotation))
    columns["source_index"] = detections.source_index
    if detections.space != "unknown":
        columns["space"] = everywhere(detections.space)
    if detections.image_shape is not None:
        sizes = detections.image_shape[detections.image_index]
        columns.update(zip(SHAPE_COLUMNS, sizes.T, strict=True))
    if detections.keypoints is not None:
        columns[shapes.KEYPOINTS] = detections.keypoints
    if detections.keypoints is not None or detections.masks is not None:
        columns[shapes.VERSION] = everywhere(2)
    for name, array, is_json in extra_fields(detections, shapes.reserved(columns)):
        columns[name + JSON_SUFFIX * is_json] = array
    arrays = {encode_text(name).decode(): _arrow(pa, array) for name, array in columns.items()}
    if detections.masks is not None:
        kind = pa.struct([("size", pa.list_(pa.int64())), ("counts", pa.string())])
        texts = shapes.mask_texts(shapes.without_outlines(detections))
        arrays[shapes.SEGMENTATION] = pa.array([json.loads(text or "null") for text in texts], kind)
    return arrays


def _arrow(pa: Any, array: Array) -> Any:
    if isinstance(array, Ragged) and not array.is_text:
        return pa.LargeListArray.from_arrays(array.offsets, _arrow(pa, array.data))
    if array.ndim > 1:
        values = _arrow(pa, array.reshape(len(array) * array.shape[1], *array.shape[2:]))
        return pa.LargeListArray.from_arrays(np.arange(len(array) + 1) * array.shape[1], values)
    if array.dtype.kind in "UO":
        texts = [encode_text(str(text)) for text in array.tolist()]
        return pa.array(texts, pa.large_binary()).cast(pa.large_string())
    kind = np.float64 if array.dtype.itemsize > 8 else array.dtype.newbyteorder("=")
    return pa.array(np.ascontiguousarray(array, kind))
