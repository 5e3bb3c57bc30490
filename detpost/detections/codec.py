"""Inflating and CRC-32, without the GIL. benchmarks/reading.py compares the libraries.

deflate (libdeflate) inflates fastest and imports at once. But its CRC holds the GIL and its sizes
have 32 bits, so isal takes over for large arrays.
"""

from typing import Any

import deflate
import numpy as np

from detpost.errors import InputError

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
