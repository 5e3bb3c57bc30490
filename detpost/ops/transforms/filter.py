"""Keeping detections by their own score, label, size or rank."""

from functools import partial
from typing import Any

import numpy as np

from detpost.backend.steps import DROP, LabelRule, Steps
from detpost.base.arrays import Array, arange, astype, like, namespace
from detpost.base.errors import warn
from detpost.base.options import Either, Integer, ListOf, MapOf, Number, Text, option, suggest
from detpost.detections import Detections, geometry
from detpost.detections.classes import labels_named, warn_of_made_up_labels
from detpost.detections.fields import RECORD
from detpost.ops import common_options
from detpost.ops.stage import Arrays, Step

_LABEL = Either(Integer(), Text())
_SOLID_LIMITS = ("min_volume", "max_volume", "max_distance", "centre_range")


class Filter(Step):
    """Keep detections by score, label, size or rank.

    A label is a number, or a name from the result's `class_names`. Sizes are in the units of the
    boxes; a quad's sides are its edges, and a 3D box's sides and area are those of its footprint.
    The cap applies last.
    """

    name = "filter"

    score_threshold: float | None = common_options.score_threshold(None)
    class_thresholds: dict[int | str, float] | None = option(
        None, MapOf(_LABEL, Number()), "Labels with a score threshold of their own."
    )
    labels: tuple[int | str, ...] | None = option(None, ListOf(_LABEL), "Keep only these labels.")
    exclude_labels: tuple[int | str, ...] | None = option(
        None, ListOf(_LABEL), "Drop these labels."
    )
    min_size: float | None = common_options.min_size(None)
    max_size: float | None = option(None, Number(0), "Drop boxes with a side over this.")
    min_area: float | None = option(None, Number(0), "Drop boxes with an area under this.")
    max_area: float | None = option(None, Number(0), "Drop boxes with an area over this.")
    min_volume: float | None = option(None, Number(0), "Drop 3D boxes with a volume under this.")
    max_volume: float | None = option(None, Number(0), "Drop 3D boxes with a volume over this.")
    max_distance: float | None = option(
        None, Number(0), "Drop 3D boxes whose centre is further from the origin, seen from above."
    )
    centre_range: tuple[float, ...] | None = option(
        None,
        ListOf(Number(), 6),
        "Keep 3D boxes whose centre is within these: the lowest x, y and z, then the highest.",
    )
    max_detections: int | None = common_options.max_detections(None)

    def check(self) -> None:
        limits = self.centre_range
        if limits and any(limits[axis] > limits[axis + 3] for axis in range(3)):
            problem = "centre_range is the lowest x, y and z, and then the highest."
            raise self.config_error("centre_range", problem)

    def apply(
        self, detections: Detections, arrays: Arrays, device: str | None = None
    ) -> Detections:
        scores, xp = detections.scores, namespace(detections.scores)
        keep = scores >= _float32(-np.inf if self.score_threshold is None else self.score_threshold)
        for label, threshold in (self.class_thresholds or {}).items():
            keep = xp.where(self._among(detections, [label]), scores >= _float32(threshold), keep)
        if self.labels is not None:
            keep &= self._among(detections, self.labels)
        if self.exclude_labels is not None:
            keep &= ~self._among(detections, self.exclude_labels)
        if {self.min_size, self.max_size, self.min_area, self.max_area} != {None}:
            keep &= self._sized(detections)
        if self._solid_limits():
            keep &= self._within_solid_limits(detections)
        detections = detections.take(keep)
        if self.max_detections is None:
            return detections
        image_starts = xp.searchsorted(detections.image_index, detections.image_index)
        return detections.take(arange(len(detections), scores) - image_starts < self.max_detections)

    def fold(self, steps: Steps, arrays: Arrays) -> bool:
        sizes = self.min_size, self.max_size, self.min_area, self.max_area
        sized = set(sizes) != {None}
        if steps.cap is not None or self._solid_limits() or (sized and steps.engine.columns > 5):
            return False
        numbers = partial(self._numbers, steps.class_names)
        lowest = -np.inf if self.score_threshold is None else self.score_threshold
        others = LabelRule(0, _float32(lowest))
        rules: dict[int, LabelRule] = {}
        for label, threshold in (self.class_thresholds or {}).items():
            rules |= dict.fromkeys(numbers([label]), LabelRule(0, _float32(threshold)))
        if self.labels is not None:
            others, rules = (
                DROP,
                {label: rules.get(label, others) for label in numbers(self.labels)},
            )
        steps.map_labels(rules | dict.fromkeys(numbers(self.exclude_labels or ()), DROP), others)
        if sized:
            steps.limit_sizes(*sizes)
        steps.cap = self.max_detections
        return True

    def _among(self, detections: Detections, labels: Any) -> Array:
        if any(isinstance(label, int) for label in labels):
            warn_of_made_up_labels(self.name, detections)
        # A text file names only the classes that occur in it, and an empty one none.
        complete = detections.numbered and RECORD not in detections.row_extras
        complete = len(detections) > 0 if detections.class_names is None else complete
        numbers = np.array(self._numbers(detections.class_names, labels, complete), np.int64)
        return namespace(detections.labels).isin(
            detections.labels, like(numbers, detections.labels)
        )

    def _numbers(self, class_names: Array, labels: Any, complete: bool = True) -> list[int]:
        names = [] if class_names is None else class_names.tolist()
        numbers: list[int] = []
        for label in labels:
            numbers += (own := labels_named(names, label) if isinstance(label, str) else [label])
            if not own:
                hint = suggest(label, names) if names else "It has no class_names; give numbers."
                if complete:
                    raise self.input_error(f"the result has no class '{label}'. {hint}")
                if hint.endswith("?"):
                    warn(f"filter: an input has no class '{label}'. {hint}")
        return numbers

    @np.errstate(all="ignore")
    def _sized(self, detections: Detections) -> Array:
        if detections.boxes is None:
            raise self.input_error("this result holds poses and no boxes, so it has no sizes.")
        sides, area = geometry.sides(detections.boxes), geometry.areas(detections.boxes)
        fits = area == area
        area[(sides < 0).any(1)] = 0
        if self.min_size is not None:
            fits &= (sides >= self.min_size).all(1)
        if self.max_size is not None:
            fits &= (sides <= self.max_size).all(1)
        if self.min_area is not None:
            fits &= area >= self.min_area
        if self.max_area is not None:
            fits &= area <= self.max_area
        return fits

    def _solid_limits(self) -> list[str]:
        return [name for name in _SOLID_LIMITS if getattr(self, name) is not None]

    def _within_solid_limits(self, detections: Detections) -> Array:
        boxes = detections.boxes
        if detections.box_format != "box3d":
            if len(detections):
                name = self._solid_limits()[0]
                raise self.config_error(name, f"{name} is for box3d, not {detections.box_format}.")
            return detections.scores > 0
        fits = namespace(boxes).isfinite(boxes).all(1)
        with np.errstate(all="ignore"):
            volume = boxes[:, 3] * boxes[:, 4] * boxes[:, 5]
            volume[(boxes[:, 3:6] < 0).any(1)] = 0
            if self.min_volume is not None:
                fits &= volume >= self.min_volume
            if self.max_volume is not None:
                fits &= volume <= self.max_volume
            if self.max_distance is not None:
                x, y = astype(boxes[:, :2], "float64").T
                fits &= x * x + y * y <= self.max_distance * self.max_distance
            if limits := self.centre_range:
                for axis in range(3):
                    fits &= (boxes[:, axis] >= limits[axis]) & (boxes[:, axis] <= limits[axis + 3])
        return fits


def _float32(threshold: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(threshold))


def filter(found: Detections, **options: Any) -> Detections:
    """The `filter` stage. Rows keep their order, and every image stays listed."""
    return Filter(**options).apply_to(found)
