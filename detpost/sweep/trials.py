"""Many settings of one pipeline, scored on the same inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.batch.inputs import Source
from detpost.batch.job import RunConfig
from detpost.detections import concatenate
from detpost.evaluate.analysis.bootstrap import Resampling, draw_weights, margins
from detpost.evaluate.criteria import Criteria
from detpost.evaluate.evaluation import evaluate
from detpost.evaluate.metrics.scoring import Score
from detpost.evaluate.truth import Truth
from detpost.sweep.grid import Setting, expand, identity
from detpost.sweep.running import run_all


class SweepCriteria(Resampling, Criteria):
    name = "sweep"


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
