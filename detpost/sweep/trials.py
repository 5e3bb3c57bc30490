"""Many settings of one pipeline, scored on the same inputs."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from detpost.backend import get_threads
from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError
from detpost.batch.inputs import Source
from detpost.batch.job import RunConfig
from detpost.evaluate.accumulator import Accumulator
from detpost.evaluate.analysis.bootstrap import Resampling, draw_weights, margins
from detpost.evaluate.criteria import Criteria
from detpost.evaluate.metrics.scoring import Score, find_figure
from detpost.evaluate.truth import Truth
from detpost.sweep.grid import Setting, expand, identity
from detpost.sweep.running import SweepRun

_SCORING_THREADS = 6  # Each has a setting's whole ranking in memory, and starts threads of its own.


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

    Each source is read once, and settings share what work they can.
    `options` are those of `SweepCriteria`. `advance` is told of each share of the work done.
    """
    criteria = SweepCriteria(**options)
    if (metric := criteria.metric_for(truth)) == "kitti":
        raise ConfigError("a sweep cannot resample the kitti metric. See --metric dota or coco.")
    if criteria.figure and (protocol := criteria.protocol(metric)):
        find_figure(criteria.figure, protocol.figures, metric)  # Those of poses are known later.
    scoring = {name: value for name, value in criteria.given.items() if name in Criteria.options}
    settings = expand(run_config.pipeline, grid)
    pipelines = [setting.pipeline for setting in settings]
    given = list(map(identity, pipelines)).index(identity(run_config.pipeline))
    run = SweepRun(run_config, sources, pipelines, device)
    values, counts = np.empty(len(settings)), [0] * len(settings)
    resampled = np.empty((len(settings), criteria.resamples))
    weights_for = cache(partial(draw_weights, resamples=criteria.resamples, seed=criteria.seed))

    def scored(at: int) -> Score:
        accumulator = run.take(at)
        counts[at] = accumulator.detection_count
        return accumulator.compute()

    def measured(at: int, score: Score | None = None) -> tuple[int, Score]:
        score = score or scored(at)
        values[at], resampled[at] = score.overall(figure), score.resampled(figure, weights)
        return at, score

    with ThreadPoolExecutor(min(get_threads(), _SCORING_THREADS)) as pool:
        drawn = pool.submit(weights_for, truth.objects.image_count)
        model = Accumulator(truth, models=models, **scoring)
        run.start(model, pool, lambda share: advance(share / 2))
        leader, best = given, scored(given)
        figure = best.figure_name(criteria.figure or next(iter(best.figures)))
        drawn.result()
        weights = weights_for(best.image_count)
        order = [given, *(at for at in range(len(settings)) if at != given)]
        for at, score in pool.map(measured, order, [best] + [None] * (len(order) - 1)):
            gain = (values[at] - values[leader]) * (-1 if figure in score.errors else 1)
            # Sums in another order differ by rounding, which must not pick the winner.
            if gain > 1e-12 or np.isnan(values[leader]):
                leader, best = at, score
            advance(0.5 / len(settings))
    if np.isnan(values[leader]):
        raise InputError(f"{figure} is undefined for every setting. Choose another with --figure.")

    differences = np.round(values - values[leader], 12) + 0.0
    widths = margins(resampled, leader, best.image_count, criteria.confidence)
    columns = (settings, values.tolist(), counts, differences.tolist(), widths.tolist())
    trials = [Trial(*row) for row in zip(*columns, strict=True)]
    return Sweep(figure, trials, trials[leader], trials[given], best, criteria)
