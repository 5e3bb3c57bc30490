"""DOTA's labelTxt: a file for each image, with lines of four corners, class and difficulty."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from detpost.base.arrays import astype
from detpost.base.errors import warn
from detpost.detections import Detections
from detpost.detections.classes import classes_of, number_names
from detpost.detections.columns import text_array
from detpost.detections.geometry import need_boxes, to_quads
from detpost.formats.text import named_lines, records
from detpost.formats.text.columns import Columns
from detpost.formats.text.folders import (
    LineReader,
    from_file_name,
    image_files,
    image_id_of,
    to_file_name,
)
from detpost.formats.text.lines import Lines, line_texts
from detpost.formats.text.rows import Texts

_CORNERS = {f"{'xy'[column % 2]}{column // 2 + 1}": column for column in range(8)}
_SCORE = re.compile(r"\d*[.,]\d+([eE][+-]?\d+)?|\d+[eE][+-]?\d+")


def _detections(lines: Lines, columns: Columns | None) -> Detections:
    if columns:
        return named_lines.read(lines, columns)
    for row in np.flatnonzero(lines.widths < 9):
        wanted = "a DOTA label has 8 coordinates, the class, and optionally the difficulty"
        raise lines.layout_error(row, wanted)
    boxes = lines.numbers(_CORNERS)
    for row in np.flatnonzero(~np.isfinite(boxes).all(axis=1)):
        raise lines.error(row, "a coordinate is NaN or infinite.")

    # A class may have spaces in its name. Detectors put the score in the difficulty's place.
    phrases, index = lines.phrases(8, -1)
    endings = [phrase.split() for phrase in phrases]
    lasts = [words.pop() if len(words) > 1 and _is_number(words[-1]) else "0" for words in endings]
    values = np.array([word.replace(",", ".") for word in lasts], float)[index]
    scored = not np.isin(values, (0, 1, 2)).all() and not all(map(str.isdigit, lasts))
    names = [from_file_name(" ".join(words), in_line=True) for words in endings]
    labels, class_names = number_names(names)
    detections = Detections(
        boxes=boxes,
        scores=astype(values if scored else np.ones(len(lines)), "float32"),
        labels=labels[index],
        image_index=lines.file_index,
        source_index=lines.rows_in_file(),
        image_ids=text_array([image_id_of(name) for name in lines.names]),
        space="image",
        class_names=class_names,
        numbered=False,
        row_extras={} if scored else {"difficult": values > 0},
    )
    return records.attach(detections, records.Source("dota-labels", mark=lines.mark), lines.texts)


_reader = LineReader(_detections)
parse, read_folder, read_files = _reader.parse, _reader.read_folder, _reader.read_files


def _is_number(word: str) -> bool:
    return word.isascii() and (word.isdigit() or _SCORE.fullmatch(word) is not None)


def check(detections: Detections) -> None:
    need_boxes(detections, "DOTA")


def files(parts: Iterable[Detections]) -> Iterator[tuple[str, str]]:
    warned = False
    for part in parts:
        if not warned and (warned := bool((part.scores != 1).any())):
            warn("DOTA's labels have no scores, so those are left out. The format dota keeps them.")
        texts = records.original_texts(part)
        if not all(texts):
            texts = [old or new for old, new in zip(texts, _lines(part), strict=True)]
        yield from image_files(part, texts)


def _lines(detections: Detections) -> list[str]:
    used, index = np.unique(detections.labels, return_inverse=True)
    known = classes_of(detections)
    names = Texts([to_file_name(known.get(n, str(n)), in_line=True) for n in used.tolist()], index)
    difficult = np.zeros(len(detections), np.int64)
    for name in ("difficult", "iscrowd"):
        flags = detections.row_extras.get(name)
        if flags is not None and flags.ndim == 1 and flags.dtype.kind in "biuf":
            difficult |= flags > 0
    return line_texts([to_quads(detections.boxes), names, difficult])
