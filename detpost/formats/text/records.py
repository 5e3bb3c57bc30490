"""Ties each row to the text that it was read from, so that filtering leaves records unchanged.

The tie travels through the stages as a row extra. It remembers what the text meant, and the text
is reused only for a row that still means just that.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from detpost.detections import Detections
from detpost.detections.schema import RECORD

_ROWS_AT_ONCE = 2**15


class Source(NamedTuple):
    """What the records of one file have in common."""

    format: str
    layout: str = ""
    """A table's header line, or the fields of JSON objects if they are not the usual ones."""
    nameless: bool = False
    """Whether the file had no image ids, so that its records are of use for one image only."""
    mark: str = "."
    """The decimal mark."""
    angle: str | None = None
    """The unit of its angles, if the file left that open and the caller gave it."""

    @property
    def is_usual(self) -> bool:
        """Whether its records can stand among new ones, and those of other files."""
        return self in (Source(self.format), Source(self.format, angle="cw_degrees"))


class Record:
    __slots__ = ("meaning", "source", "space", "text")

    def __init__(self, source: Source, space: str, text: str, meaning: "_Meaning") -> None:
        self.source, self.space, self.text, self.meaning = source, space, text, meaning


_Meaning = tuple[bytes, str, int, str]
"""A row's numbers, image id, label and class name."""


def attach(detections: Detections, source: Source, texts: Sequence[str]) -> Detections:
    """Give each row its text, and rank the rows."""
    column = np.empty(len(detections), object)
    column[:] = list(map(partial(Record, source, detections.space), texts, _meanings(detections)))
    return detections.replace(row_extras=detections.row_extras | {RECORD: column}).ranked()


def settle(detections: Detections, format: str) -> Detections:
    """For writing: each record becomes its text if that can be reused in this format, else ""."""
    if format not in {source.format for source in sources(detections)}:
        return forget(detections)
    column = np.empty(len(detections), object)
    column[:] = [
        record.text
        if isinstance(record, Record)
        and record.source.format == format
        and record.space in (detections.space, "unknown")
        and (record.meaning == now or _same_in_text(record.meaning, now, format))
        else ""
        for record, now in zip(detections.row_extras[RECORD], _meanings(detections), strict=True)
    ]
    return detections.replace(row_extras=detections.row_extras | {RECORD: column})


def original_texts(settled: Detections) -> list[str]:
    """For each row, the text to reuse, or ""."""
    column = settled.row_extras.get(RECORD)
    return [""] * len(settled) if column is None else column.tolist()


def forget(detections: Detections) -> Detections:
    if RECORD not in detections.row_extras:
        return detections
    return detections.replace(
        row_extras={n: a for n, a in detections.row_extras.items() if n != RECORD}
    )


def _same_in_text(then: _Meaning, now: _Meaning, format: str) -> bool:
    """YOLO has the image, and DOTA the class, in the name of the file and not in its lines."""
    same_class = then[2] == now[2] and then[3] in ("", now[3])
    same_image = then[1] == now[1]
    return (
        then[0] == now[0] and (same_image or format == "yolo") and (same_class or format == "dota")
    )


def sources(detections: Detections) -> set[Source]:
    column = detections.row_extras.get(RECORD, ())
    return {record.source for record in column if isinstance(record, Record)}


def origin(detections: Detections) -> str:
    """The format that the rows were read from; "" if there is not just one."""
    formats = {source.format for source in sources(detections)}
    return formats.pop() if len(formats) == 1 else ""


def _meanings(detections: Detections) -> Iterator[_Meaning]:
    arrays = [a for a in (detections.scores, detections.boxes, detections.poses) if a is not None]
    numbers = np.ascontiguousarray(np.column_stack(arrays), np.float64)
    values = numbers.view(f"V{numbers.shape[1] * 8}").ravel().tolist()
    return zip(
        values,
        row_ids(detections),
        detections.labels.tolist(),
        detections.label_names(),
        strict=True,
    )


def row_ids(detections: Detections) -> list[str]:
    """The image id of each row, as text."""
    ids = [str(image_id) for image_id in detections.image_ids.tolist()]
    return [ids[index] for index in detections.image_index.tolist()]


def in_runs(parts: Iterable[Detections]) -> Iterator[Detections]:
    """The parts, cut so that the text of each run takes little memory. Empty parts stay."""
    for part in parts:
        for start in range(0, len(part) or 1, _ROWS_AT_ONCE):
            yield part.take(slice(start, start + _ROWS_AT_ONCE))
