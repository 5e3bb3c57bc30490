"""A stored .npz file without its values: what the dumps of one loop have in common."""

import os
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from detpost.base.npz import zip as zipped
from detpost.base.npz.npy import MAX_HEADER_BYTES, read_header
from detpost.base.npz.reader import read_directory

_LOCAL_TIME, _CENTRAL_TIME = 10, 12  # In their records. The CRC follows.
_MOST_BYTES = 1 << 20


class Member(NamedTuple):
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    start: int
    """Of its values in the file."""
    size: int
    header_crc: int
    times_at: tuple[int, int]
    """In the skeleton: in its own header, and in the directory."""

    @property
    def crcs_at(self) -> tuple[int, int]:
        return self.times_at[0] + 4, self.times_at[1] + 4


class Skeleton(NamedTuple):
    size: int
    """Of the file."""
    content: bytes
    members: dict[str, Member]


def read_skeleton(file: BinaryIO) -> Skeleton | None:
    """Of a file that `read_npz` takes. None unless it holds only stored arrays in C order."""
    entries, _ = read_directory(file)
    size, members, content, done = file.seek(0, os.SEEK_END), {}, b"", 0
    values = 0
    for entry in entries:
        if entry.method != zipped.STORED or not entry.is_array:
            return None
        file.seek(entry.offset)
        *_, name_length, extra_length = zipped.LOCAL.unpack(file.read(zipped.LOCAL.size))
        begin = file.seek(name_length + extra_length, os.SEEK_CUR)
        first_bytes = file.read(min(entry.size, MAX_HEADER_BYTES))
        header, length = read_header(first_bytes)
        start = begin + length
        if header.fortran_order or not 0 <= start - done <= _MOST_BYTES:
            return None
        times_at = entry.offset - values + _LOCAL_TIME, entry.record + _CENTRAL_TIME
        crc = zipped.crc32(first_bytes[:length])
        members[entry.name] = Member(*header[:2], start, entry.size - length, crc, times_at)
        file.seek(done)
        content += file.read(start - done)
        done, values = begin + entry.size, values + entry.size - length
    file.seek(done)
    content += file.read(_MOST_BYTES)
    if len(content) + values != size:
        return None
    for name, member in members.items():
        members[name] = member._replace(times_at=(member.times_at[0], member.times_at[1] - values))
    return Skeleton(size, content, members)
