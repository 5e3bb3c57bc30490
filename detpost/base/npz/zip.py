"""ZIP's records, with their fields in PKWARE's order; inflating and CRC-32, without the GIL.

deflate (libdeflate) inflates fastest and imports at once. But its CRC holds the GIL and its sizes
have 32 bits, so isal takes over for large arrays.
"""

from struct import Struct
from typing import Any

import deflate
import numpy as np

from detpost.base.errors import InputError

LOCAL = Struct("<4sHHHIIIIHH")
"""Signature, version, flags, method, time, CRC, stored size, size, name and extra lengths."""
CENTRAL = Struct("<4sHHHHIIIIHHHHHII")
"""Signature, maker, LOCAL's fields, comment length, disk, two attributes, offset of the LOCAL."""
END = Struct("<4sHHHHIIH")
"""Signature, two disks, two member counts, the directory's size and offset, comment length."""
END64 = Struct("<4sQHHIIQQQQ")
"""Signature, size of the rest, maker, version, then END's fields, wider and without a comment."""
LOCATOR64 = Struct("<4sIQI")
"""Signature, disk, offset of the END64, disk count."""
EXTRA = Struct("<HH")
"""Tag and length of an extra field."""

LOCAL_SIGNATURE = b"PK\x03\x04"
CENTRAL_SIGNATURE = b"PK\x01\x02"
END_SIGNATURE = b"PK\x05\x06"
END64_SIGNATURE = b"PK\x06\x06"
LOCATOR64_SIGNATURE = b"PK\x06\x07"

STORED, DEFLATED = 0, 8
ENCRYPTED, UTF8_NAME = 0x1, 0x800
ZIP64_TAG = 1
SEE_ZIP64 = 0xFFFFFFFF
"""In a size or offset: the real value is in the ZIP64 extra field."""


_SHORT_CRC_BYTES = 2**17  # Summed in less time than it takes to hand over the GIL.
_ONE_STEP_BYTES = 2**31 - 1
_STEP_BYTES = 2**22


def crc32(data: Any, start: int = 0) -> int:
    if len(data) < _SHORT_CRC_BYTES:
        return deflate.crc32(data, start)
    from isal import isal_zlib

    return isal_zlib.crc32(data, start)


def inflate(data: Any, size: int) -> Any:
    """A writable buffer of exactly `size` bytes. No more is taken, whatever the stream holds."""
    try:
        one_step = max(size, len(data)) <= _ONE_STEP_BYTES
        inflated = deflate.deflate_decompress(data, size) if one_step else _in_steps(data, size)
    except deflate.DeflateError:
        inflated = b""
    if len(inflated) != size:
        raise InputError(
            f"it is damaged: it does not inflate to the {size:,} bytes that it claims."
        )
    return inflated


def _in_steps(data: Any, size: int) -> Any:
    from isal import igzip_lib

    inflater, inflated = igzip_lib.IgzipDecompressor(), np.empty(size, np.uint8)
    read = written = 0
    while not inflater.eof:
        fresh = data[read : read + _STEP_BYTES] if inflater.needs_input else b""
        read += len(fresh)
        try:
            piece = inflater.decompress(fresh, _STEP_BYTES)
        except igzip_lib.IsalError:  # type: ignore[misc]  # Its stub calls it an instance.
            return b""
        if written + len(piece) > size or not (piece or len(fresh) or inflater.eof):
            return b""
        inflated.data[written : written + len(piece)] = piece
        written += len(piece)
    return inflated[:written]
