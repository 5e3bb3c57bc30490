"""Ties each row to the text that it was read from, so that filtering leaves records unchanged.

The tie travels through the stages as a row extra. It remembers what the text meant, and the text
is reused only for a row that still means just that.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from detpost.backend.text import excerpts
from detpost.base.arrays import Array
from detpost.detections import Detections, Ragged
from detpost.detections.fields import RECORD

_ROWS_AT_ONCE = 2**15
_NUMBERS = ("scores", "boxes", "poses", "keypoints")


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
    has_header: bool = True
    """False if `layout` is only what a table's columns were taken to be."""
    is_tsv: bool = False
    """Whether the file's name said that tabs are between its cells."""

    @property
    def is_usual(self) -> bool:
        """Whether its records can stand among new ones, and those of other files."""
        return self in (Source(self.format), Source(self.format, angle="cw_degrees"))


class Excerpts(NamedTuple):
    """Records that stay in the bytes of their file until they are asked for."""

    data: bytes
    spans: Array


class _File:
    """The records of one file, and what they meant when they were read."""

    def __init__(self, source: Source, texts: Sequence[str] | Excerpts, read: Detections) -> None:
        self.source, self._texts = source, texts
        self._read = read.replace(row_extras={**read.row_extras}, image_extras={})

    def reusable(self, rows: Array, now: Detections, places: Array) -> list[str]:
        """The text of each of `rows`, or "" if the row at that place of `now` has changed."""
        then, format = self._read, self.source.format
        same = (rows >= 0) & (rows < len(then)) & (then.space in (now.space, "unknown"))
        rows = np.where(same, rows, 0)
        for name in _NUMBERS:
            same &= _same_numbers(getattr(then, name), rows, getattr(now, name), places)
        if then.masks is None or now.masks is None:
            same &= then.masks is now.masks
        else:
            same &= same_rows(then.masks[rows], now.masks[places])
        for name in now.row_extras.keys() - {RECORD}:
            same &= _same_extra(then.row_extras.get(name), rows, now.row_extras[name], places)
        for name in then.row_extras.keys() - now.row_extras.keys():
            same &= _same_extra(None, rows, then.row_extras[name], rows)
        # YOLO has the image, and DOTA the class, in the name of the file and not in its lines.
        if format != "yolo":
            images = then.image_index[rows], now.image_index[places]
            same &= _same_names(then.image_ids, now.image_ids, *images)
        if format != "dota":
            labels = then.labels[rows]
            same &= labels == now.labels[places]
            if then.class_names is not None:
                same &= _still_named(then.class_names, now.class_names, labels)
        if isinstance(self._texts, Excerpts):
            return excerpts(self._texts.data, self._texts.spans[rows] * same[:, None])
        pairs = zip(rows.tolist(), same.tolist(), strict=True)
        return [self._texts[row] if is_same else "" for row, is_same in pairs]


class _Tie:
    """A row's record is the one at its `source_index` plus `shift`.

    So the rows of most files share one tie, and none needs an object of its own.
    """

    __slots__ = ("file", "shift")

    def __init__(self, file: _File, shift: int) -> None:
        self.file, self.shift = file, shift


def attach(detections: Detections, source: Source, texts: Sequence[str] | Excerpts) -> Detections:
    """Give each row its text, and rank the rows."""
    file = _File(source, texts, detections.replace(image_ids=detections.image_ids.copy()))
    places = {RECORD: np.arange(len(detections))}
    ranked = detections.replace(row_extras=detections.row_extras | places).ranked()
    if ranked.scores is detections.scores:
        # The caller may change the arrays in place, so they must not be those that the file keeps.
        # Run lengths are too many to copy, and cannot be changed one by one anyway.
        if (masks := ranked.masks) is not None:
            masks.data.flags.writeable = False
        kept = {name: getattr(ranked, name) for name in (*_NUMBERS, "labels", "image_index")}
        ranked = ranked.replace(
            **{n: array.copy() for n, array in kept.items() if array is not None},
            row_extras={n: a if n == RECORD else copy(a) for n, a in ranked.row_extras.items()},
        )
    shifts = ranked.row_extras[RECORD] - ranked.source_index
    if shifts.any():
        shifts, index = np.unique(shifts, return_inverse=True)
        ties = np.array([_Tie(file, shift) for shift in shifts.tolist()], object)[index]
    else:  # Counting references, once for each row, would take as long as the ranking.
        ties = np.broadcast_to(np.array(_Tie(file, 0), object), len(ranked))
    return ranked.replace(row_extras=ranked.row_extras | {RECORD: ties})


