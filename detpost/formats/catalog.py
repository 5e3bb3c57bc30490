"""The table of formats, and which of them a name or a folder stands for.

A format's module has `read(file) -> arrays` or, if it is text, `parse(text, name) -> Detections`,
or `parse(utf8, name, angle)` if its fields have names; `read_folder(path)` if a folder of it is one
input; and, if it can be written, one of `write(parts, file)` and `files(parts)`, with
`check(found)` to refuse what it cannot express. The formats that ground truth comes in also have
`read_files(paths)`, which reads any choice of files as one set.
"""

import json
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from detpost.base.errors import ConfigError
from detpost.base.files import FilePath
from detpost.base.text import plain_name


@cache
def _module(name: str) -> Any:
    return import_module(f"detpost.formats.{name}")


class Format(NamedTuple):
    name: str
    """As given to --format."""
    extensions: tuple[str, ...]
    description: str
    module_name: str
    text: bool = False
    """Whether its module is given decoded text, rather than the file."""
    writable: bool = False
    many_files: bool = False
    """Whether one result is a folder: a file for each image, or for each class."""
    named_fields: bool = False
    """Whether its fields say what they hold, which may be a box with an angle."""
    labels: bool = False
    """Whether it is made for ground truth, and lists images whether or not they have objects."""
    signature: str = ""
    """A pattern that tells a file of it, by its start, from others of the same extension."""

    @property
    def module(self) -> Any:
        return _module(self.module_name)


_TEXT: dict[str, Any] = {"text": True, "writable": True}
_FIELDS = {"named_fields": True, **_TEXT}
_LINES = {"many_files": True, **_TEXT}

# Of the formats that share an extension, the first is the default.
_TABLE = (
    Format(
        "npz",
        (".npz",),
        "NumPy archive: raw outputs, or a whole result",
        "arrays.npz",
        writable=True,
    ),
    Format(
        "coco", (".json",), "COCO results: a JSON list of upright boxes", "text.coco", **_FIELDS
    ),
    Format(
        "jsonl", (".jsonl", ".ndjson"), "JSON Lines: a detection a line", "text.jsonl", **_FIELDS
    ),
    Format(
        "csv", (".csv", ".tsv"), "A table with a header: a detection a row", "text.csv", **_FIELDS
    ),
    Format("yolo", (".txt",), "YOLO text: a file an image, in 0..1", "text.yolo", **_LINES),
    Format("dota", (".txt",), "DOTA Task1: a file a class, of quads", "text.dota", **_LINES),
    Format("bop", (".csv",), "BOP results: 6D poses, in millimetres", "text.bop", **_TEXT),
    Format("geojson", (".geojson",), "GeoJSON: a polygon a detection", "text.geojson", **_FIELDS),
    Format(
        "parquet",
        (".parquet",),
        "A table with types; needs pyarrow",
        "parquet",
        writable=True,
        named_fields=True,
    ),
    Format("npy", (".npy",), "One NumPy array, or a folder with a file an array", "arrays.npy"),
    Format("safetensors", (".safetensors",), "Named tensors, bfloat16 too", "arrays.safetensors"),
    Format("pt", (".pt", ".pth"), "Tensors from torch.save; needs torch", "arrays.pt"),
    Format(
        "voc-results",
        (".txt",),
        "The VOC kit's results: a file a class",
        "text.voc_results",
        **_LINES,
    ),
    Format(
        "kitti", (".txt",), "KITTI: a file an image, of 2D and 3D boxes", "labels.kitti", **_LINES
    ),
    Format(
        "yolo-boxes",
        (".txt",),
        "YOLO text without keypoints or polygons",
        "text.yolo_boxes",
        **_LINES,
    ),
    Format(
        "coco-labels",
        (".json",),
        "A COCO data set: images, categories and annotations",
        "labels.coco",
        labels=True,
        **_FIELDS,
    ),
    Format(
        "dota-labels",
        (".txt",),
        "DOTA's labelTxt: a file an image",
        "labels.dota",
        labels=True,
        **_LINES,
    ),
    Format(
        "yolo-labels",
        (".yaml", ".yml"),
        "A YOLO data set, by its data.yaml",
        "labels.yolo",
        labels=True,
    ),
    Format(
        "voc", (".xml",), "Pascal VOC: a file an image", "labels.voc", many_files=True, labels=True
    ),
    Format(
        "cvat",
        (".xml",),
        "CVAT's XML, for images or video",
        "labels.cvat",
        labels=True,
        signature=r"(?i)<annotations[\s>]",
    ),
    Format(
        "labelme",
        (".json",),
        "labelme: a file an image",
        "labels.labelme",
        many_files=True,
        labels=True,
        signature=r'(?s)^\s*\{.*("shapes"\s*:\s*\[|"imageData"\s*:)',
    ),
    Format(
        "bop-labels",
        (".json",),
        "BOP's scene_gt.json: true poses",
        "labels.bop",
        labels=True,
        signature=r'^\s*\{\s*"\d+"\s*:\s*\[\s*[]{]',
    ),
)
FORMATS = {format.name: format for format in _TABLE}
_RESULT_EXTENSIONS = tuple(e for format in _TABLE if not format.labels for e in format.extensions)

