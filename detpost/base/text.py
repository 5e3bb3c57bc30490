"""Bytes to text, and text to JSON, for every reader: results, configs and ground truth.

Errors do not name the file. Wrap the call in `detpost.base.files.reading(path)` for that.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from detpost.base import limits
from detpost.base.errors import InputError

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def decode_text(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Lines come to end in \\n."""
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        if looks_binary(data):
            raise InputError("it is a binary file, where text was expected.") from None
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"line {line} is not {error.encoding.upper()} text "
            f"(byte 0x{error.object[error.start]:02x}). Save the file as UTF-8."
        ) from None
    if "\0" in text:
        raise InputError("it holds zero bytes, so it is damaged or is not a text file.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def looks_binary(data: bytes) -> bool:
    """By its first bytes. Text has almost no control codes, and random bytes are 10% of them."""
    head = data[:512]
    is_wide = json.detect_encoding(head) in ("utf-16", "utf-32")  # which may hold any bytes
    return not is_wide and sum(byte < 9 or 13 < byte < 32 for byte in head) > len(head) // 50


def encode_text(text: str) -> bytes:
    """UTF-8. What cannot be, as in a file name of another encoding, becomes a JSON escape."""
    return text.encode(errors="backslashreplace")


def read_text(source: str | os.PathLike[str] | BinaryIO) -> str:
    """The text of a file, given by its path or as an open stream."""
    if isinstance(source, str | os.PathLike):
        with open(source, "rb") as file:
            return read_text(file)
    if source.seekable():
        limits.TEXT_BYTES.check(source.seek(0, os.SEEK_END), "it has {} bytes of text")
        source.seek(0)
    return decode_text(read_stream(source, limits.TEXT_BYTES))


def read_stream(stream: BinaryIO, limit: limits.Limit) -> bytes:
    """The rest of a stream that may never end."""
    chunks, size = [], 0
    while chunk := stream.read(2**22):
        size += len(chunk)
        limit.check(size, "it has at least {} bytes")
        chunks.append(chunk)
    return b"".join(chunks)


def parse_json(text: str) -> Any:
    with parsing_json(text):
        return json.loads(text)


@contextmanager
def parsing_json(text: str) -> Iterator[None]:
    """Checks the nesting of `text`, and turns the json module's errors on it into ours."""
    limits.NESTING.check(_json_depth(text), "its JSON nests {} levels deep")
    try:
        yield
    except json.JSONDecodeError as error:
        if not text.strip():
            raise InputError("it is empty, and JSON was expected.") from None
        before, after = text[: error.pos].rstrip()[-1:], text[error.pos :].lstrip()[:1]
        if not after or error.msg.startswith("Unterminated"):
            hint = " The file looks cut short."
        elif after in "/#'" or before + after in (",]", ",}"):
            hint = " JSON has no comments, single quotes or trailing commas."
        else:
            hint = ""
        raise InputError(
            f"line {error.lineno}, column {error.colno} is not valid JSON: {error.msg}.{hint}"
        ) from None
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"its JSON cannot be read: {error}") from None


def _json_depth(text: str) -> int:
    data = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(data.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    # A sum that wraps keeps its parity. NumPy 1.24.0 gets logical_xor.accumulate wrong.
    in_string = (is_quote.cumsum(dtype=np.uint8) & 1).view(bool)
    brackets = marks[~(in_string | is_quote)]
    opens = (brackets == ord("[")) | (brackets == ord("{"))
    return int((2 * opens.view(np.int8) - 1).cumsum().max(initial=0))
