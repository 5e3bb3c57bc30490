"""Many settings of one pipeline, scored on the same inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.options import Integer, Number, Text, option
from detpost.batch.inputs import Source
from detpost.batch.job import RunConfig
from detpost.detections import concatenate
from detpost.evaluate.criteria import Criteria
from detpost.evaluate.evaluation import evaluate
from detpost.evaluate.metrics.scoring import Score, mean_of_defined
from detpost.evaluate.truth import Truth
from detpost.sweep.grid import Setting, expand, identity
from detpost.sweep.running import run_all


class SweepCriteria(Criteria):
    name = "sweep"

    figure: str | None = option(None, Text(), "The figure to rank by. Default: the metric's first.")
    resamples: int = option(1000, Integer(20), "Data sets drawn for the intervals.")
    confidence: float = option(
        0.95, Number(0, 1, above=True, below=True), "The chance that all intervals hold at once."
    )
    seed: int = option(0, Integer(0), "Of the resampling.")


class Trial(NamedTuple):
    setting: Setting
    value: float
    """The figure."""
    detections: int
    difference: float
    """From the best."""
    margin: float
    """Half the width of the difference's interval."""

    @property
    def worse(self) -> bool:
        """Whether it is behind the best by more than the luck of the images explains."""
        return abs(self.difference) > self.margin or bool(np.isnan(self.value))


@dataclass(eq=False)
class Sweep:
    figure: str
    trials: list[Trial]
    """In the order of the grid."""
    best: Trial
    given: Trial
    """The config as it was given. It is the best unless another setting is strictly better."""
    score: Score
    """Of the best."""
    criteria: SweepCriteria


def sweep(
    run_config: RunConfig,
    sources: Sequence[Source],
    grid: Mapping[str, Sequence[Any]],
    truth: Truth,
    *,
    models: Mapping[int, Array] | None = None,
    device: str = "auto",
    advance: Callable[[float], object] = lambda share: None,
    **options: Any,
) -> Sweep:
    """Score every combination of `grid`, which maps STAGE.OPTION to its values.

    Each source is read once, and settings that agree on the first stage share its result.
    `options` are those of `SweepCriteria`. `advance` is told of each share of the work done.
    """
    criteria = SweepCriteria(**options)
    criteria.metric_for(truth)
    scoring = {name: value for name, value in criteria.given.items() if name in Criteria.options}
    settings = expand(run_config.pipeline, grid)
    given = [identity(setting.pipeline) for setting in settings].index(
        identity(run_config.pipeline)
    )
    pipelines = [setting.pipeline for setting in settings]
    parts = run_all(run_config, sources, pipelines, device, lambda share: advance(share / 2))

    values, counts = np.empty(len(settings)), [0] * len(settings)
    resampled = np.empty((len(settings), criteria.resamples))
    leader, weights = given, None
    for at in sorted(range(len(settings)), key=lambda at: at != given):
        pipeline, results = pipelines[at], parts[at]
        joined = results if pipeline.gathers else [concatenate(results)]
        detections = pipeline.combine(
            joined, "cpu" if device == "auto" else device, run_config.common
        )
        results.clear()
        score = evaluate(detections, truth, models=models, **scoring)
        figure = score.figure_name(criteria.figure or next(iter(score.figures)))
        if weights is None:
            weights = draw_weights(score.image_count, criteria.resamples, criteria.seed)
        values[at], counts[at] = score.overall(figure), len(detections)
        resampled[at] = score.resampled(figure, weights)
        gain = (values[at] - values[leader]) * (-1 if figure in score.errors else 1)
        # Sums in another order differ by rounding, which must not pick the winner.
        if at == given or gain > 1e-12 or np.isnan(values[leader]):
            leader, best = at, score
        advance(0.5 / len(settings))
    if np.isnan(values[leader]):
        raise InputError(f"{figure} is undefined for every setting. Choose another with --figure.")

    differences = np.round(values - values[leader], 12) + 0.0
    widths = margins(resampled, leader, best.image_count, criteria.confidence)
    columns = (settings, values.tolist(), counts, differences.tolist(), widths.tolist())
    trials = [Trial(*row) for row in zip(*columns, strict=True)]
    return Sweep(figure, trials, trials[leader], trials[given], best, criteria)


def draw_weights(image_count: int, resamples: int, seed: int) -> Array:
    """(B, R) how often each image occurs in each of R data sets drawn with replacement."""
    generator = np.random.default_rng(seed)
    weights = np.empty((image_count, resamples), np.float32)
    for column in weights.T:
        drawn = generator.integers(image_count, size=image_count)
        column[:] = np.bincount(drawn, minlength=image_count)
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
    factor, freedom = np.quantile(worst, confidence), image_count - 1
    # Few images understate their own spread: Bessel's correction, and Student's to first order.
    return spread * factor * np.sqrt(image_count / freedom) * (1 + (factor**2 + 1) / (4 * freedom))
