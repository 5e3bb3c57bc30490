"""The vertices of a PLY file, in text or binary."""

from pathlib import Path

import numpy as np

from detpost.backend.arrays import Array
from detpost.errors import InputError
from detpost.text import decode_text

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in _TYPES.values()}
_BYTE_ORDERS = {"ascii": None, "binary_little_endian": "<", "binary_big_endian": ">"}


def read_vertices(path: Path) -> Array:
    """(N, 3) float64, in the file's unit."""
    data = path.read_bytes()
    binary = b"format binary" in data[:1000]
    header, _, body = (data if binary else decode_text(data).encode()).partition(b"end_header")
    body = body.removeprefix(b"\r").removeprefix(b"\n")
    try:
        lines = [line.split() for line in header.decode(errors="replace").splitlines()]
        order = _BYTE_ORDERS[next(words[1] for words in lines if words[:1] == ["format"])]
        start, *others = (row for row, words in enumerate(lines) if words[:1] == ["element"])
        _, element, size = lines[start]
        own = lines[start : min(others, default=len(lines))]
        types = {words[2]: _TYPES[words[1]] for words in own if words[:1] == ["property"]}
        count = int(size)
        if element != "vertex" or not 0 < count <= len(body):
            raise ValueError
        if order is None:
            values = np.array(body.split()[: count * len(types)], float).reshape(count, len(types))
            return values[:, [list(types).index(axis) for axis in "xyz"]]
        vertices = np.frombuffer(
            body, [(name, order + code) for name, code in types.items()], count
        )
        return np.stack([vertices[axis] for axis in "xyz"], axis=1).astype(float)
    except (ValueError, LookupError, StopIteration):
        raise InputError(
            "it is cut short, or is not a PLY file that begins with vertices of x, y and z."
        ) from None
