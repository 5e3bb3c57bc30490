"""Many settings of one pipeline, scored on the same inputs."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from detpost.backend import get_threads
from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, InputError
from detpost.batch.device_choice import DeviceChoice
from detpost.batch.inputs import Source
from detpost.batch.job import RunConfig
from detpost.detections import Detections
from detpost.evaluate.accumulator import Accumulator
from detpost.evaluate.analysis.bootstrap import Resampling, draw_weights, margins
from detpost.evaluate.criteria import Criteria
from detpost.evaluate.metrics.scoring import Score
from detpost.evaluate.truth import Truth
from detpost.ops.stage import ORIGINS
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
    if criteria.metric_for(truth) == "kitti":
        raise ConfigError("a sweep cannot resample the kitti metric. See --metric dota or coco.")
    scoring = {name: value for name, value in criteria.given.items() if name in Criteria.options}
    settings = expand(run_config.pipeline, grid)
    given = [identity(setting.pipeline) for setting in settings].index(
        identity(run_config.pipeline)
    )
    pipelines = [setting.pipeline for setting in settings]
    gathered: list[list[Detections]] = [[] for _ in settings]
    values, counts = np.empty(len(settings)), [0] * len(settings)
    resampled = np.empty((len(settings), criteria.resamples))

    with ThreadPoolExecutor(get_threads()) as pool:
        first = Accumulator(truth, models=models, pool=pool, **scoring)
        accumulators = [first.empty_copy() for _ in settings]
        receivers = [
            parts.append if pipeline.gathers else accumulator.update
            for pipeline, parts, accumulator in zip(pipelines, gathered, accumulators, strict=True)
        ]
        run_all(run_config, sources, pipelines, receivers, device, lambda share: advance(share / 2))

        def scored(at: int) -> Score:
            if pipelines[at].gathers:
                place = DeviceChoice(device).device
                arrays = {**run_config.common, ORIGINS: [source.origin for source in sources]}
                accumulators[at].update(pipelines[at].combine(gathered[at], place, arrays))
                gathered[at].clear()
            score, counts[at] = accumulators[at].compute(), accumulators[at].detection_count
            accumulators[at].reset()
            return score

        def measured(at: int, score: Score | None = None) -> tuple[int, Score]:
            score = score or scored(at)
            values[at], resampled[at] = score.overall(figure), score.resampled(figure, weights)
            return at, score

        leader, best = given, scored(given)
        figure = best.figure_name(criteria.figure or next(iter(best.figures)))
        weights = draw_weights(best.image_count, criteria.resamples, criteria.seed)
        measured(given, best)
        # Every batch was handed to the pool before these, so none waits for work behind it.
        for at, score in pool.map(measured, [at for at in range(len(settings)) if at != given]):
            gain = (values[at] - values[leader]) * (-1 if figure in score.errors else 1)
            # Sums in another order differ by rounding, which must not pick the winner.
            if gain > 1e-12 or np.isnan(values[leader]):
                leader, best = at, score
            advance(0.5 / (len(settings) - 1))
    if np.isnan(values[leader]):
        raise InputError(f"{figure} is undefined for every setting. Choose another with --figure.")

    differences = np.round(values - values[leader], 12) + 0.0
    widths = margins(resampled, leader, best.image_count, criteria.confidence)
    columns = (settings, values.tolist(), counts, differences.tolist(), widths.tolist())
    trials = [Trial(*row) for row in zip(*columns, strict=True)]
    return Sweep(figure, trials, trials[leader], trials[given], best, criteria)
