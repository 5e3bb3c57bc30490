"""The result's .npz file."""

import os
import sys
from collections.abc import Iterable, Iterator
from io import BytesIO
from typing import BinaryIO

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError
from detpost.base.files import FilePath, atomic_output, reading
from detpost.base.npz.npy import is_plain
from detpost.base.npz.reader import read_npz
from detpost.base.npz.writer import npz_bytes, write_npz
from detpost.detections.concatenation import Join, empty_result, image_arrays, row_arrays
from detpost.detections.result import Detections
from detpost.detections.schema import RECORD, from_arrays, to_arrays

_SMALL_BYTES = 2**24


def load(path: FilePath) -> Detections:
    """Open a result's .npz file, as NumPy arrays. Nothing is ever unpickled.

    Raises InputError if the file is damaged, is no result, or is of a later format version.
    """
    with reading(path), open(path, "rb", buffering=0) as file:
        return from_arrays(read_npz(file))


def save(detections: Detections, path: FilePath) -> None:
    if os.fspath(path).lower().endswith((".json", ".jsonl", ".csv", ".txt")):
        raise ConfigError(
            f"save writes an .npz file, which the name {path} would hide. For other formats, save "
            "it as .npz and run `detpost convert`."
        )
    join = Join()
    part = join.note(detections.numpy())
    with atomic_output(path) as file:
        write_result(file, join, [part])


def result_bytes(detections: Detections) -> bytes:
    """The bytes that `save` writes, by a short way for a run's thousands of small results."""
    arrays = to_arrays(detections)
    small = sum([array.nbytes for array in arrays.values()]) <= _SMALL_BYTES
    ids = arrays["image_ids"].dtype
    if small and (ids.kind == "U" or ids.str == "<i8") and all(map(_is_stored, arrays.values())):
        return npz_bytes({name: arrays[name] for name in _in_order(arrays)})
    join, file = Join(), BytesIO()
    write_result(file, join, [join.note(detections.numpy())])
    return file.getvalue()


def _is_stored(array: Array) -> bool:
    """Whether joining would leave the array's type as it is."""
    dtype = array.dtype
    if not dtype.isnative or sys.byteorder != "little":
        return False
    if dtype.kind == "U":
        return bool(max(map(len, array.ravel().tolist()), default=1) * 4 == dtype.itemsize)
    return dtype.kind in "biuf"


def _in_order(names: Iterable[str]) -> list[str]:
    """The main arrays first, then the extras by name."""
    return sorted(names, key=lambda name: name if "." in name else "")


def write_result(file: BinaryIO, join: Join, parts: Iterable[Detections]) -> None:
    """Write the parts that `join` has noted. How the result was cut into them leaves no trace."""
    if not file.seekable() or file.tell():
        import shutil
        import tempfile

        with tempfile.TemporaryFile() as scratch:
            write_result(scratch, join, parts)
            scratch.seek(0)
            shutil.copyfileobj(scratch, file)
        return

    rows, images = join.columns()
    layout = {name: (c.stored_dtype, (join.row_count, *c.tail)) for name, c in rows.items()}
    layout |= {name: (c.stored_dtype, (join.image_count, *c.tail)) for name, c in images.items()}
    common = to_arrays(next(join.conform([empty_result()])))
    common = {name: array for name, array in common.items() if name not in layout}
    layout |= {name: (a.dtype.newbyteorder("<"), a.shape) for name, a in common.items()}
    layout.pop(f"row.{RECORD}", None)
    for name, (dtype, _) in layout.items():
        if not is_plain(dtype):
            raise InputError(f"{name} has the type {dtype}; only numbers and text can be saved.")

    def pieces() -> Iterator[dict[str, Array]]:
        yield common
        for part in join.conform(parts):
            arrays = row_arrays(part) | image_arrays(part)
            yield {name: array for name, array in arrays.items() if name in layout}

    write_npz(file, {name: layout[name] for name in _in_order(layout)}, pieces())