ONLY_ARRAY = "arr_0"
"""The name of an array that has none, as numpy.savez gives it."""

CLASS_LIST = "classes.txt"
"""Among YOLO's text files, the one that names the classes."""

DOTA_FILE = re.compile(r"task1_(.+)\.txt", re.IGNORECASE | re.DOTALL)
VOC_RESULTS_FILE = re.compile(
    r"(?:task2|(?:comp\d_(?:[0-9a-f-]+_)?)?det_(?:train|val|trainval|test)\d*)_(.+)\.txt",
    re.IGNORECASE | re.DOTALL,
)
"""A class's upright boxes, as the VOC kit and DOTA's second task name the file."""

SCENE_FILE = re.compile(r"scene_gt(?!_info|_coco)(_\w+)?\.json")
"""The true poses of a BOP scene, or of one of its sensors."""

DATA_FILES = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
"""The usual names of a YOLO data set's description."""

_NOTES = re.compile(r"(readme.*|licen[cs]e|(train|val|valid|trainval|test|test-dev)(20..)?)\.txt")
_NAMED_FILES = ((DOTA_FILE, "dota"), (VOC_RESULTS_FILE, "voc-results"), (SCENE_FILE, "bop-labels"))
_HEAD_BYTES = 2**12
_ARRAY_NAMES = {"scores", "boxes", "deltas", "anchors", "logits", "pred", "cls_prob", "image_ids"}


def named_format(name: str, *, writable: bool = False) -> Format:
    choices = {key: format for key, format in FORMATS.items() if format.writable or not writable}
    if name.lower() not in choices:
        verb = "written" if writable else "read"
        raise ConfigError(f"the formats that can be {verb} are {', '.join(choices)}; got {name!r}.")
    return choices[name.lower()]


def formats_of(path: FilePath) -> list[Format]:
    """The formats that this file may be in, the likeliest first.

    Its name decides, but for a file that is there and has the signature of a format.
    """
    name = _name(path)
    if named := _format_by_names([name]):
        return [FORMATS[named]]
    candidates = [format for format in _TABLE if name.endswith(format.extensions)]
    if signed := [format for format in candidates if format.signature]:
        head = head_of(path)
        if found := next((each for each in signed if re.search(each.signature, head)), None):
            return [found]
    return [format for format in candidates if not format.signature]


def head_of(path: FilePath) -> str:
    """The start of a file, enough to recognise it by; "" for a pipe, which must not be read."""
    library = {".gz": "gzip", ".xz": "lzma"}.get(os.fspath(path)[-3:].lower(), "io")
    data = b""
    if os.path.isfile(path):
        # Whatever is wrong with the file, its reader will say it.
        with suppress(Exception), import_module(library).open(path, "rb") as file:
            data = file.read(_HEAD_BYTES)
    return data.decode(json.detect_encoding(data), "replace")


def _name(path: FilePath) -> str:
    return plain_name(path).rpartition(os.sep)[2].lower()


def is_input_name(path: FilePath) -> bool:
    """Whether a file of this name, found in a folder, counts as an input.

    XML and YAML do not: among results, they are more likely a model or a config.
    """
    name = _name(path)
    return not name.startswith(".") and name.endswith(_RESULT_EXTENSIONS)


