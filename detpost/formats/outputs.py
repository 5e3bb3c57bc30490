"""Writing a result, at once or part by part, to the same bytes."""

import os
import pickle
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import IO, Any, BinaryIO

import numpy as np

from detpost.base.errors import InputError, warn
from detpost.base.files import FilePath, atomic_output, writing
from detpost.base.formatting import listing
from detpost.detections import Detections
from detpost.detections.concatenation import Join, empty_result
from detpost.detections.images import scene_and_frame, without_image_extension
from detpost.formats.catalog import FORMATS, Format, formats_of, output_format
from detpost.formats.text import records

_IN_MEMORY = 2**27
_BYTES_OF_A_PART, _BYTES_OF_AN_OBJECT = 2048, 256
_WITHOUT_NAMES = ("coco", "bop", "yolo", "yolo-boxes")
_FILE_FOR_EACH_IMAGE = ("yolo", "yolo-boxes", "kitti", "dota-labels")


class Spool:
    """A list that moves to disk as it grows.

    Its file has no name, so nothing is left behind and only our own pickles are ever read.
    """

    def __init__(self, output: str | None) -> None:
        self._output = output
        self._file: IO[bytes] | None = None
        self._written = self._held_bytes = 0
        self._held: list[Any] = []

    def put(self, item: Any, size: int) -> None:
        """`size` is the memory that the item takes. The last item is never copied."""
        if self._held_bytes > _IN_MEMORY:
            self._file = self._file or self._new_file()
            for held in self._held:
                pickle.dump(held, self._file, pickle.HIGHEST_PROTOCOL)
            self._written += len(self._held)
            self._held, self._held_bytes = [], 0
        self._held.append(item)
        self._held_bytes += size

    def __iter__(self) -> Iterator[Any]:
        if self._file:
            self._file.seek(0)
            for _ in range(self._written):
                yield pickle.load(self._file)
        yield from self._held

    def close(self) -> None:
        if self._file:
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
        writer.add(found)


def write(detections: Detections, path: FilePath | BinaryIO, *, format: str | None = None) -> None:
    """Write detections to a file, whole or not at all, in the format that its extension names.

    `format` overrides that. Formats with a file for each image or class, such as "yolo", take a
    folder. Raises InputError if the format cannot express them, as COCO cannot rotated boxes.
    """
    if not isinstance(detections, Detections):
        raise InputError(
            f"write takes Detections and then a path, got {type(detections).__name__}."
        )
    write_detections(detections, path, format)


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

    def add(self, detections: Detections) -> None:
        """Append the images of a result. Its arrays are not copied, so they must not change."""
        detections = detections.numpy()
        sources = records.sources(detections)
        usual = all(source.is_usual for source in sources)
        if len(detections) and not self._join.row_count:
            # An extension such as .txt stands for the format that the rows were read from.
            origin = FORMATS.get(records.origin(detections))
            self._format = origin if origin in self._candidates else self._format
            self._streams = self._format.name == "jsonl" and (usual or origin is not self._format)
        if self._format.name == "bop":
            detections = _for_bop(detections, self._identity_rotations)
        if (
            self._format.name in _FILE_FOR_EACH_IMAGE
            and records.origin(detections) != self._format.name
        ):
            detections = _named_by_stems(detections)
        self._check_ids(detections)
        part = records.settle(self._join.note(detections), self._format.name)
        if len(part) and self._format.text:
            self._sources |= sources
            self._unchanged = self._unchanged and all(records.original_texts(part))
            if hasattr(self._format.module, "check"):
                self._format.module.check(part)
        if self._streams and self._file is not None:
            part = part.replace(class_names=self._join.classes.names(tight=False))
            self._format.module.write([part if usual else records.forget(part)], self._file)
            self._file.flush()
        else:
            self._spool.put((part.replace(class_names=None), usual), _size(part))

    def _check_ids(self, detections: Detections) -> None:
        ids = list(map(str, detections.image_ids.tolist()))
        if (self._format.text or self._format.named_fields) and "" in ids:
            raise InputError(f"an image id is empty, which {self._format.name} cannot express.")
        for image_id in ids:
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
        return self._join.conform(spooled if self._join.image_count else [empty_result()])

    def _finish(self) -> None:
        format, file, source = self._format, self._file, self._common_source()
        parts = self._parts(keep_unusual=source is not None)
        extension = os.path.splitext(self._path or "")[1].lower()
        tabs = format.name == "csv" and extension == ".tsv"
        # A table is written anew if the output's name asks for another separator.
        if source and tabs and "\t" not in source.layout:
            source = None
        if source and source.is_tsv and extension == ".csv":
            source = None
        if format.name in _WITHOUT_NAMES and not self._join.classes.numbered and source is None:
            _warn_of_made_up_labels(format.name, self._join.classes.names().tolist())
        if format.many_files:
            from detpost.formats.text.folders import write_files

            write_files(format, format.module.files(parts), self._path, file)
        elif file is None or self._streams:
            return
        elif format.name == "npz":
            self._join.write(file, (part for part, _ in self._spool))
        elif format.name in ("csv", "bop") and source:
            from detpost.formats.text.table import write_originals

            write_originals(source, parts, file)
        elif tabs:
            format.module.write(parts, file, "\t")
        else:
            format.module.write(parts, file)
        if file is not None:
            file.flush()


def _size(part: Detections) -> int:
    objects = sum(len(array) for array in part.row_extras.values() if array.dtype.kind == "O")
    arrays = sum([array.nbytes for array in part.arrays().values()])
    return int(_BYTES_OF_A_PART + arrays + _BYTES_OF_AN_OBJECT * objects)


def _for_bop(detections: Detections, identity_rotations: bool) -> Detections:
    """BOP's own names, such as 000048_000001, are ids with a scene."""
    ids = list(map(str, detections.image_ids.tolist()))
    if any("_" in name for name in ids) and all(pairs := list(map(scene_and_frame, ids))):
        ids = ["/".join(map(str, pair or ())) for pair in pairs]
        detections = detections.replace(image_ids=np.array(ids))
    return detections.replace(has_rotation=True) if identity_rotations else detections


def _named_by_stems(detections: Detections) -> Detections:
    """Trainers look for the labels of a.jpg in a.txt."""
    ids = [without_image_extension(str(name)) or name for name in detections.image_ids.tolist()]
    return detections.replace(image_ids=np.array(ids, str))


def _warn_of_made_up_labels(format: str, names: list[str]) -> None:
    pairs = listing([f"{label} for {name}" for label, name in enumerate(names) if name])
    warn(
        f"the input names its classes, and {format} numbers them. Numbers were made up: {pairs}. "
        "To get those of a data set, pass its COCO file as --images, or pass --classes."
    )
