"""The rules by which results are joined, whether in memory or on their way into a file."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from detpost.base import arrays as backend
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections.classes import ClassRegister
from detpost.detections.columns import NEVER_RAGGED, Layout
from detpost.detections.ragged import Ragged
from detpost.detections.result import Detections
from detpost.detections.result_file import write_parts
from detpost.detections.schema import fields_of

_Geometry = tuple[int | None, int | None]


class _Agreement:
    """What all parts must have in common: the space, the kinds of geometry, and the classes."""

    def __init__(self) -> None:
        self.space = "unknown"
        self.has_rotation = True
        self.classes = ClassRegister()
        self._geometry: _Geometry | None = None

    def labels(self, part: Detections) -> Array:
        """Take a part into account. Returns its labels as they are numbered in the whole."""
        if part.space not in (self.space, "unknown"):
            if self.space != "unknown":
                raise InputError(
                    f"results in {self.space} space and in {part.space} space cannot be joined. "
                    "Bring both to image space with the rescale stage."
                )
            self.space = part.space
        if len(part.scores):
            boxes, poses = part.boxes, part.poses
            now = (None if boxes is None else boxes.shape[1], None if poses is None else 7)
            if self._geometry is None:
                self._geometry, self.has_rotation = now, True
            elif now != self._geometry:
                raise _different_kinds(self._geometry, now)
        if len(part.scores) or self._geometry is None:
            self.has_rotation &= part.has_rotation
        return self.classes.add(part)

    def fields(self, has_poses: bool) -> dict[str, Any]:
        return {
            "space": self.space,
            "class_names": self.classes.names(),
            "numbered": self.classes.numbered,
            "has_rotation": self.has_rotation and has_poses,
        }


def _different_kinds(before: _Geometry, now: _Geometry) -> InputError:
    name, *widths = (
        ("boxes", before[0], now[0]) if before[0] != now[0] else ("poses", before[1], now[1])
    )
    first, then = (f"{width} columns" if width else "none" for width in widths)
    return InputError(
        f"results whose {name} differ in kind cannot be joined: {first}, then {then}."
    )


class Join:
    """Is shown every part, and can then bring each to the arrays and types that they share."""

    def __init__(self) -> None:
        self._agreement, self._layout = _Agreement(), Layout()

    @property
    def row_count(self) -> int:
        return self._layout.row_count

    @property
    def image_count(self) -> int:
        return self._layout.image_count

    @property
    def classes(self) -> ClassRegister:
        return self._agreement.classes

    def note(self, part: Detections) -> Detections:
        """Take a NumPy part into account. Returns it with its labels as in the whole."""
        part = part.replace(labels=self._agreement.labels(part))
        self._layout.note(part.arrays())
        return part

    def conform(self, parts: Iterable[Detections]) -> Iterator[Detections]:
        """What `note` returned, all with the same arrays."""
        if not self._layout.rows:
            self.note(empty_result())
        common = self._agreement.fields("poses" in self._layout.rows)
        for part in parts:
            yield Detections(**fields_of(self._layout.conform(part.arrays())), **common)

    def write(self, file: BinaryIO, parts: Iterable[Detections]) -> None:
        """The .npz file of what `note` returned."""

        def numbered_through() -> Iterator[dict[str, Array]]:
            first = 0
            for part in parts:
                yield part.arrays() | {"image_index": part.image_index + first}
                first += part.image_count

        common = next(self.conform([empty_result()])).columns()
        write_parts(file, self._layout, common, numbered_through())


def concatenate(results: Iterable[Detections]) -> Detections:
    """One result with the images of each in turn. Their ids are not compared.

    Classes are joined by name where there are names. Types widen as needed, and ids become text if
    any are. An extra that only some have is filled with NaN or "", and `image_shape` stays only if
    all have it. Tensors in give tensors out, on the first one's device.
    """
    if isinstance(results, Detections):
        raise InputError("concatenate takes a list of results, and got one result.")
    results = list(results) or [empty_result()]
    for part in results:
        if not isinstance(part, Detections):
            raise InputError(f"concatenate takes Detections, got {type(part).__name__}.")
    if len(results) == 1:
        return results[0]
    agreement, parts = _Agreement(), [part.arrays() for part in results]
    for arrays, part in zip(parts, results, strict=True):
        arrays["labels"] = agreement.labels(part)
    whole = _joined_as_they_are(parts)
    if whole is None:
        whole = _joined_by_layout(parts, results[0].scores)
    firsts = np.cumsum([0] + [len(part.image_ids) for part in results[:-1]])
    shifts = firsts.repeat([len(part.scores) for part in results])
    whole["image_index"] = whole["image_index"] + backend.like(shifts, whole["image_index"])
    return Detections(**fields_of(whole), **agreement.fields("poses" in whole))


def _joined_as_they_are(parts: Sequence[dict[str, Array]]) -> dict[str, Array] | None:
    """None unless all parts have the same arrays, of the same types and on the same device."""
    if len(set(map(tuple, parts))) > 1:
        return None
    columns = dict(zip(parts[0], zip(*map(dict.values, parts), strict=True), strict=True))
    for name, arrays in columns.items():
        first, types = arrays[0], {array.dtype for array in arrays}
        if len(set(map(type, arrays))) > 1 or len({array.shape[1:] for array in arrays}) > 1:
            return None
        if backend.is_tensor(first):
            alike = len(types) == 1 == len({array.device for array in arrays})
        elif first.dtype.kind == "U":
            alike = all(t.kind == "U" and t.itemsize <= 4 * NEVER_RAGGED for t in types)
        else:
            alike = len(types) == 1 and first.dtype.kind in ("i" if name == "image_ids" else "biuf")
        if not alike:
            return None
    return {name: backend.concatenate(arrays) for name, arrays in columns.items()}


def _joined_by_layout(parts: Sequence[dict[str, Array]], model: Array) -> dict[str, Array]:
    layout = Layout()
    parts = [
        {n: a if isinstance(a, Ragged) else backend.to_numpy(a) for n, a in part.items()}
        for part in parts
    ]
    for part in parts:
        layout.note(part)
    parts, whole = list(map(layout.conform, parts)), {}
    for name, first in parts[0].items():
        join = Ragged.concatenate if isinstance(first, Ragged) else np.concatenate
        whole[name] = join([part[name] for part in parts])
        if first.dtype.kind in "biuf" and name != "image_ids":
            whole[name] = backend.like(whole[name], model)
    return whole


def empty_result() -> Detections:
    none = np.empty(0, np.int64)
    return Detections(np.empty((0, 4), np.float32), np.empty(0, np.float32), none, none, none, none)
