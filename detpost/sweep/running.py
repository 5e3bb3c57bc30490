"""Each input, read once, through every setting of a sweep."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import closing

from detpost.batch.device_choice import DeviceChoice
from detpost.batch.inputs import Source
from detpost.batch.job import RunConfig
from detpost.batch.runner import Execution, with_warnings
from detpost.detections import Detections
from detpost.evaluate.accumulator import Accumulator
from detpost.evaluate.feeding import Feeder
from detpost.ops.stage import ORIGINS
from detpost.pipeline import Pipeline
from detpost.sweep.sharing import shared_runs


class SweepRun:
    """Fills an accumulator for each pipeline. Their batches are matched in the pool."""

    def __init__(
        self,
        run_config: RunConfig,
        sources: Sequence[Source],
        pipelines: Sequence[Pipeline],
        device: str,
    ) -> None:
        self._config, self._sources, self._device = run_config, sources, device
        self._pipelines, self._runs = pipelines, shared_runs(pipelines)
        self._accumulators: dict[int, Accumulator] = {}
        self._gathered: dict[int, list[Detections]] = {}

    def start(self, model: Accumulator, pool: Executor, advance: Callable[[float], object]) -> None:
        """Runs every pipeline up to its first stage that gathers."""
        self._accumulators = {at: model.empty_copy() for at in range(len(self._pipelines))}
        feeders = [
            Feeder(pool, [(self._accumulators[at], cut) for at, cut in run.cuts.items()])
            for run in self._runs
        ]
        config = self._config._replace(variants=tuple(run.pipeline for run in self._runs))
        with closing(Execution(self._device).outcomes(config, self._sources)) as outcomes:
            for outcome in with_warnings(outcomes):
                if outcome.error:
                    raise outcome.error
                for run, feeder, result in zip(self._runs, feeders, outcome.results, strict=True):
                    if run.pipeline.gathers:
                        self._gathered.setdefault(min(run.cuts), []).append(result)
                    else:
                        feeder.add(result, outcome.device)
                advance(len(outcome.sources) / len(self._sources))
        for feeder in feeders:
            feeder.close()
        for feeder in feeders:
            feeder.wait()

    def take(self, at: int) -> Accumulator:
        """Runs the rest of one pipeline, and gives up its accumulator."""
        accumulator = self._accumulators.pop(at)
        if parts := self._gathered.pop(at, None):
            arrays = {**self._config.common, ORIGINS: [source.origin for source in self._sources]}
            place = DeviceChoice(self._device).device
            accumulator.update(self._pipelines[at].combine(parts, place, arrays))
        return accumulator
