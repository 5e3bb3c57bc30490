"""Results with a file for each class, and lines of image, score and box: DOTA's and VOC's."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError
from detpost.base.files import FilePath
from detpost.detections import Detections
from detpost.detections.columns import text_array
from detpost.detections.images import composed
from detpost.formats.catalog import DOTA_FILE, VOC_RESULTS_FILE, label_files
from detpost.formats.text import named_lines, records
from detpost.formats.text.columns import Columns
from detpost.formats.text.folders import from_file_name, to_file_name
from detpost.formats.text.lines import Lines, line_texts
from detpost.formats.text.rows import Texts

_NUMBERS = ("score", "x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
_FORMATS = {4: ("voc-results", "a line of VOC results"), 8: ("dota", "a DOTA Task1 line")}


def folder_files(folder: FilePath, pattern: re.Pattern[str]) -> list[str]:
    """The files with such names, or else all."""
    paths = label_files(folder, ".txt")
    if not paths:
        raise InputError("there are no .txt files in it, such as Task1_CLASS.txt.")
    return [path for path in paths if pattern.fullmatch(os.path.basename(path))] or paths


def read(lines: Lines, coordinates: int, columns: Columns | None) -> Detections:
    """Images are ordered by name. Labels count the classes, unless those are all numbers."""
    classes = list(map(class_name, lines.names))
    if len(set(classes)) < len(classes):
        twice = [n for n, c in zip(lines.names, classes, strict=True) if classes.count(c) > 1]
        raise InputError(f"{twice[1]}: another file is of the same class.")
    if columns:
        return named_lines.read(lines, columns, classes)
    format, what = _FORMATS[coordinates]
    count = coordinates + 1
    for row in np.flatnonzero(lines.widths <= count):
        raise lines.layout_error(row, f"{what} has an image, a score and {coordinates} coordinates")
    for row in np.flatnonzero(lines.widths > count + 1):
        # An image's name may have spaces, but one more column must not pass for part of it.
        if re.fullmatch(r"-?\d*[.,]\d+", lines.words(row)[-count - 1]):
            raise lines.error(
                row, f"{what} has {count + 1} columns, and this has {lines.widths[row]}."
            )
    values = lines.numbers({name: n - count for n, name in enumerate(_NUMBERS[:count])})

    names, seen = lines.phrases(0, -count - 1)
    names = [from_file_name(name, in_line=True) for name in names]
    image_ids, ranks = np.unique(text_array(names), return_inverse=True)
    numbered = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in classes)
    labels = np.array([int(c) if numbered else n for n, c in enumerate(classes)], np.int64)
    detections = Detections(
        boxes=np.ascontiguousarray(values[:, 1:]),
        scores=astype(values[:, 0], "float32"),
        labels=labels[lines.file_index],
        image_index=ranks.astype(np.int64)[seen],
        source_index=np.arange(len(values)),
        image_ids=image_ids,
        space="image",
        class_names=None if numbered else text_array(classes),
        numbered=numbered,
    )
    return records.attach(detections, records.Source(format, mark=lines.mark), lines.texts)


def lines_by_class(paths: Sequence[FilePath], folder: FilePath | None) -> Lines:
    return Lines.of_files(sorted(paths, key=lambda p: class_name(os.path.basename(p))), folder)


def class_name(file_name: str) -> str:
    match = DOTA_FILE.fullmatch(file_name) or VOC_RESULTS_FILE.fullmatch(file_name)
    return composed(from_file_name(match[1] if match else os.path.splitext(file_name)[0]))


def files(
    parts: Iterable[Detections], prefix: str, coordinates: Callable[[Array], Array]
) -> Iterator[tuple[str, str]]:
    for index, part in enumerate(records.in_runs(parts)):
        names = [] if part.class_names is None else part.class_names.tolist()
        for name in filter(None, () if index else names):
            # The kits open a file for every class, with or without detections.
            yield f"{prefix}{to_file_name(name)}.txt", ""
        texts = records.original_texts(part)
        if not all(texts):
            fresh = _lines(part, coordinates(part.boxes))
            texts = [old or new for old, new in zip(texts, fresh, strict=True)]
        order = np.argsort(part.labels, kind="stable")
        labels, starts = np.unique(part.labels[order], return_index=True)
        for label, rows in zip(labels.tolist(), np.split(order, starts[1:]), strict=False):
            name = (names[label] if 0 <= label < len(names) else "") or str(label)
            lines = [*map(texts.__getitem__, rows.tolist()), ""]
            yield f"{prefix}{to_file_name(name)}.txt", "\n".join(lines)


def _lines(detections: Detections, boxes: Array) -> list[str]:
    used, index = np.unique(detections.image_index, return_inverse=True)
    names = [to_file_name(str(name), in_line=True) for name in detections.image_ids[used].tolist()]
    return line_texts([Texts(names, index), astype(detections.scores, "float32"), boxes])