def settle(detections: Detections, format: str) -> Detections:
    """For writing: each record becomes its text if that can be reused in this format, else ""."""
    ties, lengths = _runs(detections)
    files = {tie.file: None for tie in ties if tie and tie.file.source.format == format}
    if not files:
        return forget(detections)
    numbers = {file: number for number, file in enumerate(files)}
    owners = np.repeat([numbers.get(tie.file, -1) if tie else -1 for tie in ties], lengths)
    rows = detections.source_index + np.repeat([tie.shift if tie else 0 for tie in ties], lengths)
    order = np.argsort(owners, kind="stable")
    groups = np.split(order, np.searchsorted(owners[order], np.arange(len(files))))
    column = np.full(len(detections), "", object)
    for file, places in zip(files, groups[1:], strict=True):
        column[places] = np.fromiter(file.reusable(rows[places], detections, places), object)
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


def sources(detections: Detections) -> set[Source]:
    return {tie.file.source for tie in _runs(detections)[0] if tie}


def origin(detections: Detections) -> str:
    """The format that the rows were read from; "" if there is not just one."""
    formats = {source.format for source in sources(detections)}
    return formats.pop() if len(formats) == 1 else ""


def _runs(detections: Detections) -> tuple[list[_Tie | None], Array]:
    """The tie of each run of rows that share one, and the lengths of the runs."""
    column = detections.row_extras.get(RECORD)
    if column is None or not len(column):
        return [], np.zeros(0, np.int64)
    starts = np.flatnonzero(np.append(True, column[1:] != column[:-1]))
    ties = [tie if isinstance(tie, _Tie) else None for tie in column[starts].tolist()]
    return ties, np.diff(starts, append=len(column))


def _same_numbers(then: Array, rows: Array, now: Array, places: Array) -> Array:
    if then is None or now is None or then.shape[1:] != now.shape[1:]:
        return then is now
    old, new = then.take(rows, axis=0), now.take(places, axis=0)
    same = old == new
    if not same.all():
        same |= (old != old) & (new != new)
    return same.all() or same.reshape(len(rows), -1).all(axis=1)


def _same_extra(then: Array, rows: Array, now: Array, places: Array) -> Array:
    """A gap, as joining leaves, is the same as having no such extra."""
    if isinstance(now, Ragged):
        if isinstance(then, Ragged):
            return same_rows(then[rows], now[places])
        if not now.is_text:
            return then is None and now.lengths[places] == 0
        now, places = np.asarray(now[places]), np.arange(len(places))
    is_text = now.dtype.kind in "UO"
    if then is None:
        then, rows = np.full((1, *now.shape[1:]), "" if is_text else np.nan), 0 * rows
    alike = {then.dtype.kind, now.dtype.kind} <= set("UO" if is_text else "biuf")
    return alike and not isinstance(then, Ragged) and _same_numbers(then, rows, now, places)


def same_rows(first: Ragged, second: Ragged) -> Array:
    """(M,) whether each row is the same in both."""
    same = first.lengths == second.lengths
    if not same.all():
        first, second = first[same], second[same]
    differences = np.flatnonzero(first.data != second.data)
    same[np.flatnonzero(same)[np.searchsorted(first.offsets, differences, "right") - 1]] = False
    return same


def _same_names(then: Array, now: Array, rows: Array, places: Array) -> Array:
    """7 and "7" are the same. Each pair is compared once, since names are slow to compare."""
    starts = np.flatnonzero(np.diff(rows, prepend=-1) | np.diff(places, prepend=-1))
    same = then[rows[starts]].astype(str) == now[places[starts]].astype(str)
    return same.repeat(np.diff(starts, append=len(rows)))


def _still_named(then: Array, now: Array, labels: Array) -> Array:
    """A record that had no name may be given one."""
    used, index = np.unique(labels, return_inverse=True)

    def name(names: Array, label: int) -> str:
        return str(names[label]) if names is not None and 0 <= label < len(names) else ""

    return np.array([name(then, n) in ("", name(now, n)) for n in used.tolist()], bool)[index]


def row_ids(detections: Detections) -> list[str]:
    """The image id of each row, as text."""
    ids = [str(image_id) for image_id in detections.image_ids.tolist()]
    return [ids[index] for index in detections.image_index.tolist()]


def in_runs(parts: Iterable[Detections]) -> Iterator[Detections]:
    """The parts, cut so that the text of each run takes little memory. Empty parts stay."""
    for part in parts:
        for start in range(0, len(part) or 1, _ROWS_AT_ONCE):
            yield part.take(slice(start, start + _ROWS_AT_ONCE))
