"""The table of formats, and which of them a name or a folder stands for.

A format's module has `read(file) -> arrays` or, if it is text, `parse(text, name) -> Detections`,
or `parse(utf8, name, angle)` if its fields have names; `read_folder(path)` if a folder of it is one
input; and, if it can be written, one of `write(parts, file)` and `files(parts)`, with
`check(found)` to refuse what it cannot express.
"""

import os
import re
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from detpost.base.errors import ConfigError
from detpost.base.files import FilePath


@cache
def _module(name: str, text: bool) -> Any:
    return import_module(f"detpost.formats.{'text' if text else 'arrays'}.{name}")


class Format(NamedTuple):
    name: str
    """As given to --format."""
    extensions: tuple[str, ...]
    description: str
    module_name: str
    text: bool = False
    writable: bool = False
    many_files: bool = False
    """Whether one result is a folder: a file for each image, or for each class."""
    named_fields: bool = False
    """Whether it is text whose fields say what they hold, which may be a box with an angle."""

    @property
    def module(self) -> Any:
        return _module(self.module_name, self.text)


_TEXT = {"text": True, "writable": True}
_FIELDS = {"named_fields": True, **_TEXT}

# Of the formats that share an extension, the first is the default.
_TABLE = (
    Format("npz", (".npz",), "NumPy archive: raw outputs, or a whole result", "npz", writable=True),
    Format("coco", (".json",), "COCO results: a JSON list of upright boxes", "coco", **_FIELDS),
    Format("jsonl", (".jsonl", ".ndjson"), "JSON Lines: a detection a line", "jsonl", **_FIELDS),
    Format("csv", (".csv", ".tsv"), "A table with a header: a detection a row", "csv", **_FIELDS),
    Format("yolo", (".txt",), "YOLO text: a file an image, in 0..1", "yolo", True, True, True),
    Format("dota", (".txt",), "DOTA Task1: a file a class, of quads", "dota", True, True, True),
    Format("bop", (".csv",), "BOP results: 6D poses, in millimetres", "bop", **_TEXT),
    Format("npy", (".npy",), "One NumPy array, or a folder with a file an array", "npy"),
    Format("safetensors", (".safetensors",), "Named tensors, bfloat16 too", "safetensors"),
    Format("pt", (".pt", ".pth"), "Tensors from torch.save; needs torch", "pt"),
)
FORMATS = {format.name: format for format in _TABLE}

ONLY_ARRAY = "arr_0"
"""The name of an array that has none, as numpy.savez gives it."""

CLASS_LIST = "classes.txt"
"""Among YOLO's text files, the one that names the classes."""

DOTA_FILE = re.compile(r"task1_(.+)\.txt", re.IGNORECASE | re.DOTALL)
_ARRAY_NAMES = {"scores", "boxes", "deltas", "anchors", "logits", "pred", "cls_prob", "image_ids"}


def named_format(name: str, *, writable: bool = False) -> Format:
    choices = {key: format for key, format in FORMATS.items() if format.writable or not writable}
    if name.lower() not in choices:
        verb = "written" if writable else "read"
        raise ConfigError(f"the formats that can be {verb} are {', '.join(choices)}; got {name!r}.")
    return choices[name.lower()]


def formats_of(path: FilePath) -> list[Format]:
    """The formats that a file of this name may be in, the likeliest first."""
    name = os.path.basename(path).lower()
    if DOTA_FILE.fullmatch(name):
        return [FORMATS["dota"]]
    return [format for format in _TABLE if name.endswith(format.extensions)]


def is_input_name(path: FilePath) -> bool:
    """Whether a file of this name, found in a folder, counts as an input."""
    return not os.path.basename(path).startswith(".") and bool(formats_of(path))


def output_format(path: FilePath | None, format: str | None = None) -> Format:
    """`format` if it is given, else what the extension names. A stream's default is JSON Lines."""
    if format is not None or path is None:
        return named_format(format or "jsonl", writable=True)
    for candidate in formats_of(path):
        if candidate.writable:
            return candidate
    known = dict.fromkeys(format.extensions[0] for format in _TABLE if format.writable)
    raise ConfigError(
        f"{path}: the name does not tell a format that can be written. "
        f"End it in one of {', '.join(known)}, or give --format."
    )


def input_files(folder: FilePath, extension: str = "") -> list[str]:
    """The paths of the inputs directly in a folder, ordered by name."""
    with os.scandir(folder) as entries:
        return sorted(
            entry.path
            for entry in entries
            if is_input_name(entry.name)
            and entry.name.lower().endswith(extension)
            and entry.is_file()
        )


def folder_format(folder: FilePath) -> str | None:
    """The format in which this whole folder is one input, or None if each file in it is one.

    A folder of .npy files is one input if they are named like arrays (scores.npy) and not like
    images (000139.npy).
    """
    names = [os.path.basename(path).lower() for path in input_files(folder)]
    if any(map(DOTA_FILE.fullmatch, names)):
        return "dota"
    if names and all(name.endswith(".txt") for name in names):
        return "yolo"
    stems = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
    if not stems or any(name.endswith(".npz") for name in names):
        return None
    kinds = {re.sub(r"_?\d+", "", stem) for stem in stems}
    numbered = kinds != set(stems)
    return "npy" if not numbered or (len(kinds) > 1 and kinds & _ARRAY_NAMES) else None
