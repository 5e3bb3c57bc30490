"""Writing a result, at once or part by part, to the same bytes."""

import io
import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, BinaryIO

from detpost.detections import Detections, atomic_output
from detpost.detections.files import FilePath, writing
from detpost.detections.joining import Join, empty_result
from detpost.detections.result_file import write_result
from detpost.detections.schema import RECORD
from detpost.errors import InputError
from detpost.formats import records
from detpost.formats.catalog import FORMATS, Format, formats_of, output_format

_SPOOL_IN_MEMORY = 2**24


def write_detections(
    found: Detections,
    target: FilePath | BinaryIO,
    format: str | None = None,
    *,
    identity_rotations: bool = False,
) -> None:
    """Write a result to a path or a binary stream. See `open_writer`."""
    with open_writer(target, format, identity_rotations=identity_rotations) as writer:
        writer.add(found)


@contextmanager
def open_writer(
    target: FilePath | BinaryIO, format: str | None = None, *, identity_rotations: bool = False
) -> Iterator["Writer"]:
    """Write the results given to `.add` as one, in flat memory. A path appears whole or not at all.

    Without `format`, the extension decides, and a stream gets JSON Lines. Formats of many files
    take a folder, or a .txt file if one is enough. `identity_rotations` lets BOP have poses whose
    rotation was not estimated. A repeated image id is an InputError.
    """
    path = os.fspath(target) if isinstance(target, str | os.PathLike) else None
    chosen = output_format(path, format)
    with ExitStack() as stack:
        if not isinstance(target, str | os.PathLike):
            stack.enter_context(writing("the output"))
            file = target
        elif chosen.many_files and not os.fspath(target).lower().endswith(".txt"):
            stack.enter_context(writing(target))
            file = None
        else:
            file = stack.enter_context(atomic_output(target))
        candidates = [chosen] if format or path is None else formats_of(path)
        writer = Writer(path, file, candidates, identity_rotations, stack)
        yield writer
        writer._finish()


class Writer:
    """Parts wait in a spool until the types and columns of the whole are known.

    JSON Lines needs no such knowledge, so a reader at the end of a pipe gets them as they come,
    unless they were read from lines in another program's layout.
    """

    def __init__(
        self,
        path: str | None,
        file: BinaryIO | None,
        candidates: list[Format],
        identity_rotations: bool,
        stack: ExitStack,
    ) -> None:
        self._path, self._file, self._stack = path, file, stack
        self._candidates, self._format = candidates, candidates[0]
        self._identity_rotations = identity_rotations
        self._join = Join()
        self._ids: set[str] = set()
        self._spool: IO[bytes] = io.BytesIO()
        self._spooled = 0
        self._streams = self._has_records = False
        self._uniform = True

    def add(self, found: Detections) -> None:
        """Append the images of a result."""
        found = found.numpy()
        if len(found) and not self._join.row_count:
            self._decide(found)
        if self._format.name == "bop" and self._identity_rotations:
            found = found.replace(has_rotation=True)
        if len(found) and hasattr(self._format.module, "check"):
            self._format.module.check(found)
        self._check_ids(found)
        part = self._join.note(found)
        self._has_records |= RECORD in part.row_extras
        if self._streams and self._file is not None:
            part = part.replace(image_index=found.image_index, class_names=self._join.names())
            self._format.module.write([records.forget_unusual(part)], self._file)
            self._file.flush()
        else:
            self._put(part)

    def _decide(self, first: Detections) -> None:
        # An extension such as .txt stands for the format that the rows were read from.
        origin = FORMATS.get(records.origin(first))
        if origin in self._candidates:
            self._format = origin
        waits = origin is self._format and not all(s.is_usual for s in records.sources(first))
        self._streams = self._format.name == "jsonl" and not waits

    def _check_ids(self, found: Detections) -> None:
        for image_id in map(str, found.image_ids.tolist()):
            if not image_id and self._format.text:
                raise InputError(f"an image id is empty, which {self._format.name} cannot express.")
            if image_id in self._ids:
                raise InputError(
                    f"the image id {image_id!r} occurs twice in one output. Give the inputs "
                    "distinct names or image_ids, or write one result for each with -o FOLDER/."
                )
            self._ids.add(image_id)

    def _put(self, part: Detections) -> None:
        if isinstance(self._spool, io.BytesIO) and self._spool.tell() > _SPOOL_IN_MEMORY:
            import tempfile

            # Beside the output, because the temporary folder is often memory too.
            beside = os.path.dirname(os.path.abspath(self._path or "."))
            folder = beside if self._path and os.access(beside, os.W_OK) else None
            on_disk = self._stack.enter_context(tempfile.TemporaryFile(dir=folder))  # noqa: SIM115
            on_disk.write(self._spool.getbuffer())
            self._spool = on_disk
        pickle.dump(part, self._spool, pickle.HIGHEST_PROTOCOL)
        self._spooled += 1

    def _replay(self) -> Iterator[Detections]:
        self._spool.seek(0)
        for _ in range(self._spooled):
            yield pickle.load(self._spool)  # Only ever what _put has written.

    def __iter__(self) -> Iterator[Detections]:
        """The spooled parts as results of their own, all with the same arrays. At least one."""
        first_image = 0
        for part in self._join.conform(self._replay() if self._spooled else [empty_result()]):
            part.image_index = part.image_index - first_image
            yield part if self._uniform else records.forget_unusual(part)
            first_image += part.image_count

    def _finish(self) -> None:
        if self._format.text and self._has_records and not self._streams:
            self._uniform = records.are_uniform(self, self._format.name)
        if self._format.many_files:
            from detpost.formats.folders import write_files

            write_files(self._format, self._format.module.files(self), self._path, self._file)
        elif self._file is not None and self._format.name == "npz":
            write_result(self._file, self._join, self._replay())
        elif self._format.name == "csv" and (self._path or "").lower().endswith(".tsv"):
            self._format.module.write(self, self._file, "\t")
        elif not self._streams:
            self._format.module.write(self, self._file)
        if self._file is not None:
            self._file.flush()
