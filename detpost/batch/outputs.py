"""Where a run's results go: into one writer, or into a folder with a file for each input."""

from __future__ import annotations

import os
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import IO, TYPE_CHECKING, Any, Protocol

from detpost.base.errors import ConfigError, InputError
from detpost.base.files import atomic_output, writing
from detpost.batch.inputs import Source
from detpost.batch.resume import Entry, Manifest, fingerprint, fingerprint_of, note_run
from detpost.detections import Detections
from detpost.formats import Format, output_format
from detpost.formats.catalog import DOTA_FILE
from detpost.formats.inputs import STANDARD_INPUT

if TYPE_CHECKING:
    from detpost.batch.job import Outcome, RunConfig


class Writer(Protocol):
    def add(self, detections: Detections) -> None: ...


def protect_inputs(
    outputs: Iterable[str], inputs: Iterable[str | os.PathLike[str]], flag: str = "-o"
) -> None:
    """Refuse an output that is one of the inputs, under whatever name or link."""
    existing = {
        identity: "on standard output" if path == STANDARD_INPUT else path
        for path in outputs
        if (identity := _identity(path, sys.stdout))
    }
    for path in inputs if existing else ():
        inside = [entry.path for entry in os.scandir(path)] if os.path.isdir(path) else []
        for each in (path, *inside):
            if output := existing.get(_identity(each, sys.stdin) or (0, 0)):
                raise ConfigError(
                    f"the output {output} would replace the input {each}. Give {flag} another name."
                )


def _identity(path: str | os.PathLike[str], stream: IO[str]) -> tuple[int, int] | None:
    """`stream` is what "-" stands for."""
    try:
        if ".." in os.fspath(path):  # It may lead through a folder that is yet to be made.
            path = os.path.realpath(path)
        status = os.stat(stream.fileno() if path == STANDARD_INPUT else path)
    except (OSError, ValueError, AttributeError):
        return None
    # A terminal or /dev/null may be both read and written.
    stored = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    return (status.st_dev, status.st_ino) if stored else None


class DistinctIds:
    """Refuses an image that an earlier input had."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def check(self, detections: Detections, source: Source) -> None:
        self.add([*map(str, detections.image_ids.tolist())], source)

    def add_if_new(self, ids: Sequence[str], sources: Sequence[Source]) -> bool:
        """The sources share the ids evenly. False, with none added, if any is not new."""
        each = len(ids) // len(sources)
        new = {name: sources[at // each].label for at, name in enumerate(ids)}
        if len(new) < len(ids) or not self._first.keys().isdisjoint(new):
            return False
        self._first.update(new)
        return True

    def add(self, ids: Sequence[str], source: Source) -> None:
        for each in ids:
            if each in self._first:
                fix = (
                    "Each image needs an id of its own: "
                    "see image_ids, the file names and --id-pattern."
                )
                if DOTA_FILE.fullmatch(os.path.basename(source.path)):
                    fix = "DOTA's files are one result together: pass their folder."
                raise InputError(f"the image id '{each}' is also in {self._first[each]}. {fix}")
        self._first.update(dict.fromkeys(ids, source.label))


def result_paths(folder: str, sources: Sequence[Source], format: Format) -> list[str]:
    """Where each input's result goes. Refuses two inputs of one name."""
    first: dict[str, Source] = {}
    for source in sources:
        if (other := first.setdefault(_result_name(source, format), source)) is not source:
            raise InputError(
                f"{other.label} and {source.label} would both be written to "
                f"{_result_path(folder, source, format)}. Rename one, or give each its own folder."
            )
    return [_result_path(folder, source, format) for source in sources]


def _result_path(folder: str, source: Source, format: Format) -> str:
    return os.path.join(folder, _result_name(source, format))


def _result_name(source: Source, format: Format) -> str:
    return source.stem.replace("/", "_") + format.extensions[0]  # BOP's SCENE/FRAME.


class FolderOutput:
    """Each result is named after its input's file, never after anything inside it."""

    def __init__(self, folder: str, run_config: RunConfig, shard: tuple[int, int] | None) -> None:
        with writing(folder):
            os.makedirs(folder, exist_ok=True)
        self._folder, self.format = folder, output_format(None, run_config.output_format)
        from detpost.batch.job import config_digest

        self._manifest, self._config = Manifest(folder, shard), config_digest(run_config)
        self.ids = DistinctIds()
        """For the run to check its results with. It knows the images of the skipped inputs."""

    def __enter__(self) -> FolderOutput:
        return self

    def __exit__(self, *error: Any) -> None:
        self._manifest.close()

    def begin(self, sources: Sequence[Source]) -> None:
        """Note the inputs of the whole run, of all shards, for a merge to go by."""
        names = [_result_name(source, self.format) for source in sources]
        note_run(self._folder, names, [source.path for source in sources])

    def has(self, source: Source) -> bool:
        """Whether the result is there, complete, and made from the same input by the same job.

        Ask once for each input.
        """
        entries = self._manifest.of_result(_result_name(source, self.format))
        entries = [entry for entry in entries if entry.config == self._config]
        current = entries and fingerprint(source.path)
        for entry in entries:
            if current and entry.source == current:
                with suppress(InputError):  # A repeated id is computed again, and fails then.
                    self.ids.add(entry.image_ids, source)
                    return True
        return False

    def write(self, outcome: Outcome) -> None:
        source, content = outcome.source, outcome.content
        name = _result_name(source, self.format)
        with atomic_output(os.path.join(self._folder, name)) as file:
            file.write(content)
        made = outcome.fingerprint, source.stamp, fingerprint_of(content), outcome.image_ids
        self._manifest.add(Entry(name, self._config, *made))
