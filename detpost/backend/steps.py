"""What filter, rescale and relabel add to a head's plan. See csrc/common/detect/steps.h."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from detpost.backend import views
from detpost.backend.engine import NO_LIMIT, Engine
from detpost.base.arrays import Array, dtype_name
from detpost.base.layout import Layout

FITS = ("none", "stretch", "letterbox_top_left", "letterbox_center", "ratio")

_LABEL_RULE = np.dtype("i8, i8, f4, i4")


class LabelRule(NamedTuple):
    shift: int = 0
    """Added to the label."""
    lowest_score: float = -math.inf
    """NaN drops every row."""
    refused: bool = False

    def then(self, later: "LabelRule") -> "LabelRule":
        if self.refused or math.isnan(self.lowest_score):
            return self
        lowest = max(later.lowest_score, self.lowest_score)  # the first, if that is NaN
        return LabelRule(_wrapped(self.shift + later.shift), lowest, later.refused)


DROP, REFUSE = LabelRule(lowest_score=math.nan), LabelRule(refused=True)


def _wrapped(number: int) -> int:
    return (number + 2**63) % 2**64 - 2**63


def holds_sizes(shape: tuple[int, ...], images: int, columns: int) -> bool:
    """Whether the shape has `columns` numbers for each image or for all, and is not transposed."""
    count = math.prod(shape)
    transposed = count > 4 and shape == (2, images)
    return count in (columns, columns * images) and not transposed


class Steps:
    """The steps so far, and what they have made of the result. `finish` hands them over."""

    def __init__(self, engine: Engine, space: str, class_names: Array, frame: Array) -> None:
        self.engine, self.space, self.class_names = engine, space, class_names
        self.frame = frame
        """The result's image_shape, as a layout or two numbers, or None."""
        self.cap: int | None = None
        """It applies last, so no later step may drop rows."""
        self._rules: dict[int, LabelRule] = {}
        self._others = LabelRule()
        self._sizes: dict[bool, list[float]] = {}

    def map_labels(self, rules: Mapping[int, LabelRule], others: LabelRule) -> None:
        """The rules are for the labels as they are by now."""
        before = {_wrapped(label - self._others.shift): self._others for label in rules}
        self._rules = {
            label: rule.then(rules.get(_wrapped(label + rule.shift), others))
            for label, rule in (before | self._rules).items()
        }
        self._others = self._others.then(others)

    def limit_sizes(self, *limits: float | None) -> None:
        """The least and most side, and the least and most area."""
        known = self._sizes.setdefault(self.engine.rescaled, [-math.inf, math.inf] * 2)
        for i, limit in enumerate(limits):
            if limit is not None:
                known[i] = (min if i % 2 else max)(known[i], limit)

    def sizes(self, value: Array, columns: int = 2) -> views.View | None:
        """A view of numbers for each image or for all. None if they are not that."""
        if value is None:
            return views.View(0, 0, 0, 0, 0, 0)
        if not isinstance(value, Layout):
            return views.View(self.engine.constant(np.array(value, np.float64)), 3, 0, 0, 0, 1)
        count = math.prod(value.shape)
        numeric = dtype_name(value).startswith(("int", "uint", "float", "bfloat"))
        if not numeric or not holds_sizes(value.shape, self.engine.images, columns):
            return None
        address, code, strides = self.engine.reals(value.reshape(count // columns, columns))
        across = strides[1] * (columns > 1)
        return views.View(address, code, strides[0] * (count > columns), 0, 0, across)

    def rescale(self, fit: str, clip: bool, rounded: bool, sizes: list[views.View]) -> None:
        """`sizes` are the photograph's, the input's, and two more that must be valid."""
        self.engine.spec.set_rescale(FITS.index(fit), self.space == "unit", clip, rounded, sizes)
        self.engine.rescaled, self.space = True, "image"

    def refused_label(self) -> int | None:
        """A label that the head may give and that a step refuses."""
        return next((label for label, rule in self._possible() if rule.refused), None)

    def finish(self) -> None:
        spec = self.engine.spec
        table = np.array(
            [(label, *self._rules[label]) for label in sorted(self._rules)], _LABEL_RULE
        )
        address = self.engine.constant(table.view(np.int64)) if self._rules else 0
        spec.set_label_rules(address, len(table), *self._others)
        for rescaled, limits in self._sizes.items():
            spec.set_size_limits(rescaled, *limits)
        drops = any(rule[1:] != (-math.inf, False) for _, rule in self._possible())
        if drops or self._sizes or self.cap is not None:
            spec.set_dropping(NO_LIMIT if self.cap is None else self.cap)
        caps = [cap for cap in (self.cap, self.engine.cap) if cap is not None]
        self.engine.cap = min(caps, default=None)

    def _possible(self) -> list[tuple[int, LabelRule]]:
        """The listed labels that the head may give, and one of the others if it may give any."""
        labels = self.engine.labels
        possible = [(label, rule) for label, rule in self._rules.items() if label in labels]
        other = next((label for label in labels if label not in self._rules), None)
        return possible if other is None else [*possible, (other, self._others)]
