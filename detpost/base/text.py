"""Files to bytes, bytes to text, and text to JSON, for every reader.

Errors do not name the file. Wrap the call in `detpost.base.files.reading(path)` for that.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from detpost.base import limits
from detpost.base.errors import InputError
from detpost.base.files import FilePath

_COMPRESSED = (".gz", ".xz")


def plain_name(path: FilePath) -> str:
    """The path without the ending of a compressed file: a.json.gz is a.json."""
    name = os.fspath(path)
    return name[:-3] if name.lower().endswith(_COMPRESSED) else name


def read_bytes(source: FilePath | BinaryIO, limit: limits.Limit = limits.TEXT_BYTES) -> bytes:
    """The content of a path, inflated if its name ends in .gz or .xz, or of an open stream.

    XML and YAML parsers take these bytes, since such files may declare their own encoding.
    """
    if isinstance(source, str | os.PathLike):
        ending = os.fspath(source)[-3:].lower()
        with open(source, "rb") as file:
            data = read_bytes(file, limit)
        return _inflate(data, ending, limit) if ending in _COMPRESSED else data
    if not source.seekable():
        return read_stream(source, limit)
    size = source.seek(0, os.SEEK_END)
    limit.check(size, "it has {} bytes")
    source.seek(0)
    return source.read(size) + read_stream(source, limit)  # A device has more than its size.


def read_stream(stream: BinaryIO, limit: limits.Limit, stored_size: int | None = None) -> bytes:
    """The rest of a stream that may never end, or that inflates from `stored_size` bytes."""
    chunks, size = [], 0
    while chunk := stream.read(2**20):
        size += len(chunk)
        limit.check(size, "it has at least {} bytes")
        if stored_size is not None:
            limits.check_inflation(size, stored_size)
        chunks.append(chunk)
    return b"".join(chunks)


def _inflate(data: bytes, ending: str, limit: limits.Limit) -> bytes:
    import gzip
    import io
    import lzma
    import zlib

    opener: Any = gzip.open if ending == ".gz" else lzma.open
    try:
        with opener(io.BytesIO(data)) as stream:
            return read_stream(stream, limit, len(data))
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"it is not a whole {ending} file: {error}.") from None


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Lines come to end in \\n."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not {error.encoding.upper()} text "
            f"(byte 0x{error.object[error.start]:02x}). Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise InputError("it holds zero bytes, so it is damaged or is not a text file.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def as_utf8(data: bytes) -> bytes:
    """What `decode_text` gives, in UTF-8. Most files need no copy for that."""
    is_plain = data.isascii() and b"\0" not in data and b"\r" not in data
    return data if is_plain else encode_text(decode_text(data))


def without_marks(data: bytes) -> bytes:
    """UTF-8 without byte order marks at the start of a line, which files joined with cat keep."""
    return data if data.isascii() else data.replace(b"\n\xef\xbb\xbf", b"\n")


def encode_text(text: str) -> bytes:
    """UTF-8. What cannot be, as in a file name of another encoding, becomes a JSON escape."""
    return text.encode(errors="backslashreplace")


def read_text(source: FilePath | BinaryIO) -> str:
    """The text of whatever `read_bytes` takes."""
    return decode_text(read_bytes(source))


def parse_json(text: str) -> Any:
    with parsing_json(text):
        return json.loads(text)


@contextmanager
def parsing_json(text: str) -> Iterator[None]:
    """Turns the json module's errors on `text` into ours."""
    try:
        yield
    except json.JSONDecodeError as error:
        if not text.strip():
            raise InputError("it is empty, and JSON was expected.") from None
        raise InputError(
            f"line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}."
        ) from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"its JSON cannot be read: {error}.") from None
