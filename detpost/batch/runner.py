"""One run: every input through the job, in order, to the output."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

from detpost.backend import get_threads
from detpost.base.errors import ConfigError, InputError, warn
from detpost.batch import scan
from detpost.batch.device_choice import DeviceChoice
from detpost.batch.executors import run_locally
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome, RunConfig
from detpost.batch.outputs import DistinctIds, FolderOutput, Writer
from detpost.ops.stage import ORIGINS


class Execution(NamedTuple):
    """How a job runs. None of this changes a result."""

    device: str = "auto"
    threads: int | None = None
    scheduler: str | None = None
    keep_going: bool = False

    def outcomes(
        self, run_config: RunConfig, sources: Sequence[Source]
    ) -> Generator[Outcome, None, None]:
        if self.scheduler is None:
            return run_locally(run_config, sources, self.device, self.threads or get_threads())
        from detpost.batch.cluster import run_on_cluster

        return run_on_cluster(run_config, sources, self.device, self.scheduler, self.threads)


class Run:
    """Counts what it has done, for the summary. `watch` is shown each outcome, good or bad."""

    def __init__(
        self,
        run_config: RunConfig,
        execution: Execution,
        watch: Callable[[Outcome], None] = lambda _: None,
    ) -> None:
        self.run_config, self.execution, self.watch = run_config, execution, watch
        self.inputs = self.failed = self.images = self.detections = 0
        self.devices: set[str] = set()

    def write(self, sources: Sequence[Source], writer: Writer) -> None:
        """All results into one writer."""
        pipeline, gathered, origins = self.run_config.pipeline, [], []
        with closing(
            self._successes(sources, None if pipeline.gathers else DistinctIds())
        ) as outcomes:
            for outcome in outcomes:
                if pipeline.gathers:
                    gathered.append(outcome.results[0])
                    origins.append(outcome.source.origin)
                    continue
                try:
                    writer.add(outcome.results[0])
                except InputError as error:
                    raise InputError(f"{outcome.label}: {error}") from None
        if gathered:
            device = DeviceChoice(self.execution.device).device
            arrays = {**self.run_config.common, ORIGINS: origins}
            detections = pipeline.combine(gathered, device, arrays)
            self.images, self.detections = detections.image_count, len(detections)
            writer.add(detections)

    def write_each(self, sources: Sequence[Source], folder: FolderOutput) -> None:
        """One result for each input. The job must have an `output_format`."""
        with closing(self._successes(sources, folder.ids)) as outcomes:
            for outcome in outcomes:
                folder.write(outcome)

    def _successes(
        self, sources: Sequence[Source], ids: DistinctIds | None
    ) -> Generator[Outcome, None, None]:
        keep_going = self.execution.keep_going
        with closing(self.execution.outcomes(self.run_config, sources)) as outcomes:
            for outcome in _distinct(with_warnings(outcomes), ids):
                # A mistake in the config would fail every other input too.
                if outcome.error and (not keep_going or isinstance(outcome.error, ConfigError)):
                    raise outcome.error
                self.watch(outcome)
                if outcome.error:
                    self.failed += 1
                    continue
                self.inputs += len(outcome.sources)
                self.images += len(outcome.image_ids)
                self.detections += outcome.detections
                self.devices.add(outcome.device)
                yield outcome


def _distinct(outcomes: Iterator[Outcome], ids: DistinctIds | None) -> Iterator[Outcome]:
    """An input fails if an earlier one had one of its images."""
    for outcome in outcomes:
        if ids is None or outcome.error or ids.add_if_new(outcome.image_ids, outcome.sources):
            yield outcome
            continue
        for part in outcome.split():
            with part.catching():
                ids.add(part.image_ids, part.source)
            yield part


def with_warnings(outcomes: Iterator[Outcome]) -> Iterator[Outcome]:
    inputs = values = 0
    for outcome in outcomes:
        for warning in outcome.input_warnings:
            warn(warning, outcome.source.label)
        if outcome.unusable and not outcome.error:
            if not inputs:
                scan.warn_of(outcome.unusable, outcome.source.label)
            inputs, values = inputs + 1, values + sum(outcome.unusable.values())
        yield outcome
    if inputs > 1:
        warn(f"in all, {inputs:,} inputs have {values:,} NaN or infinite values.")
