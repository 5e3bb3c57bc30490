"""What the parts of a result must agree in, and joining them in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from detpost.base import arrays as backend
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections.classes import ClassRegister
from detpost.detections.columns import NEVER_RAGGED, Layout
from detpost.detections.ragged import Ragged
from detpost.detections.schema import fields_of
from detpost.detections.table import DetectionTable, Table

_Geometry = tuple[int | None, int | None]


class Agreement:
    """What all parts must have in common: the space, the kinds of geometry, and the classes."""

    def __init__(self) -> None:
        self.space = "unknown"
        self.has_rotation = True
        self.classes = ClassRegister()
        self._geometry: _Geometry | None = None

    def labels(self, part: DetectionTable) -> Array:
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


def joined(results: Sequence[Table]) -> Table:
    """`concatenate`, for at least one result."""
    if len(results) == 1:
        return results[0]
    agreement, parts = Agreement(), [part.arrays() for part in results]
    for arrays, part in zip(parts, results, strict=True):
        arrays["labels"] = agreement.labels(part)
    whole = _joined_as_they_are(parts)
    if whole is None:
        whole = _joined_by_layout(parts, results[0].scores)
    firsts = np.cumsum([0] + [len(part.image_ids) for part in results[:-1]])
    shifts = firsts.repeat([len(part.scores) for part in results])
    whole["image_index"] = whole["image_index"] + backend.like(shifts, whole["image_index"])
    return type(results[0])(**fields_of(whole), **agreement.fields("poses" in whole))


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


def _joined_by_layout(parts: Sequence[dict[str, Any]], model: Array) -> dict[str, Array]:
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
