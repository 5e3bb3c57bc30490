"""Writing a result's .npz file, from its arrays by name."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from io import BytesIO
from typing import BinaryIO

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.files import can_seek
from detpost.base.npz.npy import is_plain
from detpost.base.npz.writer import npz_bytes, write_npz
from detpost.detections.columns import NEVER_RAGGED, Layout
from detpost.detections.fields import RECORD, follows_images, follows_rows
from detpost.detections.schema import OFFSETS, version_for
from detpost.detections.table import DetectionTable

_SMALL_BYTES = 2**24


def result_bytes(detections: DetectionTable) -> bytes:
    """The bytes that `save` writes, by a short way for a run's thousands of small results."""
    arrays = detections.to_arrays()
    small = sum([array.nbytes for array in arrays.values()]) <= _SMALL_BYTES
    ids = arrays["image_ids"].dtype
    if small and (ids.kind == "U" or ids.str == "<i8") and all(map(_is_stored, arrays.values())):
        return npz_bytes({name: arrays[name] for name in _in_order(arrays)})
    write_whole(file := BytesIO(), detections.columns())
    return file.getvalue()


def _is_stored(array: Array) -> bool:
    """Whether joining would leave the array's type as it is."""
    dtype = array.dtype
    if not dtype.isnative or sys.byteorder != "little":
        return False
    if dtype.kind == "U":
        longest = max(map(len, array.ravel().tolist()), default=1)
        return bool(longest * 4 == dtype.itemsize and longest <= NEVER_RAGGED)
    return dtype.kind in "biuf"


def _in_order(names: Iterable[str]) -> list[str]:
    """The main arrays first, then the extras and offsets by name."""
    return sorted(names, key=lambda name: name if "." in name else "")


def write_whole(file: BinaryIO, columns: Mapping[str, Array]) -> None:
    layout = Layout()
    layout.note(columns)
    write_parts(file, layout, columns, [columns])


def write_parts(
    file: BinaryIO,
    layout: Layout,
    common: Mapping[str, Array],
    parts: Iterable[Mapping[str, Array]],
) -> None:
    """Write the parts that `layout` has noted. How the result was cut into them leaves no trace.

    Of `common`, the arrays that follow neither rows nor images are written, such as `space`.
    """
    if not can_seek(file):
        import shutil
        import tempfile

        with tempfile.TemporaryFile() as scratch:
            write_parts(scratch, layout, common, parts)
            scratch.seek(0)
            shutil.copyfileobj(scratch, file)
        return

    columns = {n: c for n, c in layout.columns().items() if n != f"row.{RECORD}"}
    ends = {name: 0 for name, column in columns.items() if column.is_uneven}
    shapes = {
        name: (column.stored_dtype, (column.size if name in ends else column.length, *column.tail))
        for name, column in columns.items()
    }
    shapes |= {OFFSETS + name: (np.dtype("<i8"), (columns[name].length + 1,)) for name in ends}
    once = {n: a for n, a in common.items() if not follows_rows(n) and not follows_images(n)}
    if "class_names" in once:
        once["class_names"] = np.array(once["class_names"].tolist(), str)
    once["format_version"] = version_for(shapes, once["box_format"])
    shapes |= {name: (a.dtype.newbyteorder("<"), a.shape) for name, a in once.items()}
    for name, (dtype, _) in shapes.items():
        if not is_plain(dtype):
            raise InputError(f"{name} has the type {dtype}; only numbers and text can be saved.")

    def pieces() -> Iterator[dict[str, Array]]:
        yield once | {OFFSETS + name: np.zeros(1, np.int64) for name in ends}
        for part in map(layout.conform, parts):
            piece = {name: part[name] for name in columns}
            for name, end in ends.items():
                piece |= {name: part[name].data, OFFSETS + name: part[name].offsets[1:] + end}
                ends[name] += len(part[name].data)
            yield piece

    write_npz(file, {name: shapes[name] for name in _in_order(shapes)}, pieces())
