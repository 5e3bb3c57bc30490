"""NumPy's .npy layout: a header that is matched and never evaluated, then plain values."""

import math
import re
import sys
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError

MAGIC = b"\x93NUMPY"
_ALIGNMENT = 64
MAX_HEADER_BYTES = 2**16
_MAX_AXES = 32
_DESCR = re.compile(rb"""['"]descr['"]\s*:\s*(?:['"]([^'"]{1,24})['"]|\[)""")
_ORDER = re.compile(rb"""['"]fortran_order['"]\s*:\s*(True|False)""")
_SHAPE = re.compile(rb"""['"]shape['"]\s*:\s*\(([^()]{0,2000})\)""")
_AXIS = re.compile(rb"(-?\d{1,40})L?")
_PLAIN_TYPE = re.compile(r"[<>|=]?(?:[biufc]\d{1,2}|[SU][1-9]\d{0,7}|[Mm]8\[\w{1,2}\])")


class _Header(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    fortran_order: bool
    size: int
    """In bytes; 0 unless the shape is an ordinary one."""


def array_from_npy(buffer: Any) -> Array:
    """The array in the bytes of a .npy file, as a view of them."""
    data = memoryview(buffer)
    (dtype, shape, fortran_order, size), end = read_header(data)
    if not 0 < size == len(data) - end:
        check_size(shape, dtype.itemsize, len(data) - end)
    array = np.ndarray(shape, dtype, buffer, end, order="F" if fortran_order else "C")
    if dtype.kind == "U":
        points = np.frombuffer(buffer, f"{dtype.byteorder}u4", offset=end)
        if points.max(initial=0) > sys.maxunicode:
            raise InputError("its text is not Unicode.")
    return array if array.flags.aligned else array.copy("K")


def read_header(data: bytes | memoryview) -> tuple[_Header, int]:
    """The header that the bytes begin with, and its length."""
    if len(data) < 12 or data[:6] != MAGIC or data[6] not in (1, 2, 3):
        raise InputError("it is not in NumPy's .npy format.")
    begin = 10 if data[6] == 1 else 12
    end = begin + int.from_bytes(data[8:begin], "little")
    if end > min(len(data), MAX_HEADER_BYTES):
        raise InputError("its header is damaged or cut short.")
    return _parse_header(bytes(data[begin:end])), end


def check_size(shape: tuple[int, ...], itemsize: int, present: int) -> None:
    """Refuse a shape that is impossible, or that does not fill exactly the bytes present."""
    if len(shape) > _MAX_AXES:
        raise InputError(f"it has {len(shape)} axes, and at most {_MAX_AXES} are possible.")
    # Axes count even beside one of length 0, since later code loops over them.
    extent = math.prod(axis or 1 for axis in shape) * itemsize
    if min(shape, default=0) < 0 or extent > sys.maxsize:
        raise InputError(f"its shape {shape} is impossible.")
    needed = extent if all(shape) else 0
    if needed != present:
        raise InputError(f"its shape {shape} needs {needed:,} bytes, but it has {present:,}.")
    if not needed:
        limits.ARRAY_BYTES.check(extent, f"its shape {shape} spans {{}} bytes")


@lru_cache(maxsize=256)
def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    text = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': {shape}, }}"
    text += " " * (-(len(text) + 11) % _ALIGNMENT) + "\n"
    return MAGIC + b"\x01\x00" + len(text).to_bytes(2, "little") + text.encode()


def is_plain(dtype: np.dtype[Any]) -> bool:
    """Whether values of this type can be stored without pickle, and read back here."""
    return _PLAIN_TYPE.fullmatch(dtype.str) is not None


@lru_cache(maxsize=256)  # The files of one run mostly repeat the same few headers.
def _parse_header(text: bytes) -> _Header:
    descr, order, shape = _DESCR.search(text), _ORDER.search(text), _SHAPE.search(text)
    if not (descr and order and shape):
        raise InputError("its header is damaged.")
    words = shape[1].replace(b",", b" ").split()
    if not all(map(_AXIS.fullmatch, words)):
        raise InputError("the shape in its header is not a list of whole numbers.")
    axes = tuple(int(word.rstrip(b"L")) for word in words)
    dtype, ordinary = _plain_dtype(descr[1]), len(axes) <= _MAX_AXES and min(axes, default=1) > 0
    return _Header(dtype, axes, order[1] == b"True", math.prod(axes) * dtype.itemsize * ordinary)


def _plain_dtype(descr: bytes | None) -> np.dtype[Any]:
    if descr is None:
        raise InputError("it is a record array. Save each field as an array of its own.")
    name = descr.decode("latin-1")
    if "O" in name:
        raise InputError(
            "it holds Python objects, which are never unpickled. Save plain arrays of numbers "
            "or text; for rows of unequal length, join them and add an image_index."
        )
    if name[1:] == "V2":
        raise InputError(
            "it has an unnamed 2-byte type, as bfloat16 has in NumPy's files. "
            "Save it as float32, or in a .safetensors file."
        )
    try:
        if _PLAIN_TYPE.fullmatch(name):
            return np.dtype(name)
    except TypeError:
        pass
    raise InputError(f"its type {name!r} is neither numbers nor text.")
