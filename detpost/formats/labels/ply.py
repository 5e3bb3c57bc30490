"""PLY meshes and point clouds, as text or binary."""

import re
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.text import decode_text

_TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4"}
_TYPES |= {"float": "f4", "double": "f8"}
_TYPES |= {np.dtype(code).name: code for code in (*_TYPES.values(), "i8", "u8")}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_END = re.compile(rb"(?m)^[ \t]*end_header[ \t]*(\r?\n|\Z)")


class Mesh(NamedTuple):
    vertices: Array
    """(N, 3) float64, in the file's unit."""
    triangles: Array
    """(T, 3) int64 rows of `vertices`; none unless they were asked for."""


class _Element(NamedTuple):
    name: str
    size: int
    properties: list[tuple[str, str, str]]
    """The name, the type of the length if it is a list, and the type."""


def read_ply(data: bytes, *, faces: bool = False) -> Mesh:
    """A face of more than three corners becomes a fan of triangles."""
    if not re.search(rb"format\s+binary", data[: 2**16]):
        data = decode_text(data).encode()
    if (end := _END.search(data)) is None:
        raise InputError("it is not a PLY file, or is cut short: no line is end_header.")
    order, elements = _header(data[: end.start()].decode(errors="replace"))
    wanted = {"vertex", "face"} if faces else {"vertex"}
    found: dict[str, list[Array]] = {}
    body = _Body(data[end.end() :], order)
    for element in elements:
        if found.keys() < wanted:
            blocks = body.read(element)
            found |= {element.name: blocks} if element.name in wanted else {}
    vertices = found.get("vertex")
    if not vertices or not {"x", "y", "z"} <= set(vertices[0].dtype.names):
        raise InputError("it has no vertices with the properties x, y and z.")
    with np.errstate(invalid="ignore"):
        points = np.vstack([np.column_stack([b[axis] for axis in "xyz"]) for b in vertices])
        return Mesh(points.astype(np.float64), _triangles(found.get("face", []), len(points)))


def _header(text: str) -> tuple[str, list[_Element]]:
    order, elements = None, []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            match line.split():
                case ["format", kind, *_]:
                    order = _BYTE_ORDERS[kind]
                case ["element", name, size] if size.isdecimal():
                    elements.append(_Element(name, int(size), []))
                case ["property", "list", length, kind, name]:
                    elements[-1].properties.append((name, _TYPES[length], _TYPES[kind]))
                case ["property", kind, name]:
                    elements[-1].properties.append((name, "", _TYPES[kind]))
                case ["element" | "property", *_]:
                    raise ValueError
        except (LookupError, ValueError):
            raise InputError(
                f"line {number} of its header is not valid PLY: {line!r:.60}."
            ) from None
    if order is None:
        raise InputError("its header has no line 'format'.")
    return order, elements


class _Body:
    """Text is parsed to float64 and then read as a binary file of that type would be."""

    def __init__(self, data: bytes, order: str) -> None:
        self._order, self._at = order, 0
        try:
            self._data = data if order else np.array(data.split(), float).tobytes()
        except ValueError as error:
            raise InputError(f"its data has a word that is no number: {error!s:.90}.") from None

    def read(self, element: _Element) -> list[Array]:
        """The rows, in runs whose lists have equal lengths. As a rule there is one run."""
        blocks, left, reach = [], element.size if element.properties else 0, element.size
        try:
            while left:
                dtype, lengths = self._next_row(element)
                fitting = (len(self._data) - self._at) // dtype.itemsize
                rows = np.frombuffer(self._data, dtype, max(min(left, reach, fitting), 1), self._at)
                for name in lengths:
                    rows = rows[: np.argmax(rows[name] != rows[name][0]) or len(rows)]
                blocks.append(rows)
                self._at, left, reach = self._at + rows.nbytes, left - len(rows), 2 * len(rows)
        except (ValueError, OverflowError, TypeError):
            raise InputError(
                f"it is cut short or damaged, in its element {element.name}."
            ) from None
        return blocks

    def _next_row(self, element: _Element) -> tuple[Any, list[str]]:
        """Its type, and the fields that are the lengths of its lists."""
        fields: list[Any] = []
        lengths, at = [], self._at
        for name, length_type, value_type in element.properties:
            shape: tuple[int, ...] = ()
            if length_type:
                lengths.append(f"{name} length")
                fields.append((lengths[-1], self._type(length_type)))
                shape = (int(np.frombuffer(self._data, fields[-1][1], 1, at)[0]),)
                at += fields[-1][1].itemsize
            fields.append((name, self._type(value_type), shape))
            at += fields[-1][1].itemsize * (shape[0] if shape else 1)
        return np.dtype(fields), lengths

    def _type(self, code: str) -> np.dtype[Any]:
        return np.dtype(self._order + code if self._order else "f8")


def _triangles(blocks: list[Array], vertex_count: int) -> Array:
    fans = [np.empty((0, 3), np.int64)]
    for block in blocks:
        names = [name for name in block.dtype.names if name in ("vertex_indices", "vertex_index")]
        if not names or block[names[0]].ndim != 2:
            raise InputError("its faces have no list vertex_indices.")
        corners = block[names[0]]
        if not ((corners >= 0) & (corners < vertex_count)).all():
            raise InputError(f"a face has a corner that is none of its {vertex_count:,} vertices.")
        fans += [corners[:, [0, n - 1, n]].astype(np.int64) for n in range(2, corners.shape[1])]
    return np.concatenate(fans)
