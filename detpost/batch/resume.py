"""What an output folder remembers of its run: which results are done, and their order.

`--resume` goes by the manifest, a hidden list. A line is
 one digest of the job, the input's name and content, and the output's content. It is
added after the output is in place, so a line that is missing or torn only costs a recomputation.
"""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from detpost.base.errors import warn
from detpost.base.files import atomic_output, writing

if TYPE_CHECKING:
    pass

_PREFIX = ".detpost-done"
_TAIL = 4096
_ZIP_END, _ZIP_END_SIZE = b"PK\x05\x06", 22


def digest(*parts: bytes | str) -> str:
    summary = blake2b(digest_size=16)
    for part in parts:
        data = part if isinstance(part, bytes) else os.fsencode(part)
        summary.update(len(data).to_bytes(8, "little"))
        summary.update(data)
    return summary.hexdigest()


def fingerprint(path: str) -> str:
    """A digest of the content of a file or folder, or "" if it cannot be read.

    The directory at the end of an .npz file holds each array's size and CRC, and stands for it.
    """
    try:
        if not stat.S_ISREG(mode := os.stat(path).st_mode):  # Looking into a pipe would empty it.
            names = sorted(os.listdir(path)) if stat.S_ISDIR(mode) else []
            files = [(name, os.path.join(path, name)) for name in names]
            parts = [f"{name} {fingerprint(file)}" for name, file in files if os.path.isfile(file)]
            return digest(*parts) if parts else ""
        with open(path, "rb", buffering=0) as file:
            return _content_digest(file)
    except OSError:
        return ""


def _content_digest(file: BinaryIO) -> str:
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - _TAIL))
    tail = file.read(_TAIL)
    end = tail[-_ZIP_END_SIZE:]
    directory = int.from_bytes(end[12:16], "little") + _ZIP_END_SIZE
    if end.startswith(_ZIP_END) and directory <= len(tail):
        return digest(str(size), tail[-directory:])
    file.seek(0)
    return digest(*(digest(block) for block in iter(lambda: file.read(1 << 20), b"")))


class Manifest:
    """Each shard appends to a file of its own, since appending is not atomic on NFS."""

    def __init__(self, folder: str, run_config: str, shard: tuple[int, int] | None) -> None:
        self._job = run_config
        self._path = Path(folder, _PREFIX + (f"-{shard[0]}-of-{shard[1]}" if shard else ""))
        self._descriptor: int | None = None
        self._done: set[bytes] = set()
        for path in Path(folder).glob(_PREFIX + "*"):
            self._done.update(path.read_bytes().split())

    def has(self, name: str, source: str, output: str) -> bool:
        if not self._done or not os.path.exists(output):
            return False
        return self._line(name, fingerprint(source), fingerprint(output)) in self._done

    def add(self, name: str, source_fingerprint: str, content: bytes) -> None:
        line = self._line(name, source_fingerprint, _content_digest(BytesIO(content)))
        if source_fingerprint and line not in self._done:
            with writing(self._path):
                if self._descriptor is None:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                    self._descriptor = os.open(self._path, flags, 0o666)
                os.write(self._descriptor, b"\n" + line)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)

    def _line(self, name: str, source: str, output: str) -> bytes:
        return digest(self._job, name, source, output).encode()


_FILE = ".detpost-done-order"


def note_order(folder: str, results: Sequence[str], sharded: bool) -> None:
    """`results` are the paths of the whole run. Every shard writes the same list."""
    names = [Path(path).name for path in results]
    if sharded or names != sorted(names):
        with atomic_output(Path(folder, _FILE)) as file:
            file.write(b"\0".join(map(os.fsencode, names)))
    else:
        with suppress(FileNotFoundError):
            Path(folder, _FILE).unlink()


def in_run_order(folder: str, paths: list[str]) -> list[str]:
    """A folder's files in the noted order, if all are of that run. Warns of those it lacks."""
    try:
        names = os.fsdecode(Path(folder, _FILE).read_bytes()).split("\0")
    except FileNotFoundError:
        return paths
    present = {Path(path).name: path for path in paths}
    if not present.keys() <= set(names):
        return paths
    if missing := [name for name in names if name not in present]:
        message = (
            f"{folder} lacks {len(missing):,} of its run's {len(names):,} results, such as "
            f"{missing[0]}. A shard may have failed, or may still be running."
        )
        warn(message)
    return [present[name] for name in dict.fromkeys(names) if name in present]
