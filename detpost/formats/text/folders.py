"""Results that are a folder of files, and ids and class names as the names of such files."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import BinaryIO, NamedTuple
from urllib.parse import quote, unquote

from detpost.base.errors import InputError, warn
from detpost.base.files import FilePath, partial_name
from detpost.base.text import encode_text, plain_name
from detpost.detections import Detections
from detpost.formats.catalog import CLASS_LIST, Format, input_files, label_files
from detpost.formats.text.columns import Columns
from detpost.formats.text.lines import Lines

# The places where a # would make a comment of a word, and a colon a title of DOTA's.
_COMMENT = r"^{}(?=#*$|[+-]?\.?\d[\d.eE+-]*$|nan$|[+-]?inf$)"
_TITLE = r"(?i:(?<=^gsd)|(?<=^imagesource)){}"
# Only what may have been encoded there is decoded: the labels of a%20b.jpg are in a%20b.txt.
_NAME_CODES = r"%(?:[01][0-9A-F]|2[5EF]|5C)"
_LINE_CODES = (
    rf"(?:{_NAME_CODES}|%(?:2[02C]|3B|7C)|%C2%(?:85|A0)|%E[1-3](?:%[89AB][0-9A-F]){{2}}"
    f"|{_COMMENT.format('%23')}|{_TITLE.format('%3A')})"
)
_UNSAFE_IN_NAME = re.compile(rf"[/\\\x00-\x1f]|^\.|(?={_NAME_CODES})%")
_UNSAFE_IN_LINE = re.compile(
    rf'[\s\x00-\x1f,;|"]|{_COMMENT.format("#")}|{_TITLE.format(":")}|(?={_LINE_CODES})%'
)


def to_file_name(name: str, *, in_line: bool = False) -> str:
    """A name that cannot leave its folder, or be split as a word of a line: a/b becomes a%2Fb."""
    unsafe = _UNSAFE_IN_LINE if in_line else _UNSAFE_IN_NAME
    return unsafe.sub(lambda match: "%2E" if match[0] == "." else quote(match[0], safe=""), name)


def from_file_name(name: str, *, in_line: bool = False) -> str:
    codes = _LINE_CODES if in_line else _NAME_CODES
    return re.sub(codes, lambda match: unquote(match[0]), name) if "%" in name else name


def image_id_of(path: FilePath) -> str:
    """The image that a file of labels or detections is named after."""
    return from_file_name(os.path.splitext(os.path.basename(plain_name(path)))[0])


class LineReader(NamedTuple):
    """The functions of the module of a format with a file for each image."""

    convert: Callable[[Lines, Columns | None], Detections]

    def parse(self, text: str, name: str, columns: Columns | None = None) -> Detections:
        return self.convert(Lines.of_text(text, name), columns)

    def read_folder(self, folder: FilePath, columns: Columns | None = None) -> Detections:
        if not (paths := label_files(folder, ".txt")):
            raise InputError("there are no .txt files of labels in it.")
        return self.read_files(paths, folder, columns)

    def read_files(
        self,
        paths: Sequence[FilePath],
        folder: FilePath | None = None,
        columns: Columns | None = None,
    ) -> Detections:
        return self.convert(Lines.of_files(paths, folder), columns)


def image_files(detections: Detections, lines: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The name and text of each image's file, from a line for each row."""
    offsets = detections.image_offsets().tolist()
    for image_id, rows in zip(detections.image_ids.tolist(), pairwise(offsets), strict=True):
        if (name := f"{to_file_name(str(image_id))}.txt").lower() == CLASS_LIST:
            raise InputError(f"the image {image_id} would be taken for the list of classes.")
        yield name, "\n".join([*lines[slice(*rows)], ""])


def with_need_of_scores(parts: Iterable[Detections]) -> Iterator[tuple[Detections, bool]]:
    """Each part, and whether any has a score other than 1, or a track id to follow its score."""
    parts, seen, scored = iter(parts), [], False
    for part in parts:
        seen.append(part)
        if scored := "track_id" in part.row_extras or bool((part.scores != 1).any()):
            break
    return ((part, scored) for part in chain(seen, parts))


def write_files(
    format: Format, files: Iterable[tuple[str, str]], folder: str | None, file: BinaryIO | None
) -> None:
    """Append each text to the file of its name in `folder`; or to `file`, if one is enough."""
    if file is not None:
        names = set()
        for name, text in files:
            if name == CLASS_LIST:
                warn(f"the class names are left out. A folder would have them in {CLASS_LIST}.")
                continue
            if text:
                names.add(name)
            if len(names) > 1:
                raise InputError(
                    f"in the format {format.name}, this result is several files "
                    f"({', '.join(sorted(names))}, ...). Write to a folder: "
                    f"-o FOLDER/ --format {format.name}."
                )
            file.write(encode_text(text))
        return

    assert folder is not None
    folder = os.path.realpath(folder)
    exists = os.path.isdir(folder)
    staging = partial_name(folder if exists else os.path.dirname(folder))
    os.makedirs(staging)
    try:
        for name, text in files:
            with open(os.path.join(staging, _storable(name)), "ab") as staged:
                staged.write(encode_text(text))
        if exists:
            _move_files(staging, folder)
        else:
            os.rename(staging, folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _storable(name: str) -> str:
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        raise InputError(f"{name!r} cannot be the name of a file here.") from None
    return name


def _move_files(staging: str, folder: str) -> None:
    """Nothing of the user's is deleted, so files of an earlier result may stay among the new."""
    names = set(os.listdir(staging))
    others = {os.path.basename(path) for path in input_files(folder, ".txt")} - names
    for name in names:
        os.replace(os.path.join(staging, name), os.path.join(folder, name))
    if others := others - {CLASS_LIST}:
        warn(
            f"{folder} also holds {len(others)} .txt files that are not part of this result, "
            f"such as {min(others)}."
        )
