"""Writing a result, at once or part by part, to the same bytes."""

import io
import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO, Any, BinaryIO

from detpost.base.errors import InputError
from detpost.base.files import FilePath, atomic_output, writing
from detpost.detections import Detections
from detpost.detections.concatenation import Join, empty_result
from detpost.detections.result_file import write_result
from detpost.formats.catalog import FORMATS, Format, formats_of, output_format
from detpost.formats.text import records

_IN_MEMORY = 2**24


class Spool:
    """A list that moves to disk as it grows.

    Its file has no name, so nothing is left behind and only our own pickles are ever read.
    """

    def __init__(self, output: str | None) -> None:
        self._output = output
        self._file: IO[bytes] = io.BytesIO()
        self._count = 0
        self._kept: list[Any] = []

    def put(self, item: Any, *, keep: bool = False) -> None:
        """`keep` spares the last item its copy."""
        if keep:
            self._kept.append(item)
            return
        if isinstance(self._file, io.BytesIO) and self._file.tell() > _IN_MEMORY:
            held, self._file = self._file, self._new_file()
            self._file.write(held.getbuffer())
        pickle.dump(item, self._file, pickle.HIGHEST_PROTOCOL)
        self._count += 1

    def __iter__(self) -> Iterator[Any]:
        self._file.seek(0)
        for _ in range(self._count):
            yield pickle.load(self._file)
        yield from self._kept

    def close(self) -> None:
        self._file.close()

    def _new_file(self) -> IO[bytes]:
        import tempfile

        # Beside the output, because the temporary folder is often memory too.
        beside = os.path.dirname(os.path.abspath(self._output or "."))
        usable = self._output and not beside.startswith("/dev") and os.access(beside, os.W_OK)
        return tempfile.TemporaryFile(dir=beside if usable else None)


def write_detections(
    found: Detections,
    target: FilePath | BinaryIO,
    format: str | None = None,
    *,
    identity_rotations: bool = False,
) -> None:
    """Write a result to a path or a binary stream. See `open_writer`."""
    with open_writer(target, format, identity_rotations=identity_rotations) as writer:
        writer.add(found, last=True)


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
        spool = stack.enter_context(closing(Spool(path)))
        writer = Writer(path, file, candidates, identity_rotations, spool)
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
        spool: Spool,
    ) -> None:
        self._path, self._file, self._spool = path, file, spool
        self._candidates, self._format = candidates, candidates[0]
        self._identity_rotations = identity_rotations
        self._join = Join()
        self._ids: set[str] = set()
        self._sources: set[records.Source] = set()
        self._streams, self._unchanged = False, True

    def add(self, detections: Detections, *, last: bool = False) -> None:
        """Append the images of a result. Unless it is the `last`, its arrays may be reused."""
        detections = detections.numpy()
        sources = records.sources(detections)
        usual = all(source.is_usual for source in sources)
        if len(detections) and not self._join.row_count:
            # An extension such as .txt stands for the format that the rows were read from.
            origin = FORMATS.get(records.origin(detections))
            self._format = origin if origin in self._candidates else self._format
            self._streams = self._format.name == "jsonl" and (usual or origin is not self._format)
        if self._format.name == "bop" and self._identity_rotations:
            detections = detections.replace(has_rotation=True)
        self._check_ids(detections)
        part = self._join.note(detections)
        alone = records.settle(part.replace(image_index=detections.image_index), self._format.name)
        part.row_extras = alone.row_extras
        if len(part) and self._format.text:
            self._sources |= sources
            self._unchanged = self._unchanged and all(records.original_texts(part))
            if hasattr(self._format.module, "check"):
                self._format.module.check(alone)
        if self._streams and self._file is not None:
            alone.class_names = self._join.names()
            self._format.module.write([alone if usual else records.forget(alone)], self._file)
            self._file.flush()
        else:
            self._spool.put((part, usual), keep=last)

    def _check_ids(self, detections: Detections) -> None:
        for image_id in map(str, detections.image_ids.tolist()):
            if not image_id and self._format.text:
                raise InputError(f"an image id is empty, which {self._format.name} cannot express.")
            if image_id in self._ids:
                raise InputError(
                    f"the image id {image_id!r} occurs twice in one output. Give the inputs "
                    "distinct names or image_ids, or write one result for each with -o FOLDER/."
                )
            self._ids.add(image_id)

    def _common_source(self) -> records.Source | None:
        """The source of all rows, if none has changed: then any layout of theirs may stay."""
        if not self._unchanged or len(self._sources) != 1:
            return None
        (source,) = self._sources
        return None if source.nameless and self._join.image_count > 1 else source

    def _parts(self, keep_unusual: bool) -> Iterator[Detections]:
        """The spooled parts as results of their own, all with the same arrays. At least one."""
        spooled = (p if usual or keep_unusual else records.forget(p) for p, usual in self._spool)
        first_image = 0
        for part in self._join.conform(spooled if self._join.image_count else [empty_result()]):
            part.image_index = part.image_index - first_image
            yield part
            first_image += part.image_count

    def _finish(self) -> None:
        format, file, source = self._format, self._file, self._common_source()
        parts = self._parts(keep_unusual=source is not None)
        tabs = format.name == "csv" and (self._path or "").lower().endswith(".tsv")
        if format.many_files:
            from detpost.formats.text.folders import write_files

            write_files(format, format.module.files(parts), self._path, file)
        elif file is None or self._streams:
            return
        elif format.name == "npz":
            write_result(file, self._join, (part for part, _ in self._spool))
        elif format.name in ("csv", "bop") and source and (not tabs or "\t" in source.layout):
            from detpost.formats.text.table import write_originals

            write_originals(source.layout, parts, file)
        elif tabs:
            format.module.write(parts, file, "\t")
        else:
            format.module.write(parts, file)
        if file is not None:
            file.flush()
