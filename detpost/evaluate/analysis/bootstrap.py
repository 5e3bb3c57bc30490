"""How much of a difference between two scores is the luck of the images."""

from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.options import Integer, Number, Options, Text, option
from detpost.evaluate.metrics.scoring import Score, mean_of_defined


class Resampling(Options):
    name = "eval"

    figure: str | None = option(None, Text(), "The figure to compare. Default: the metric's first.")
    resamples: int = option(1000, Integer(20), "Data sets drawn for the intervals.")
    confidence: float = option(
        0.95, Number(0, 1, above=True, below=True), "The confidence level of the intervals."
    )
    seed: int = option(0, Integer(0), "Of the resampling.")


class Change(NamedTuple):
    """One figure of two results. What is undefined is NaN."""

    a: float
    b: float
    margin: float
    """Half the width of the difference's interval."""

    @property
    def difference(self) -> float:
        """A less B."""
        return round(self.a - self.b, 12) + 0.0

    @property
    def significant(self) -> bool:
        return abs(self.difference) > self.margin

    def to_dict(self) -> dict[str, Any]:
        ends = (self.difference - self.margin, self.difference + self.margin)
        a, b, difference, *interval = (
            None if np.isnan(value) else value for value in (self.a, self.b, self.difference, *ends)
        )
        values = {"a": a, "b": b, "difference": difference, "interval": interval}
        return values | {"significant": self.significant}


class PairedDifference(NamedTuple):
    figure: str
    overall: Change
    by_class: dict[int, Change]
    """Each interval holds by itself, so among many classes a few leave out 0 by luck."""
    classes: dict[int, str]
    resampling: Resampling

    def to_dict(self) -> dict[str, Any]:
        per_class = [
            {"label": label, "name": self.classes[label], **change.to_dict()}
            for label, change in self.by_class.items()
        ]
        method = {key: getattr(self.resampling, key) for key in ("resamples", "confidence")}
        return {"figure": self.figure, **self.overall.to_dict(), **method, "per_class": per_class}


def paired_difference(a: Score, b: Score, **options: Any) -> PairedDifference:
    """A's figure less B's, with intervals from scoring both on the same resampled images.

    Both are scores against one truth. `options` are those of `Resampling`.
    """
    resampling = Resampling(**options)
    if a.metric != b.metric or not np.array_equal(a.image_ids, b.image_ids):
        raise InputError(
            f"a paired difference needs one metric on the same images; got {a.metric} on "
            f"{a.image_count:,} and {b.metric} on {b.image_count:,}. Is --listed-images-only set?"
        )
    if a.classes != b.classes:
        raise InputError("a paired difference needs two scores against the same ground truth.")
    name = b.figure_name(a.figure_name(resampling.figure or next(iter(a.figures))))
    weights = draw_weights(a.image_count, resampling.resamples, resampling.seed)

    def change(values: tuple[float, float], resampled: Array, image_count: int) -> Change:
        margin = margins(resampled, 1, image_count, resampling.confidence)[0]
        return Change(float(values[0]), float(values[1]), float(margin))

    (whole_a, each_a), (whole_b, each_b) = (x.resampled_with_classes(name, weights) for x in (a, b))
    overall = change(
        (a.overall(name), b.overall(name)), np.stack([whole_a, whole_b]), a.image_count
    )
    values = zip(a.by_class(name), b.by_class(name), strict=True)
    changes = map(change, values, np.stack([each_a, each_b], axis=1), a.images_by_class())
    by_class = dict(zip(a.classes, changes, strict=True))
    return PairedDifference(name, overall, by_class, a.classes, resampling)


def draw_weights(image_count: int, resamples: int, seed: int) -> Array:
    """(B, R) how often each image occurs in each of R data sets drawn with replacement."""
    generator = np.random.default_rng(seed)
    weights = np.empty((image_count, resamples), np.float32)
    for first in range(0, resamples, 16):  # a cache line of each row
        columns = weights[:, first : first + 16]
        drawn = generator.integers(image_count or 1, size=columns.T.shape)
        columns.T[:] = [np.bincount(images, minlength=image_count) for images in drawn]
    return weights


def margins(resampled: Array, reference: int, image_count: int, confidence: float) -> Array:
    """(K,) the half width of the interval of each setting's difference from the reference.

    `resampled` is (K, R): every setting's figure on the same R data sets. The intervals hold all
    at once. With 95% for each alone, a grid of 50 equal settings would usually show a winner.
    NaN for a setting whose figure is never defined.
    """
    if image_count < 2:  # Every resample of one image is that image.
        return np.full(len(resampled), np.nan)
    differences = (resampled - resampled[reference]).T
    deviations = np.abs(differences - mean_of_defined(differences))
    spread = np.sqrt(mean_of_defined(deviations**2))
    worst = np.nan_to_num(deviations / np.maximum(spread, 1e-12)).max(axis=1)
    # A class's figure is undefined in the data sets that lack the class.
    worst = worst[~np.isnan(resampled[reference])]
    # A quantile. NumPy's own imports its masked arrays, which takes longer than all of this.
    shares, freedom = np.linspace(0, 1, len(worst)), image_count - 1
    factor = np.interp(confidence, shares, np.sort(worst)) if len(worst) else np.nan
    # Few images understate their own spread: Bessel's correction, and Student's to first order.
    return spread * factor * np.sqrt(image_count / freedom) * (1 + (factor**2 + 1) / (4 * freedom))
