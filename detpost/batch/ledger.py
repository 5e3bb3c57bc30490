"""What `--resume` goes by: a hidden list, in the output folder, of the results that are done.

A line is one digest of the job, the input's name and content, and the output's content. It is
added after the output is in place, so a line that is missing or torn only costs a recomputation.
"""

import os
import stat
from hashlib import blake2b
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from detpost import __version__
from detpost.detections.files import writing

if TYPE_CHECKING:
    from detpost.batch.job import Job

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


def job_digest(job: "Job") -> str:
    """Of everything but the input that a result depends on. Devices and threads are not in it."""
    pipeline, naming = job.pipeline, job.naming
    stages = [(s.name, [getattr(s, name) for name in s.options]) for s in pipeline.stages]
    sections = sorted(pipeline.inputs.items()), sorted(pipeline.extras.items())
    formats = job.input_format, job.output_format, job.identity_rotations
    settings = (__version__, stages, sections, formats, naming.pattern, job.strict)
    arrays = sorted(job.common.items())
    arrays += naming.matcher.images._asdict().items() if naming.matcher else []
    parts: list[bytes | str] = [ascii(settings)]
    for name, array in ((name, np.asarray(value)) for name, value in arrays if value is not None):
        parts += [ascii((name, array.dtype.str, array.shape)), array.tobytes()]
    return digest(*parts)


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


class Ledger:
    """Each shard appends to a file of its own, since appending is not atomic on NFS."""

    def __init__(self, folder: str, job: str, shard: tuple[int, int] | None) -> None:
        self._job = job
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
