"""What the names, shapes and values of arrays suggest, and a head that was recognised by them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import DetpostError
from detpost.ops.heads.channels import ReadsQuantised
from detpost.ops.stage import Arrays
from detpost.pipeline.names import ALIASES

_SAMPLE_ROWS = 4096
_NAME_HINTS = {
    "anchors": "anchor|prior|default_?box",
    "centerness": "cent.*ness|ctr",
    "deltas": "delta|reg|loc|box",
    "scores": "score|cls|class|conf|prob|logit|object",
    "box_masks": "mask",
    "heat_maps": "heat|hm|key_?point|kpt|joint",
    "labels": "label|class|categor",
    "num_dets": "(num|valid)_?(det|box)|(det|box).*(num|count)|^(count|num)s?$",
    "proposals": "proposal|roi",
}


@dataclass
class Match:
    """A head, with the options and array names under which it would read an input."""

    stage: str
    summary: str
    inputs: dict[str, str]
    """Each input of the stage with the name of its array, whether or not they differ."""
    options: dict[str, Any] = field(default_factory=dict)
    guesses: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)
    """Stages that follow it, with their defaults."""
    last: list[dict[str, Any]] = field(default_factory=list)
    """Stages that follow `rescale`, with their options."""
    space: str | None = None
    """That of the boxes, if the stage does not tell."""
    letterboxed: bool = False
    """Whether the network's input is padded as a rule, so that 0..1 is not the photograph."""

    def guess(self, sentence: str, **options: Any) -> None:
        self.options.update(options)
        self.guesses.append(sentence)

    def guess_activation(self, scores: Array, otherwise: str) -> None:
        """`otherwise` is what this head applies to logits."""
        if within(scores, 0, 1):
            self.guess("activation is none: the scores lie in 0..1.", activation="none")
        else:
            self.guess(
                f"activation is {otherwise}: the scores leave 0..1, as logits do.",
                activation=otherwise,
            )


class _Reading(ReadsQuantised):
    name = "inspect"


def rows_of(array: Array) -> Array:
    """Finite rows from all over the array, as a float64 table of its last axis."""
    array = np.atleast_2d(array)
    count = array.size // max(array.shape[-1], 1)
    picked = np.unravel_index(np.arange(0, count, count // _SAMPLE_ROWS | 1), array.shape[:-1])
    with np.errstate(over="ignore"):
        rows = array[picked].astype(np.float32).astype(np.float64)
    return rows[np.isfinite(rows).all(axis=1)]


def within(array: Array, low: float, high: float) -> bool:
    values = rows_of(array[..., None] if array.ndim < 2 else array)
    return bool(((values >= low - 1e-3) & (values <= high + 1e-3)).all())


def are_corners(array: Array) -> bool:
    """Whether rows of four are x1, y1, x2, y2, which deltas and sizes seldom are by chance."""
    if array.ndim < 2 or array.shape[-1] != 4:
        return False
    rows = rows_of(array)
    rows = rows[rows.any(axis=1)]  # zero rows are padding
    return len(rows) > 0 and bool((rows[:, 2:] >= rows[:, :2]).all(axis=1).mean() > 0.97)


def table_of(known: Arrays, name: str, axis: int) -> Array:
    """A sample of the values, dequantised, with a column for each channel on `axis`."""
    try:
        values = _Reading().dequantiser(known, name, axis)(known[name])
    except DetpostError:  # The trial run reports it.
        values = known[name]
    return rows_of(np.moveaxis(values, axis, -1))


def is_fraction(table: Array) -> Array:
    """For each channel."""
    return ((table >= -1e-3) & (table <= 1.001)).all(axis=0)


def is_whole(array: Array) -> bool:
    return bool((array == np.round(array)).all())


def lacks_objectness(scores: Array, channels: int) -> bool:
    """An objectness is high along with a class. Without one, a row has at most one high score."""
    if channels in (5, 84) or scores.shape[1] == 1:
        return True
    high = scores > 0.25
    return bool(0 < high.any(axis=1).mean() < 0.5 and not (high[:, 0] & high[:, 1:].any(1)).any())


def is_named(name: str, role: str) -> bool:
    return re.search(_NAME_HINTS[role], name.lower()) is not None


def likeliest(names: Iterable[str], role: str) -> str | None:
    """The name that a stage reads as `role`; else one that hints at it; else the first."""

    def distance(name: str) -> tuple[bool, bool]:
        base = re.sub(r"_\d+$", "", name)
        return ALIASES.get(base, base) != role, role in _NAME_HINTS and not is_named(name, role)

    return min(names, key=distance, default=None)


def floats(arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {name: array for name, array in arrays.items() if array.dtype.kind == "f"}
