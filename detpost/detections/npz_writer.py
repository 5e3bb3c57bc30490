"""Writes .npz files whose bytes depend on the arrays alone: no clock, no compressor."""

import io
import math
import struct
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from detpost.backend.arrays import Array
from detpost.detections import zip_records as zipped
from detpost.detections.codec import crc32
from detpost.detections.npy import npy_header

Layout = Mapping[str, tuple[np.dtype[Any], tuple[int, ...]]]
"""The type and the whole shape of each array."""

_ZIP64_FROM = 2**31  # Some readers take the 32-bit fields as signed.
_ASSEMBLED_BYTES = 2**20
_VERSION = 45  # ZIP64 may occur.
_MAKER = 3 << 8 | _VERSION  # Unix, so that the next field is a file mode.
_FILE_MODE = 0o100644 << 16
_TIME = (1 << 5 | 1) << 16  # 1980-01-01, the first day that ZIP has.
_COMMON_FIELDS = (_VERSION, zipped.UTF8_NAME, zipped.STORED, _TIME)


class _Member:
    def __init__(self, name: str, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...]):
        data_size = math.prod(shape) * dtype.itemsize
        self.name, self.offset = f"{name}.npy".encode(errors="replace"), offset
        self.npy_header = npy_header(dtype, shape)
        self.size = len(self.npy_header) + data_size
        self.crc = crc32(self.npy_header)
        self.cursor = offset + len(self.local_header())
        self.end = self.cursor + data_size

    def local_header(self) -> bytes:
        fields, extra = self._fields([self.size, self.size])
        header = zipped.LOCAL.pack(zipped.LOCAL_SIGNATURE, *fields[:-1], len(extra))
        return header + self.name + extra + self.npy_header

    def central_header(self) -> bytes:
        fields, extra = self._fields([self.size, self.size, self.offset])
        rest = (len(extra), 0, 0, 0, _FILE_MODE, fields[-1])
        header = zipped.CENTRAL.pack(zipped.CENTRAL_SIGNATURE, _MAKER, *fields[:-1], *rest)
        return header + self.name + extra

    def _fields(self, values: list[int]) -> tuple[list[int], bytes]:
        """The fields that both headers share, then the offset; and the extra field."""
        size, offset, extra = self.size, self.offset, b""
        if max(size, offset) >= _ZIP64_FROM:
            size = offset = zipped.SEE_ZIP64
            extra = struct.pack(f"<HH{len(values)}Q", zipped.ZIP64_TAG, 8 * len(values), *values)
        return [*_COMMON_FIELDS, self.crc, size, size, len(self.name), offset], extra


def write_npz(file: BinaryIO, layout: Layout, pieces: Iterable[Mapping[str, Array]]) -> None:
    """Write arrays that arrive in pieces along their first axis, to a new, seekable file."""
    members, end = {}, 0
    for name, (dtype, shape) in layout.items():
        members[name] = _Member(name, end, dtype, shape)
        end = members[name].end

    # A small file is put together in memory, where seeking is free.
    target, file = file, io.BytesIO() if end <= _ASSEMBLED_BYTES else file
    for piece in pieces:
        for name, array in piece.items():
            member = members[name]
            data = np.ascontiguousarray(array, layout[name][0]).reshape(-1).view(np.uint8).data
            if data:
                file.seek(member.cursor)
                file.write(data)
                member.cursor += len(data)
                member.crc = crc32(data, member.crc)

    for member in members.values():
        file.seek(member.offset)
        file.write(member.local_header())
    directory = b"".join(member.central_header() for member in members.values())
    file.seek(end)
    file.write(directory + _end_records(len(members), len(directory), end))
    if file is not target:
        file.seek(0)
        target.write(file.read())


def small_npz(arrays: Mapping[str, Array]) -> bytes:
    """What `write_npz` writes for whole arrays of under 2 GB in all, without its seeking."""
    body: list[bytes] = []
    directory: list[bytes] = []
    offset = 0
    for key, array in arrays.items():
        name = f"{key}.npy".encode(errors="replace")
        data = npy_header(array.dtype, array.shape) + array.tobytes()
        fields = (*_COMMON_FIELDS, crc32(data), len(data), len(data), len(name), 0)
        central = (zipped.CENTRAL_SIGNATURE, _MAKER, *fields, 0, 0, 0, _FILE_MODE, offset)
        body += (zipped.LOCAL.pack(zipped.LOCAL_SIGNATURE, *fields), name, data)
        directory += (zipped.CENTRAL.pack(*central), name)
        offset += zipped.LOCAL.size + len(name) + len(data)
    listing = b"".join(directory)
    return b"".join([*body, listing, _end_records(len(arrays), len(listing), offset)])


def _end_records(count: int, size: int, offset: int) -> bytes:
    records = b""
    if offset + size >= _ZIP64_FROM or count >= 0xFFFF:
        start = (zipped.END64_SIGNATURE, zipped.END64.size - 12, _MAKER, _VERSION)
        records += zipped.END64.pack(*start, 0, 0, count, count, size, offset)
        records += zipped.LOCATOR64.pack(zipped.LOCATOR64_SIGNATURE, 0, offset + size, 1)
        count, size, offset = 0xFFFF, zipped.SEE_ZIP64, zipped.SEE_ZIP64
    return records + zipped.END.pack(zipped.END_SIGNATURE, 0, 0, count, count, size, offset, 0)
