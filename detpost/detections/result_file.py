"""The result's .npz file."""

from collections.abc import Iterable, Iterator
from typing import BinaryIO

from detpost.backend.arrays import Array
from detpost.detections.files import FilePath, atomic_output, reading
from detpost.detections.joining import Join, empty_result, image_arrays, row_arrays
from detpost.detections.npy import is_plain
from detpost.detections.npz_reader import read_npz
from detpost.detections.npz_writer import write_npz
from detpost.detections.result import Detections
from detpost.detections.schema import RECORD, from_arrays, to_arrays
from detpost.errors import InputError


def load(path: FilePath) -> Detections:
    """Open a result's .npz file, as NumPy arrays. Nothing is ever unpickled.

    Raises InputError if the file is damaged, is no result, or is of a later format version.
    """
    with reading(path), open(path, "rb", buffering=0) as file:
        return from_arrays(read_npz(file))


def save(found: Detections, path: FilePath) -> None:
    join = Join()
    part = join.note(found.numpy())
    with atomic_output(path) as file:
        write_result(file, join, [part])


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

    # The main arrays first, then the extras by name.
    order = sorted(layout, key=lambda name: name if "." in name else "")
    write_npz(file, {name: layout[name] for name in order}, pieces())
