"""Reading any input."""

import inspect
import io
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from detpost.backend.boxes import ANGLES
from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError
from detpost.base.files import FilePath, reading
from detpost.base.npz.npy import MAGIC
from detpost.base.text import as_utf8, plain_name, read_bytes, read_stream
from detpost.detections import Detections
from detpost.detections.schema import check_version
from detpost.formats.catalog import FORMATS, Format, folder_format, formats_of, named_format
from detpost.formats.text import records
from detpost.formats.text.columns import Columns
from detpost.ops.box_options import GIVEN_ANGLE

STANDARD_INPUT = "-"


def read_arrays(
    path: FilePath, format: str | None = None, angle: str | None = None, columns: str | None = None
) -> dict[str, Array]:
    """The NumPy arrays of a file, of a folder that is one input, or of standard input ("-").

    Detections in a text format come as the arrays of a result's .npz file. Without `format`, the
    extension and then the content decide. Every fault is an InputError that names the file.

    `angle` is the unit of the rotated boxes in a text file that detpost did not write. They come
    in clockwise degrees, like any result's. `columns` says what the columns of a text file hold,
    as --columns does. A file whose name ends in .gz or .xz is inflated.
    """
    with reading(display_name(path)):
        content = _read(path, format, angle, columns)
        if isinstance(content, Detections):
            converted = angle and any(source.angle for source in records.sources(content))
            return content.to_arrays() | ({GIVEN_ANGLE: np.array(angle)} if converted else {})
        check_version(content)
        return dict(content)


def read_detections(
    path: FilePath, format: str | None = None, columns: str | None = None
) -> Detections:
    """The result in any input that `read_arrays` takes."""
    return read(path, format=format, columns=columns)


def read(
    path: FilePath,
    *,
    format: str | None = None,
    columns: str | None = None,
    angle: str | None = None,
) -> Detections:
    """The detections in a file of any format, or in a folder that is one input, as NumPy arrays.

    Without `format`, the extension and then the content decide. `columns` names the columns of a
    table, as in "image=tile,score=p". `angle` is the unit of another program's rotated boxes.
    Raises InputError, which names the file and the line or record.
    """
    if angle not in (None, *ANGLES):
        raise ConfigError(f"angle must be one of {', '.join(ANGLES)}; got {angle!r}.")
    with reading(display_name(path)):
        content = _read(path, format, angle, columns)
        return content if isinstance(content, Detections) else Detections.from_arrays(content)


def read_content(path: FilePath, format: str | None = None) -> Detections | dict[str, Array]:
    """The detections of a text format or of Parquet, and otherwise the arrays, unchecked."""
    with reading(display_name(path)):
        content = _read(path, format, None, None)
        return content if isinstance(content, Detections) else dict(content)


def display_name(path: FilePath) -> FilePath:
    return "standard input" if path == STANDARD_INPUT else path


def _read(path: FilePath, format: str | None, angle: str | None, columns: str | None) -> Any:
    """Detections, or a dict of arrays."""
    given = getattr(format, "columns", None) if columns is None else Columns.parse(columns)
    given = None if given is None else given._replace(angle=angle)
    candidates = [named_format(format)] if format else formats_of(path)
    if path != STANDARD_INPUT and os.path.isdir(path):
        chosen = _folder_module(path, format)
        return _with_columns(chosen.module.read_folder, given if chosen.text else None)(path)
    with _open(path) as file:
        candidates = candidates or _binary_formats(_head(file))
        is_binary = bool(candidates) and not candidates[0].text
        if is_binary and not candidates[0].named_fields:
            return candidates[0].module.read(file)
        data = read_bytes(file, limits.ARRAY_BYTES) if is_binary else _text(file, bool(candidates))
    name = "stdin" if path == STANDARD_INPUT else os.path.basename(plain_name(path))
    chosen = candidates[0] if format or is_binary else _text_format(data, candidates)
    parse = _with_columns(chosen.module.parse, given)
    return parse(data, name, angle) if chosen.named_fields else parse(data.decode(), name)


def _with_columns(reader: Callable[..., Any], columns: Columns | None) -> Callable[..., Any]:
    """A text format's `parse` or `read_folder` asks for --columns by having that argument."""
    if columns is None:
        return reader
    if "columns" not in inspect.signature(reader).parameters:
        raise InputError("its format has no columns for --columns to name.")
    return partial(reader, columns=columns)


def _folder_module(path: FilePath, format: str | None) -> Format:
    name = format or folder_format(path)
    if name is None or not hasattr(named_format(name).module, "read_folder"):
        raise InputError(
            "it is a folder, but not one of .npy arrays, labels or text files. "
            "To merge the results in it, use `detpost convert FOLDER -o FILE`."
        )
    return named_format(name)


