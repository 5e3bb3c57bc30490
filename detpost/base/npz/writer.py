"""Writes .npz files whose bytes depend on the arrays alone: no clock, no compressor."""

import io
import math
import struct
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from detpost.base.arrays import Array
from detpost.base.npz import zip as zipped
from detpost.base.npz.npy import npy_header
from detpost.base.npz.zip import crc32

Layout = Mapping[str, tuple[np.dtype[Any], tuple[int, ...]]]
"""The type and the whole shape of each array."""

_ZIP64_FROM = 2**31  # Some readers take the 32-bit fields as signed.
_ASSEMBLED_BYTES = 2**20
_VERSION = 45  # ZIP64 may occur.
_MAKER = 3 << 8 | _VERSION  # Unix, so that the next field is a file mode.
_FILE_MODE = 0o100644 << 16
_TIME = (1 << 5 | 1) << 16  # 1980-01-01, the first day that ZIP has.


class _Member:
    def __init__(self, name: str, offset: int, dtype: np.dtype[Any], shape: tuple[int, ...]):
        data_size = math.prod(shape) * dtype.itemsize
        self.name, self.offset = _member_name(name), offset
        self.npy_header = npy_header(dtype, shape)
        self.size = len(self.npy_header) + data_size
        self.crc = crc32(self.npy_header)
        self.cursor = offset + len(self.headers()[0]) + len(self.npy_header)
        self.end = self.cursor + data_size

    def headers(self) -> tuple[bytes, bytes]:
        return _headers(self.name, self.crc, self.size, self.offset)


def _member_name(array_name: str) -> bytes:
    return f"{array_name}.npy".encode(errors="replace")


def _headers(name: bytes, crc: int, size: int, offset: int) -> tuple[bytes, bytes]:
    """What stands before a member's bytes, and its entry in the directory."""
    local_extra = central_extra = b""
    if size >= _ZIP64_FROM or offset >= _ZIP64_FROM:
        local_extra = struct.pack("<HH2Q", zipped.ZIP64_TAG, 16, size, size)
        central_extra = struct.pack("<HH3Q", zipped.ZIP64_TAG, 24, size, size, offset)
        size = offset = zipped.SEE_ZIP64
    shared = (_VERSION, zipped.UTF8_NAME, zipped.STORED, _TIME, crc, size, size, len(name))
    local = zipped.LOCAL.pack(zipped.LOCAL_SIGNATURE, *shared, len(local_extra))
    central = zipped.CENTRAL.pack(
        zipped.CENTRAL_SIGNATURE, _MAKER, *shared, len(central_extra), 0, 0, 0, _FILE_MODE, offset
    )
    return local + name + local_extra, central + name + central_extra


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

    directory = b""
    for member in members.values():
        local, central = member.headers()
        file.seek(member.offset)
        file.write(local + member.npy_header)
        directory += central
    file.seek(end)
    file.write(directory + _end_records(len(members), len(directory), end))
    if file is not target:
        file.seek(0)
        target.write(file.read())


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    """What `write_npz` writes for whole arrays, without the cost of its layout and seeking."""
    body: list[bytes] = []
    directory, offset = b"", 0
    for name, array in arrays.items():
        data = npy_header(array.dtype, array.shape) + array.tobytes()
        local, central = _headers(_member_name(name), crc32(data), len(data), offset)
        body += (local, data)
        directory += central
        offset += len(local) + len(data)
    return b"".join([*body, directory, _end_records(len(arrays), len(directory), offset)])


def _end_records(count: int, size: int, offset: int) -> bytes:
    records = b""
    if offset + size >= _ZIP64_FROM or count >= 0xFFFF:
        start = (zipped.END64_SIGNATURE, zipped.END64.size - 12, _MAKER, _VERSION)
        records += zipped.END64.pack(*start, 0, 0, count, count, size, offset)
        records += zipped.LOCATOR64.pack(zipped.LOCATOR64_SIGNATURE, 0, offset + size, 1)
        count, size, offset = 0xFFFF, zipped.SEE_ZIP64, zipped.SEE_ZIP64
    return records + zipped.END.pack(zipped.END_SIGNATURE, 0, 0, count, count, size, offset, 0)
