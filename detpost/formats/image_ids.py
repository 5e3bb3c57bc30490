"""Image ids: how a file gets them, and how they are matched to the images of a data set."""

import os
import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError
from detpost.base.files import FilePath
from detpost.formats.text.numbers import Cells, NumberReader, shown

_INTEGER = re.compile(r"(0|-?[1-9][0-9]{0,18})(\.0)?")
_INTEGERS = re.compile(r"-?[0-9]{1,100}(/[0-9]{1,100})*")
_AMBIGUOUS = -2


class Images(NamedTuple):
    """The images of a data set."""

    ids: Array
    """(B,) int64 or text."""
    file_names: Sequence[str] | None = None
    """One for each image; "" where it is not known."""
    sizes: Array = None
    """(B, 2) int64 height and width of the photographs, or None."""


def name_images(path: FilePath, count: int) -> Array:
    """The ids of an input that has none: its stem, or STEM/I if it holds several images."""
    return ids_from_stem(stem_of(path), count)


def stem_of(path: FilePath) -> str:
    name = "stdin" if path == "-" else os.path.basename(os.path.abspath(path))
    return name if os.path.isdir(path) else os.path.splitext(name)[0]


def ids_from_stem(stem: str, count: int) -> Array:
    return np.array([stem] if count == 1 else [f"{stem}/{i}" for i in range(count)], str)


def pick_ids(ids: Array, pattern: str) -> Array:
    """The part of each id that the pattern's first group matches, or else the whole pattern."""
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise ConfigError(
            f"--id-pattern {pattern!r} is not a regular expression: {error}."
        ) from None
    picked = []
    for name in map(str, ids.tolist()):
        match = compiled.search(name)
        picked.append(match and match[min(compiled.groups, 1)])
        if not picked[-1]:
            raise InputError(f"--id-pattern {pattern!r} finds no id in the name {name!r}.")
    return np.array(picked, str)


class ImageMatcher:
    """Finds the images that ids and names stand for. Build it once for many inputs.

    A name matches by the stem of an image's file name, else by its id or whole file name, else by
    integer value, so that 000000005001 is image 5001 and 000048/000001 is 48/1. An integer
    matches an id before it matches a file name.
    """

    def __init__(self, images: Images) -> None:
        self.images = images
        ids = [composed(str(image_id)) for image_id in images.ids.tolist()]
        paths = [composed(name).replace("\\", "/") for name in images.file_names or ()]
        names = [path.rpartition("/")[2] for path in paths]
        stems = [os.path.splitext(name)[0] for name in names]
        self._by_id = _rows(ids)
        self._by_stem, self._stems = _rows(stems), stems
        self._by_file = _rows(names) | _rows([os.path.splitext(p)[0] for p in paths]) | _rows(paths)
        self._by_value = _rows(list(map(_value, stems))) | _rows(list(map(_value, ids)))

    def find(self, ids: Array) -> Array:
        """The row of `images` for each id, or -1. An id that fits several is an InputError."""
        return np.array([self._find(image_id) for image_id in ids.tolist()], np.int64)

    def match(self, ids: Array, source: str = "--images") -> Array:
        """As `find`, but an id without an image is an error too, and so are two for one image."""
        rows = self.find(ids)
        if (rows < 0).any():
            unknown = ids[rows < 0].tolist()
            known = _examples(self.images.ids[:4].tolist())
            if self.images.file_names and self.images.file_names[0]:
                known += f", with file names such as {self.images.file_names[0]!r}"
            raise InputError(
                f"{len(unknown)} of {len(ids)} image ids are not in {source}: "
                f"{_examples(unknown)}. Its ids are {known}. "
                "If an id is part of a longer name, give --id-pattern."
            )
        seen: dict[int, Any] = {}
        for image_id, row in zip(ids.tolist(), rows.tolist(), strict=True):
            if row in seen:
                raise InputError(
                    f"the ids {seen[row]!r} and {image_id!r} are both image "
                    f"{self.images.ids[row].item()!r} of {source}."
                )
            seen[row] = image_id
        return rows

    def stems_of(self, ids: Array) -> list[str]:
        """For ids of `images` itself, the stem of each one's file name, or ""."""
        rows = [self._by_id[composed(str(image_id))] for image_id in ids.tolist()]
        return [self._stems[row] if self._stems else "" for row in rows]

    def _find(self, image_id: int | str) -> int:
        name = composed(str(image_id))
        stem, extension = os.path.splitext(name)
        attempts: list[tuple[dict[Hashable, int], Hashable]] = [
            (self._by_stem, name if isinstance(image_id, str) else None),
            (self._by_id, name),
            (self._by_file, name),
            (self._by_value, _value(name)),
            (self._by_stem, stem if extension[1:].isalpha() else None),
        ]
        row = next((table[key] for table, key in attempts if key in table), -1)
        if row == _AMBIGUOUS:
            raise InputError(
                f"the image id {image_id!r} is ambiguous: several images have that name or number. "
                "Store image_ids in the input."
            )
        return row


def match_images(ids: Array, images: Images, source: str = "--images") -> Array:
    """The row of `images` for each id. See `ImageMatcher`; `source` names `images` in errors."""
    return ImageMatcher(images).match(ids, source)


def group_ids(cells: Cells, numbers: NumberReader, quoted: bool) -> tuple[Array, Array]:
    """The distinct ids of a column in their order of appearance, and each row's index into them.

    They are integers if all are. With `quoted`, 7 as text counts as an integer; 007 never does.
    """
    for row, cell in enumerate(cells):
        if type(cell) not in (int, float, str) or (
            type(cell) is str and (not cell or "\0" in cell)
        ):
            problem = "is missing" if cell == "" else f"must be a number or text, got {shown(cell)}"
            raise numbers.input_error(row, f"the image id {problem}.")
    distinct = dict.fromkeys(cells)
    matches = {cell: _INTEGER.fullmatch(str(cell)) for cell in distinct}
    whole = all(match and abs(int(match[1])) < 2**63 for match in matches.values()) and (
        quoted or str not in set(map(type, distinct))
    )
    rows: dict[Any, int] = {}
    for cell, match in matches.items():
        image_id = int(match[1]) if whole and match else str(cell)
        distinct[cell] = rows.setdefault(image_id, len(rows))
    from detpost.formats.text.extras import text_array

    ids = np.array(list(rows), np.int64) if whole else text_array(list(rows))
    return ids, np.array([distinct[cell] for cell in cells], np.int64)


def composed(name: str) -> str:
    """One spelling for accented letters, which macOS keeps apart from their accents."""
    if name.isascii():
        return name
    from unicodedata import normalize

    return normalize("NFC", name)


def _rows(keys: Sequence[Hashable]) -> dict[Hashable, int]:
    rows: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if key:
            rows[key] = _AMBIGUOUS if key in rows else row
    return rows


def _value(name: str) -> tuple[int, ...] | None:
    return tuple(map(int, name.split("/"))) if _INTEGERS.fullmatch(name) else None


def _examples(values: list[Any]) -> str:
    return ", ".join(map(shown, values[:3])) + " and others" * (len(values) > 3) or "none"
