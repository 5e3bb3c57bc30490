"""Reads .npz files, trusting nothing in them.

Every claim is checked before memory is taken for it. A stored array is read straight into its
final buffer and a deflated one is inflated into it. Reading, inflating and the CRC all release
the GIL. `zipfile` and `numpy.load` copy each array piece by piece, and check less.
"""

import os
import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.npz import zip as zipped
from detpost.base.npz.npy import MAGIC, array_from_npy
from detpost.base.npz.zip import crc32, inflate

_MAX_DEFLATE_RATIO = 1032  # Two bits can stand for 258 bytes, and no more.
_TAIL_SIZES = (4096, 2**16 + 128)  # The directory of most files; then the longest ZIP comment.
_NO_DIRECTORY = "its ZIP directory is damaged."


class _Member(NamedTuple):
    offset: int
    raw_name: bytes
    flags: int
    method: int
    crc: int
    stored_size: int
    size: int
    name: str
    is_array: bool
    record: int
    """The offset of its entry in the directory."""


def read_npz(file: BinaryIO) -> dict[str, Array]:
    """The arrays of a seekable .npz file, in its order, aligned and writable."""
    members, directory_offset = read_directory(file)
    ends = [member.offset for member in members[1:]] + [directory_offset]
    arrays = {}
    for member, end in zip(members, ends, strict=False):
        try:
            data = _read_stored(file, member, end)
            if not member.is_array:
                continue
            if member.name in arrays:
                raise InputError("the file has two arrays of this name.")
            arrays[member.name] = array_from_npy(_unpack(member, data))
        except InputError as error:
            raise InputError(f"array {member.name!r}: {error}") from None
    if not arrays:
        raise InputError(
            "it is a ZIP file without any .npy arrays in it. Unpack it, or if it is a "
            "spreadsheet, save it as CSV."
        )
    return arrays


def read_exactly(file: BinaryIO, offset: int, size: int, aligned_at: int = 0) -> Any:
    """A new buffer filled from the file, in which any array can begin at `aligned_at`."""
    padding = -aligned_at % 16
    buffer = np.empty(padding + size, np.uint8)[padding:]
    rest = buffer.data
    file.seek(offset)
    while rest:
        count = file.readinto(rest)  # type: ignore[attr-defined]
        if not count:
            raise InputError("the file ends too early.")
        rest = rest[count:]
    return buffer


def read_directory(file: BinaryIO) -> tuple[list[_Member], int]:
    """The members in the order of their data, and the offset at which that data must end."""
    file_size = file.seek(0, os.SEEK_END)
    tail, at = _find_end_record(file, file_size)
    *_, count, size, offset, _ = zipped.END.unpack_from(tail, at)
    at64 = at - zipped.LOCATOR64.size - zipped.END64.size
    if at64 >= 0 and tail.startswith(zipped.END64_SIGNATURE, at64):
        at = at64
        *_, count, size, offset = zipped.END64.unpack_from(tail, at)
    if offset + size != file_size - len(tail) + at:
        raise InputError(_NO_DIRECTORY)
    limits.ARRAY_COUNT.check(count, "it has {} members")
    directory = tail[at - size : at] if size <= at else read_exactly(file, offset, size).tobytes()
    try:
        members = sorted(_parse_directory(directory, count, offset))
    except struct.error:
        raise InputError(_NO_DIRECTORY) from None
    if members and members[-1].offset > offset:
        raise InputError(_NO_DIRECTORY)
    for at, member in enumerate(members):
        if not member.is_array and not _is_clutter(member.raw_name):
            members[at] = member._replace(is_array=_first_bytes(file, member) == MAGIC)
    limits.check_inflation(sum(member.size for member in members if member.is_array), file_size)
    return members, offset


def _find_end_record(file: BinaryIO, file_size: int) -> tuple[bytes, int]:
    if not file_size:
        raise InputError("the file is empty.")
    for size in _TAIL_SIZES:
        file.seek(max(file_size - size, 0))
        tail = file.read(size)
        # The signature may also occur inside the record, so leave room for a whole one.
        at = tail.rfind(zipped.END_SIGNATURE, 0, max(len(tail) - zipped.END.size + 4, 0))
        if at >= 0:
            return tail, at
    file.seek(0)
    if file.read(2) == b"PK":
        raise InputError("the file is cut short: its ZIP directory is missing.")
    raise InputError("it is not an .npz file.")


