"""Ties each row to the text that it was read from, so that filtering leaves records unchanged.

The tie travels through the stages as a row extra. It remembers what the text meant, and the text
is reused only for a row that still means just that.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from detpost.detections import Detections
from detpost.detections.schema import RECORD

_ROWS_AT_ONCE = 2**15


@dataclass(frozen=True)
class Source:
    """What the records of one file have in common."""

    format: str
    header: str = ""
    """The line that gives the columns their meaning, if the format has one."""
    nameless: bool = False
    """Whether the file had no image ids, so that its records are of use for one image only."""
    mark: str = "."
    """The decimal mark, which the rows of one table must share."""


@dataclass(slots=True)
class Record:
    source: Source
    space: str
    text: str
    values: bytes
    image_id: str
    label: int
    class_name: str


def attach(found: Detections, source: Source, texts: Sequence[str]) -> Detections:
    """Give each row its text, and rank the rows."""
    column = np.empty(len(found), object)
    column[:] = list(map(partial(Record, source, found.space), texts, *_meanings(found)))
    return found.replace(row_extras=found.row_extras | {RECORD: column}).ranked()


def original_texts(found: Detections, format: str) -> list[str | None]:
    """For each row, its text if it came from this format and no stage has changed it."""
    if RECORD not in found.row_extras:
        return [None] * len(found)
    # These formats hold the image, or the class, in the name of the file.
    any_image, any_class = format == "yolo", format == "dota"
    return [
        record.text
        if isinstance(record, Record)
        and (record.source.format, record.values) == (format, values)
        and record.space in (found.space, "unknown")
        and (any_image or record.image_id == image_id)
        and (any_class or (record.label == label and record.class_name in ("", class_name)))
        else None
        for record, values, image_id, label, class_name in zip(
            found.row_extras[RECORD], *_meanings(found), strict=True
        )
    ]


def sources(found: Detections) -> set[Source]:
    column = found.row_extras.get(RECORD, ())
    return {record.source for record in column if isinstance(record, Record)}


def origin(found: Detections) -> str:
    """The format that the rows were read from; "" if there is not just one."""
    formats = {source.format for source in sources(found)}
    return formats.pop() if len(formats) == 1 else ""


def forget_nameless(found: Detections) -> Detections:
    """For an output of several images, where a record without an image id would lose its image."""
    if not any(source.nameless for source in sources(found)):
        return found
    return found.replace(row_extras={n: a for n, a in found.row_extras.items() if n != RECORD})


def _meanings(found: Detections) -> tuple[list[bytes], list[str], list[int], list[str]]:
    arrays = [a for a in (found.scores, found.boxes, found.poses) if a is not None]
    numbers = np.ascontiguousarray(np.column_stack(arrays), np.float64)
    values = numbers.view(f"V{numbers.shape[1] * 8}").ravel().tolist()
    return values, row_ids(found), found.labels.tolist(), found.label_names()


def row_ids(found: Detections) -> list[str]:
    """The image id of each row, as text."""
    ids = [str(image_id) for image_id in found.image_ids.tolist()]
    return [ids[index] for index in found.image_index.tolist()]


def in_runs(parts: Iterable[Detections]) -> Iterator[Detections]:
    """The parts, cut so that the text of each run takes little memory. Empty parts stay."""
    for part in parts:
        for start in range(0, len(part) or 1, _ROWS_AT_ONCE):
            yield part.take(slice(start, start + _ROWS_AT_ONCE))
