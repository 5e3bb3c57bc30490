"""What every metric returns."""

from collections.abc import Collection
from typing import Any

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import ConfigError
from detpost.base.options import suggest

UNDEFINED = -1.0
"""A figure with nothing to measure, such as APs without small objects. As in pycocotools."""


class Score:
    """One result, measured against the truth. `score["AP"]` is a figure."""

    metric: str
    figures: dict[str, str]
    """The name of each figure, with its meaning. The first is the main one."""
    class_figures: tuple[str, ...]
    """Those that are reported for each class."""
    errors: tuple[str, ...] = ()
    """Those where less is better."""
    classes: dict[int, str]
    """The labels that have true objects, ascending, with their names."""
    image_ids: Array
    image_count: int
    positives: Array
    """(C,) true objects of each class that count."""
    detections: Array
    """(C,) detections of each class."""
    _class: Array
    _images: Array
    """Of each true object that counts."""

    def overall(self, name: str) -> float:
        """The figure, or NaN."""
        raise NotImplementedError

    def by_class(self, name: str) -> Array:
        """(C,) the figure of each class, or NaN."""
        raise NotImplementedError

    def resampled(self, name: str, weights: Array) -> Array:
        """(R,) the figure on R data sets. In the rth, image b occurs `weights[b, r]` times."""
        return self.resampled_with_classes(name, weights)[0]

    def resampled_with_classes(self, name: str, weights: Array) -> tuple[Array, Array]:
        """`resampled`, and (C, R) the same for each class, or NaN."""
        raise ConfigError(f"the {self.metric} metric has no bootstrap intervals.")

    def images_by_class(self) -> Array:
        """(C,) how many images have an object of each class."""
        cells = np.unique(self._class * self.image_count + self._images)
        return np.bincount(cells // max(self.image_count, 1), minlength=len(self.classes))

    def figure_name(self, name: str) -> str:
        """The figure that a user means by `name`, in any letter case."""
        return find_figure(name, self.figures, self.metric)

    def __getitem__(self, name: str) -> float:
        return _defined(self.overall(self.figure_name(name)))

    def to_dict(self) -> dict[str, Any]:
        """What `detpost eval --json` prints."""
        columns = {name: self.by_class(name) for name in self.class_figures}
        per_class = [
            {"label": label, "name": name}
            | {"objects": int(self.positives[c]), "detections": int(self.detections[c])}
            | {figure: _defined(values[c]) for figure, values in columns.items()}
            for c, (label, name) in enumerate(self.classes.items())
        ]
        figures = {name: self[name] for name in self.figures}
        return figures | {"metric": self.metric, "images": self.image_count, "per_class": per_class}


def find_figure(name: str, figures: Collection[str], metric: str) -> str:
    for known in figures:
        if known.casefold() == name.casefold():
            return known
    raise ConfigError(f"the {metric} metric has no figure '{name}' here. {suggest('', figures)}")


def _defined(value: float) -> float:
    return UNDEFINED if np.isnan(value) else float(value)


def ratio(total: Array, count: Array) -> Array:
    """total / count, and NaN where the count is 0."""
    return total / np.where(count > 0, count, np.nan)


def mean_of_defined(values: Array) -> Array:
    """The mean along the first axis, leaving out NaN."""
    return ratio(np.nansum(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0))