def _parse_directory(directory: bytes, count: int, start: int) -> Iterator[_Member]:
    at = 0
    for _ in range(count):
        fields = zipped.CENTRAL.unpack_from(directory, at)
        signature, _, _, flags, method, _, crc, stored_size, size = fields[:9]
        name_length, extra_length, comment_length, _, _, _, offset = fields[9:]
        if signature != zipped.CENTRAL_SIGNATURE:
            raise InputError(_NO_DIRECTORY)
        record, name_at = start + at, at + zipped.CENTRAL.size
        extra_at = name_at + name_length
        at = extra_at + extra_length + comment_length
        if zipped.SEE_ZIP64 in (size, stored_size, offset):
            extra = directory[extra_at : extra_at + extra_length]
            size, stored_size, offset = _widen([size, stored_size, offset], extra)
        raw = directory[name_at:extra_at]
        yield _Member(offset, raw, flags, method, crc, stored_size, size, *_describe(raw), record)
    if at != len(directory):
        raise InputError(_NO_DIRECTORY)


@lru_cache(maxsize=256)
def _describe(raw_name: bytes) -> tuple[str, bool]:
    """A member's name without .npy, and whether that name says that it is an array."""
    is_array = raw_name.endswith(b".npy") and not _is_clutter(raw_name)
    return raw_name.decode(errors="replace").removesuffix(".npy"), is_array


def _is_clutter(raw_name: bytes) -> bool:
    """Whether it is a folder, or the attributes that macOS keeps beside a file."""
    file_name = raw_name.rpartition(b"/")[2]
    return not file_name or raw_name.startswith(b"__MACOSX/") or file_name.startswith(b"._")


def _first_bytes(file: BinaryIO, member: _Member) -> bytes:
    """NumPy knows an array by them, whatever its name. A damaged member is reported later."""
    file.seek(member.offset)
    try:
        file.seek(sum(zipped.LOCAL.unpack(file.read(zipped.LOCAL.size))[-2:]), os.SEEK_CUR)
        data = file.read(min(member.stored_size, 1024))
        if member.method == zipped.DEFLATED:
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(data, len(MAGIC))
    except (struct.error, zlib.error):
        return b""
    return data[: len(MAGIC)]


def _widen(values: list[int], extra: bytes) -> list[int]:
    at = 0
    while (field := zipped.EXTRA.unpack_from(extra, at))[0] != zipped.ZIP64_TAG:
        at += zipped.EXTRA.size + field[1]
    count = values.count(zipped.SEE_ZIP64)
    wide = iter(struct.unpack_from(f"<{count}Q", extra, at + zipped.EXTRA.size))
    return [next(wide) if value == zipped.SEE_ZIP64 else value for value in values]


def _read_stored(file: BinaryIO, member: _Member, end: int) -> Any:
    """An array's bytes as they are stored. They must stop by `end`, so members cannot overlap."""
    name_end = zipped.LOCAL.size + len(member.raw_name)
    room = end - member.offset
    if name_end + member.stored_size > room:
        raise InputError(f"it claims {member.stored_size:,} bytes, more than the file has for it.")
    # Header and data come in one read. Nearly always the data ends where the next member begins.
    size = min(room, name_end + 2**16 + member.stored_size) if member.is_array else name_end
    data = read_exactly(file, member.offset, size, aligned_at=room - member.stored_size)
    header = data[:name_end].tobytes()
    start = name_end + zipped.LOCAL.unpack_from(header)[-1]
    if (
        header[:4] != zipped.LOCAL_SIGNATURE
        or header[zipped.LOCAL.size :] != member.raw_name
        or start + member.stored_size > room
    ):
        raise InputError("its ZIP header is damaged.")
    return data[start : start + member.stored_size]


def _unpack(member: _Member, data: Any) -> Any:
    if member.flags & zipped.ENCRYPTED or member.method not in (zipped.STORED, zipped.DEFLATED):
        raise InputError(
            "it is encrypted, or compressed by a method other than deflate. "
            "Save it with numpy.savez or numpy.savez_compressed."
        )
    deflated, stored = member.method == zipped.DEFLATED, member.stored_size
    if not (0 < member.size <= stored * _MAX_DEFLATE_RATIO if deflated else member.size == stored):
        raise InputError(f"it claims {member.size:,} bytes, but stores {member.stored_size:,}.")
    if deflated:
        data = inflate(data, member.size)
    if crc32(data) != member.crc:
        raise InputError("it is damaged: its checksum does not match.")
    return data
