"""DOTA Task1: a file Task1_CLASS.txt for each class, with lines of image, score and corners."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array, astype
from detpost.base.errors import InputError
from detpost.base.files import FilePath, reading
from detpost.base.text import read_text
from detpost.detections import Detections
from detpost.detections.geometry import need_boxes, to_quads
from detpost.formats.catalog import DOTA_FILE, input_files
from detpost.formats.image_ids import composed
from detpost.formats.text import records
from detpost.formats.text.extras import text_array
from detpost.formats.text.folders import from_file_name, to_file_name
from detpost.formats.text.numbers import NumberReader, float32_texts, read_lines, shown
from detpost.formats.text.yolo import LARGEST_UNIT

_NUMBERS = ("score", "x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")


class _Rows(NamedTuple):
    """The lines of one file."""

    images: list[str]
    texts: list[str]
    values: Array
    mark: str


def recognise(head: str) -> bool:
    """Oriented YOLO text has ten words too, but begins with a class and stays near 0..1."""
    words, _, numbers = read_lines(head)
    if not words or len(words[0]) <= len(_NUMBERS):
        return False
    corners = [numbers.parse(word.replace(",", ".")) or 0 for word in words[0][2:9]]
    return not words[0][0].isdigit() or max(map(abs, corners)) > LARGEST_UNIT


def parse(text: str, name: str) -> Detections:
    return _detections({_class_name(name): _parse_lines(text)})


def read_folder(folder: FilePath) -> Detections:
    paths = input_files(folder, ".txt")
    classes: dict[str, _Rows] = {}
    for path in [path for path in paths if DOTA_FILE.fullmatch(os.path.basename(path))] or paths:
        name = os.path.basename(path)
        with reading(name):
            if _class_name(name) in classes:
                raise InputError("another file is of the same class.")
            classes[_class_name(name)] = _parse_lines(read_text(path))
    if not classes:
        raise InputError("there are no Task1_CLASS.txt files in it.")
    return _detections(dict(sorted(classes.items())))


def _class_name(file_name: str) -> str:
    match = DOTA_FILE.fullmatch(file_name)
    return composed(from_file_name(match[1] if match else os.path.splitext(file_name)[0]))


def _parse_lines(text: str) -> _Rows:
    words, texts, numbers = read_lines(text)
    size = len(_NUMBERS)
    for row, line in enumerate(words):
        if len(line) <= size:
            wanted = "an image, a score and 8 coordinates"
            raise numbers.input_error(
                row, f"a DOTA Task1 line has {wanted}; got {shown(texts[row])}."
            )
        _check_width(line, row, numbers)
    columns = {name: [line[i - size] for line in words] for i, name in enumerate(_NUMBERS)}
    values = np.column_stack(list(numbers.floats(columns).values()))
    images = [from_file_name(" ".join(line[:-size])) for line in words]
    return _Rows(images, texts, values, numbers.mark)


def _check_width(line: list[str], row: int, numbers: NumberReader) -> None:
    """An image's name may have spaces, but one more column must not pass for part of it."""
    if len(line) > len(_NUMBERS) + 1 and re.fullmatch(r"\d*[.,]\d+", line[-len(_NUMBERS) - 1]):
        raise numbers.input_error(
            row, f"a DOTA Task1 line has 10 columns, and this has {len(line)}."
        )


def _detections(classes: dict[str, _Rows]) -> Detections:
    """Images are ordered by name. Labels count the classes, unless those are all numbers."""
    images = [image for rows in classes.values() for image in rows.images]
    texts = [text for rows in classes.values() for text in rows.texts]
    values = np.concatenate([rows.values for rows in classes.values()])
    numbered = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in classes)
    labels = np.array([int(name) if numbered else i for i, name in enumerate(classes)], np.int64)
    image_ids, image_index = np.unique(text_array(images), return_inverse=True)
    detections = Detections(
        boxes=np.ascontiguousarray(values[:, 1:]),
        scores=astype(values[:, 0], "float32"),
        labels=labels.repeat([len(rows.images) for rows in classes.values()]),
        image_index=image_index.astype(np.int64),
        source_index=np.arange(len(values)),
        image_ids=image_ids,
        space="image",
        class_names=None if numbered else text_array(list(classes)),
    )
    mark = "," if any(rows.mark == "," for rows in classes.values()) else "."
    return records.attach(detections, records.Source("dota", mark=mark), texts)


def check(detections: Detections) -> None:
    need_boxes(detections, "DOTA")


def files(parts: Iterable[Detections]) -> Iterator[tuple[str, str]]:
    for index, part in enumerate(records.in_runs(parts)):
        lines: dict[str, list[str]] = defaultdict(list)
        if not index and part.class_names is not None:
            # The devkit opens a file for every class, with or without detections.
            lines.update({name: [] for name in part.class_names.tolist() if name})
        originals = records.original_texts(part)
        fresh = originals if all(originals) else _lines(part)
        rows = zip(part.label_names(), part.labels.tolist(), originals, fresh, strict=True)
        for name, label, original, line in rows:
            lines[name or str(label)].append(f"{original or line}\n")
        for name, texts in lines.items():
            yield f"Task1_{to_file_name(name)}.txt", "".join(texts)


def _lines(detections: Detections) -> list[str]:
    images = [to_file_name(name, in_line=True) for name in records.row_ids(detections)]
    columns = [
        images,
        float32_texts(detections.scores).tolist(),
        *to_quads(detections.boxes).T.tolist(),
    ]
    return [" ".join(map(str, row)) for row in zip(*columns, strict=True)]
