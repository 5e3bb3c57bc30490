"""What an output folder remembers in hidden files: its latest run, and how each result was made.

A line is added to the manifest after its result is in place, so one that is missing or torn only
costs a recomputation.
"""

import json
import os
import stat
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from io import BytesIO
from itertools import zip_longest
from pathlib import Path
from typing import BinaryIO, NamedTuple

from detpost.base.errors import ConfigError
from detpost.base.files import atomic_output, writing
from detpost.base.formatting import counted
from detpost.formats.catalog import data_file, data_file_near, is_data_file

_MANIFEST, _RUN = ".detpost-done", ".detpost-done-order"
_TAIL = 4096
_ZIP_END, _ZIP_END_SIZE = b"PK\x05\x06", 22


def digest(*parts: bytes | str) -> str:
    from hashlib import blake2b

    summary = blake2b(digest_size=16)
    for part in parts:
        data = part if isinstance(part, bytes) else os.fsencode(part)
        summary.update(len(data).to_bytes(8, "little"))
        summary.update(data)
    return summary.hexdigest()


def fingerprint(path: str) -> str:
    """A digest of the content of a file or folder.

    It is "" for one that cannot be read, or that leads to files elsewhere, as a data.yaml does.
    The directory at the end of an .npz file holds each array's size and CRC, and stands for it.
    """
    try:
        if not stat.S_ISREG(mode := os.stat(path).st_mode):  # Looking into a pipe would empty it.
            return _folder_digest(path) if stat.S_ISDIR(mode) else ""
        if is_data_file(path):
            return ""
        with open(path, "rb", buffering=0) as file:
            return _content_digest(file)
    except OSError:
        return ""


def fingerprint_of(content: bytes) -> str:
    return _content_digest(BytesIO(content))


def _folder_digest(folder: str) -> str:
    paths = {name: os.path.join(folder, name) for name in sorted(os.listdir(folder))}
    nested = any(os.path.isdir(path) for name, path in paths.items() if name[0] != ".")
    if nested or data_file(folder):
        return ""
    parts = [f"{name} {fingerprint(path)}" for name, path in paths.items() if os.path.isfile(path)]
    if parts and (names := data_file_near(folder)):
        parts.append(fingerprint_of(Path(names).read_bytes()))
    return digest(*parts) if parts else ""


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


def stamp(status: os.stat_result) -> str:
    """While this stays the same, a merge spares itself the file's `fingerprint`."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


class Entry(NamedTuple):
    """How a result was made. `source` and `content` are the fingerprints of input and result."""

    name: str
    config: str
    source: str
    stamp: str
    content: str
    image_ids: list[str]


class Manifest:
    """Each shard appends to a file of its own, since appending is not atomic on NFS."""

    def __init__(self, folder: str, shard: tuple[int, int] | None = None) -> None:
        self._path = Path(folder, _MANIFEST + (f"-{shard[0]}-of-{shard[1]}" if shard else ""))
        self._descriptor: int | None = None

    @cached_property
    def entries(self) -> dict[str, list[Entry]]:
        """Those of all shards, by the name of the result."""
        entries: dict[str, list[Entry]] = {}
        for path in set(self._path.parent.glob(_MANIFEST + "*")) - {self._path.with_name(_RUN)}:
            for line in path.read_bytes().split(b"\n"):
                with suppress(ValueError, TypeError):
                    entry = Entry(*json.loads(line))
                    entries.setdefault(entry.name, []).append(entry)
        return entries

    def of_result(self, name: str) -> list[Entry]:
        """The entries that describe this file as it is now."""
        entries = self.entries.get(name, [])
        content = entries and fingerprint(os.path.join(self._path.parent, name))
        return [entry for entry in entries if entry.content == content]

    def add(self, entry: Entry) -> None:
        if entry not in self.entries.get(entry.name, ()):
            with writing(self._path):
                if self._descriptor is None:
                    flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
                    self._descriptor = os.open(self._path, flags, 0o666)
                os.write(self._descriptor, b"\n" + json.dumps(entry).encode())

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)


def check_job_array(index: int, count: int) -> None:
    """Refuse the id and count of a SLURM task as a shard, if the array's ids have gaps."""
    names = ("ID", "COUNT", "MIN", "MAX")
    own, tasks, first, last = (os.environ.get(f"SLURM_ARRAY_TASK_{name}", "") for name in names)
    is_own = (own, tasks) == (str(index), str(count))
    if is_own and (first, last) not in [("", ""), ("0", str(count - 1)), ("1", tasks)]:
        raise ConfigError(
            f"--shard {index}/{count}: this SLURM array has {count} tasks with ids from "
            f"{first} to {last}, which would not cover the inputs. To repeat some shards, write "
            "the first run's number of shards in place of $SLURM_ARRAY_TASK_COUNT."
        )


def note_run(folder: str, names: Sequence[str], inputs: Sequence[str]) -> None:
    """The names of a whole run's results, and its inputs. Every shard writes the same lists."""
    here = os.getcwd()
    with atomic_output(Path(folder, _RUN)) as file:
        file.write(os.fsencode("\0".join([*names, "", *(os.path.join(here, p) for p in inputs)])))


def latest_run(folder: str) -> dict[str, str]:
    """The name of each result in the run's order, with the path of its input or ""."""
    try:
        names, _, inputs = os.fsdecode(Path(folder, _RUN).read_bytes()).partition("\0\0")
    except OSError:
        return {}
    return dict(zip_longest(names.split("\0"), inputs.split("\0"), fillvalue=""))


def flaws_of_parts(folder: str, names: Collection[str]) -> Iterator[str]:
    """A sentence for each way in which these files are not one complete run of one config."""
    run = latest_run(folder)
    if run.keys().isdisjoint(names):
        return
    shown = folder or "."
    absent = (name for name in run if name not in names)
    if missing := [name for name in absent if not os.path.exists(os.path.join(folder, name))]:
        yield (
            f"{shown} lacks {len(missing):,} of its run's {len(run):,} results, such as "
            f"{missing[0]}. An input or a shard may have failed, or may still be running."
        )
    if others := [name for name in names if name not in run]:
        yield f"{shown} has {_some(others)} that its latest run did not write."

    manifest, configs, stale = Manifest(folder), dict[str, set[str]](), []
    for name in filter(run.__contains__, names):
        entries = manifest.entries.get(name, [])
        if entries := manifest.of_result(name) if len(entries) > 1 else entries:
            configs[name] = {entry.config for entry in entries}
            if _has_changed(run[name], entries):
                stale.append(name)
    again = "Run all shards again with --resume, which computes only what it must."
    if configs and not set.intersection(*configs.values()):
        first, own = next(iter(configs.items()))
        other = next((name for name in configs if own.isdisjoint(configs[name])), "others")
        yield f"{shown} has results of different configs, such as {first} and {other}. {again}"
    if stale:
        yield f"{shown} has {_some(stale)} whose input has changed since. {again}"


def _has_changed(source: str, entries: Sequence[Entry]) -> bool:
    """An input that is gone, or is on another machine, has not changed."""
    try:
        status = os.stat(source)
    except OSError:
        return False
    if stat.S_ISREG(status.st_mode) and stamp(status) in [entry.stamp for entry in entries]:
        return False
    return fingerprint(source) not in ["", *(entry.source for entry in entries)]


def _some(names: Sequence[str]) -> str:
    return f"{counted(len(names), 'file')}, such as {names[0]},"