@contextmanager
def _open(path: FilePath) -> Iterator[BinaryIO]:
    """A seekable file, even for a pipe."""
    if path == STANDARD_INPUT:
        if sys.stdin is None:
            raise InputError("it is closed.")
        yield _in_memory(sys.stdin.buffer)
    elif plain_name(path) != os.fspath(path):
        inflated = io.BytesIO(read_bytes(path))
        inflated.name = os.fspath(path)  # Label formats name their images after the file.
        yield inflated
    else:
        with open(path, "rb", buffering=0) as file:
            yield file if file.seekable() else _in_memory(file)


def _in_memory(stream: BinaryIO) -> BinaryIO:
    return io.BytesIO(read_stream(stream, limits.ARRAY_BYTES))


def _head(file: BinaryIO) -> bytes:
    """Enough to tell a binary format by. Leaves the file at its start."""
    file.seek(0)
    head = file.read(512)
    file.seek(0)
    return head


def _text(file: BinaryIO, is_named_as_text: bool) -> bytes:
    try:
        return as_utf8(read_bytes(file))
    except InputError as error:
        known = ", ".join(each.extensions[0] for each in FORMATS.values() if not each.text)
        neither = f"it is not text, nor in a binary format that detpost reads ({known}): "
        problem = f"{'' if is_named_as_text else neither}{error}"
        raise InputError(foreign_file(_head(file)) or problem) from None


def _binary_formats(head: bytes) -> list[Format]:
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return [FORMATS["pt" if b"/data.pkl" in head else "npz"]]
    if head.startswith(b"PAR1\x15"):
        return [FORMATS["parquet"]]
    if head.startswith(MAGIC):
        return [FORMATS["npy"]]
    if head[4:9] == b"\0\0\0\0{":
        return [FORMATS["safetensors"]]
    return []


def _text_format(data: bytes, candidates: list[Format]) -> Format:
    """The format of a text, among those that its extension allows."""
    names = [format.name for format in candidates if not format.labels]
    head = data[: 2**16].decode(errors="ignore").lstrip()
    if not names and re.search(r"(?m)^stages:", head):
        raise InputError("it is a config, not an input. Pass it with --config.")
    if names in (["dota"], ["voc-results"], ["geojson"]) or (names and not head):
        return candidates[0]
    if re.match(
        r'\{[^[]*"(type"\s*:\s*"FeatureCollection"|features"\s*:\s*\[\s*\{\s*"(type|geometry)")',
        head,
    ):
        return FORMATS["geojson"]
    if not head or re.match(r'\{\s*"|\[\s*[]{]', head):
        return FORMATS["jsonl" if FORMATS["jsonl"].module.recognise(data) else "coco"]
    if names in (["coco"], ["jsonl"]):
        return candidates[0]
    if FORMATS["bop"].module.recognise(head):
        return FORMATS["bop"]
    if "csv" in names or FORMATS["csv"].module.recognise(head):
        return FORMATS["csv"]
    from detpost.formats.text.lines import format_of_lines

    return FORMATS[format_of_lines(head) or "yolo"]


_OUTPUTS = "detpost reads the arrays that a network puts out; detpost.dump saves them."
_PICTURE = f"{_OUTPUTS} A folder of photographs goes to --images."
_RESAVE = "Load it, and save its arrays with numpy.savez."
_UNPACK = "Unpack it first."
# How each kind begins, what it is, and the advice.
_KINDS = (
    (rb"\xff\xd8\xff", "a JPEG image", _PICTURE),
    (rb"\x89PNG", "a PNG image", _PICTURE),
    (rb"GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0", "an image", _PICTURE),
    (rb"RIFF....AVI |....ftyp|\x1aE\xdf\xa3", "a video or an image", _OUTPUTS),
    (rb"\x08[\x03-\x1f]\x12", "an ONNX model", _OUTPUTS),
    (rb"\x80[\x02-\x05]", "a pickle, which detpost never loads", _RESAVE),
    (rb"\x89HDF|MATLAB ", "an HDF5 or MATLAB file", _RESAVE),
    (rb"PAR1", "a Parquet file", "End its name in .parquet."),
    (rb"ARROW1|\xd0\xcf\x11\xe0", "a table in a binary format", "Save it as CSV or Parquet."),
    (rb"\x1f\x8b|\xfd7zXZ", "compressed", "Unpack it, or end its name in .gz or .xz."),
    (rb"BZh\d|\x28\xb5\x2f\xfd|7z\xbc\xaf", "compressed", _UNPACK),
    (rb".{257}ustar", "a tar archive", _UNPACK),
)


def foreign_file(head: bytes) -> str:
    """For a file that does not decode: a sentence on what it is, or "" if it may be text."""
    for start, kind, advice in _KINDS:
        if re.match(start, head, re.DOTALL):
            return f"it is {kind}. {advice}"
    return ""
