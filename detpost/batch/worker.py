"""Running a chunk of inputs: like files as batches, and any other alone."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import takewhile

from detpost.backend.loading import StagingPool
from detpost.base.errors import ConfigError, DeviceMemoryError, InputError
from detpost.batch import scan
from detpost.batch.batch import Batch
from detpost.batch.detector import detect
from detpost.batch.device_choice import CROSSOVER, DeviceChoice
from detpost.batch.families import Families
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome, RunConfig
from detpost.batch.resume import fingerprint
from detpost.batch.stacking import Stacking
from detpost.detections import Detections
from detpost.ops.stage import Arrays
from detpost.pipeline.pipeline import Bound

# A mix-up shows in every input of a run, and looking for one is slow.
CHECKED_FIRST, _CHECKED_EVERY = 16, 256
_MOST_MISSES = 4


class Worker:
    """One for a run. Its threads, or copies of it in other processes, each take chunks."""

    def __init__(self, run_config: RunConfig, choice: DeviceChoice) -> None:
        self.run_config, self.choice = run_config, choice
        self.families = Families(run_config, choice)
        self.stacking: Stacking | None = None
        """Of the latest input that ran alone."""
        self._stacks = self.families.alike and not run_config.explainer
        self._misses, self._stagings = 0, StagingPool()
        self._turns: dict[str, threading.Semaphore] = {}

    def __reduce__(self) -> tuple[type[Worker], tuple[RunConfig, DeviceChoice]]:
        return Worker, (self.run_config, self.choice)

    def process(self, sources: Sequence[Source]) -> list[Outcome]:
        """The outcomes in order. One may stand for several inputs."""
        # Before reading: a file that changes in between is done again, not skipped.
        prints = {s.path: fingerprint(s.path) for s in sources if self.run_config.output_format}
        alone = {s.position for s in sources if _is_checked(s) and not self._passes_check(s)}
        outcomes: list[Outcome] = []
        done = 0
        while done < len(sources):
            count, arrays = 0, None
            like = [*takewhile(lambda source: source.position not in alone, sources[done:])]
            if like and (stacking := self.stacking):
                batch = Batch(self.families, stacking, like)
                outcomes += self._run_batch(batch)
                count, arrays = batch.count, batch.next_arrays
            done += count
            if arrays is not None or not count:
                outcomes.append(self.run_alone(sources[done], arrays))
                done += 1
        if self.run_config.output_format or self.families.gathers:
            outcomes = [part for outcome in outcomes for part in outcome.split()]
        for outcome in outcomes:
            outcome.fingerprint = prints.get(outcome.source.path, "")
            if not outcome.error:
                with outcome.catching():
                    self.run_config.deliver(outcome)
        return outcomes

    def run_alone(self, source: Source, arrays: Arrays | None = None) -> Outcome:
        outcome, config = Outcome([source]), self.run_config
        with outcome.catching():
            arrays = config.read(source) if arrays is None else arrays
            bound, *_ = bounds = self.families.bind(arrays, config.common)
            outcome.unusable = scan.unusable_values(bound.arrays, bound.head, config.strict)
            results = self._first_results(bounds)
            self.families.annotate(outcome, results, bounds)
            self._learn(outcome, arrays, bound, results[0])
            if bound.head and _is_checked(source):
                outcome.input_warnings += bound.head.input_warnings(bound.arrays)
            if config.explainer:
                outcome.explanation = config.explainer(results[0], bound, self.choice.device)
            self.families.refine(outcome, results, bounds, arrays)
        return outcome

    def _first_results(self, bounds: Sequence[Bound]) -> list[Detections]:
        """Of each family's head. A saved result is checked once, and each gets a copy."""
        if bounds[0].head is not None:
            return [detect(head, arrays, self.choice) for arrays, head, _ in bounds if head]
        saved = Detections.from_arrays(bounds[0].arrays)
        return [
            saved.replace(row_extras={**saved.row_extras}, image_extras={**saved.image_extras})
            for _ in bounds
        ]

    def _run_batch(self, batch: Batch) -> list[Outcome]:
        try:
            with self._turn(device := self.choice.device, batch.stacking):
                batch.detect(self._stagings, device)
            outcome = batch.finish() if batch.count else None
        except (InputError, ConfigError, DeviceMemoryError, MemoryError):
            outcome = None
        if outcome is not None and not outcome.input_warnings:
            self._misses = 0
            return [outcome]
        # One by one, each error and warning gets the name of its file.
        outcomes = [self.run_alone(source) for source in batch.sources[: batch.count]]
        if outcomes and not any(each.error or each.input_warnings for each in outcomes):
            self._stacks, self.stacking = False, None
        return outcomes

    def _turn(self, device: str, stacking: Stacking) -> AbstractContextManager[object]:
        if device == "cpu" or not stacking.is_stored:
            return nullcontext()
        return self._turns.setdefault(device, threading.Semaphore(CROSSOVER.feeding_threads))

    def _passes_check(self, source: Source) -> bool:
        """Whether an input shows no mix-up, and so need not cut a batch in two."""
        if source.position < CHECKED_FIRST or not (stacking := self.stacking):
            return False
        if source.size != stacking.source.size or not stacking.is_stored:
            return False
        try:
            if not stacking.fits(arrays := self.run_config.read(source)):
                return False
            bound = self.families.leaders[0].bind(arrays, self.run_config.common)
            return bound.head is not None and not bound.head.input_warnings(bound.arrays)
        except (InputError, ConfigError, MemoryError):  # It says so when it runs alone.
            return False

    def _learn(
        self, outcome: Outcome, arrays: Arrays, bound: Bound, detections: Detections
    ) -> None:
        """Where no two files have been alike for a while, it looks only now and then."""
        source = outcome.source
        if not self._stacks or outcome.input_warnings or outcome.unusable:
            return
        if not _is_checked(source):
            self._misses += 1
            if self._misses > _MOST_MISSES and source.position % CHECKED_FIRST:
                return
        elif self.stacking is not None or self.choice.inputs <= CHECKED_FIRST:
            return
        if self.stacking is None or not self.stacking.fits(arrays):
            self.stacking = Stacking.of(source, arrays, self.families.leaders[0], bound, detections)


def _is_checked(source: Source) -> bool:
    return source.position < CHECKED_FIRST or source.position % _CHECKED_EVERY == 0