def output_format(path: FilePath | None, format: str | None = None) -> Format:
    """`format` if it is given, else what the extension names. A stream's default is JSON Lines."""
    if path is not None and plain_name(path) != os.fspath(path):
        raise ConfigError(
            f"{path}: detpost does not compress its output. Write {plain_name(path)}, and compress "
            "that."
        )
    if format is not None or path is None:
        return named_format(format or "jsonl", writable=True)
    candidates = formats_of(path)
    for candidate in candidates:
        if candidate.writable:
            return candidate
    if candidates and candidates[0].signature:
        raise ConfigError(
            f"{path} is a file of {candidates[0].name}, which cannot be written. Choose another "
            "name, or give --format to replace it."
        )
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
            and _name(entry.name).endswith(extension)
            and (entry.is_file() or not os.path.exists(entry))  # A dangling link fails when read.
        )


def label_files(folder: FilePath, extension: str) -> list[str]:
    """The files of a set, ordered by name: not its notes, nor its lists of classes and images."""
    with os.scandir(folder) as entries:
        return sorted(
            entry.path
            for entry in entries
            if _name(entry.name).endswith(extension)
            and not entry.is_dir()
            and is_label_file(entry.path)
        )


def is_label_file(path: FilePath) -> bool:
    name = _name(path)
    if _NOTES.fullmatch(name):  # There may be a photograph of that name, too.
        first = head_of(path).strip().partition("\n")[0]
        return not first or re.search(r"(?:[\s,;]+-?[\d.]+){4}|^imagesource", first) is not None
    return not name.startswith(".") and name != CLASS_LIST


def is_data_file(path: FilePath) -> bool:
    return _name(path).endswith(FORMATS["yolo-labels"].extensions)


def data_file(path: FilePath) -> str | None:
    """The description of a YOLO data set: this file if it is YAML, or the one in this folder."""
    if is_data_file(path):
        return os.fspath(path)
    return next(filter(os.path.isfile, (os.path.join(path, name) for name in DATA_FILES)), None)


def data_file_near(labels: FilePath) -> str | None:
    """The `data_file` in this folder, or above labels/SPLIT or SPLIT/labels."""
    folder = Path(os.path.abspath(labels))
    above = list(folder.parents)[:2] if "labels" in folder.parts[-2:] else []
    return next(filter(None, map(data_file, [folder, *above])), None)


def lines_format(paths: Sequence[FilePath], *, labels: bool = False) -> str:
    """The format of .txt files, by the first that has a line of data.

    With `labels`, lines that fit both DOTA's labels and a result are taken for labels.
    """
    from detpost.formats.text.lines import format_of_lines

    return _format_by_names(map(_name, paths)) or next(
        filter(None, (format_of_lines(head_of(path), labels) for path in paths)), "yolo"
    )


def _format_by_names(names: Iterable[str]) -> str | None:
    matches = (format for n in names for pattern, format in _NAMED_FILES if pattern.fullmatch(n))
    return next(matches, None)


def folder_format(folder: FilePath) -> str | None:
    """The format in which this whole folder is one input, or None if each file in it is one.

    A folder of .npy files is one input if they are named like arrays (scores.npy) and not like
    images (000139.npy).
    """
    paths = input_files(folder)
    names = list(map(_name, paths))
    if format := _format_by_names(names):
        return format
    paths = list(filter(is_label_file, paths))
    endings = {"." + _name(path).rpartition(".")[2] for path in paths}
    if endings == {".txt"}:
        return lines_format(paths)
    if endings == {".json"} and formats_of(paths[0])[0].many_files:
        return formats_of(paths[0])[0].name
    if not paths:
        if annotations := label_files(folder, ".xml"):
            return formats_of(annotations[0])[0].name
        return "yolo-labels" if data_file(folder) else "yolo" if names else None
    stems = [name.removesuffix(".npy") for name in names if name.endswith(".npy")]
    if not stems or any(name.endswith(".npz") for name in names):
        return None
    kinds = {re.sub(r"_?\d+", "", stem) for stem in stems}
    numbered = kinds != set(stems)
    return "npy" if not numbered or (len(kinds) > 1 and kinds & _ARRAY_NAMES) else None
