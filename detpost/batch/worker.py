"""Running a chunk of inputs: like files as batches, and any other alone."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from detpost.backend.loading import Staging, StagingPool
from detpost.base.arrays import Array
from detpost.base.errors import ConfigError, DetpostError, DeviceMemoryError, InputError
from detpost.batch import scan
from detpost.batch.detector import detect, detect_placed
from detpost.batch.device_choice import DeviceChoice
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome, RunConfig
from detpost.batch.resume import fingerprint
from detpost.batch.stacking import Stacking, extras_of
from detpost.detections import Detections, concatenate
from detpost.ops.stage import Arrays
from detpost.pipeline import Pipeline
from detpost.pipeline.pipeline import Bound

# A mix-up shows in every input of a run, and looking for one is slow.
CHECKED_FIRST, _CHECKED_EVERY = 16, 256
_CACHED_BYTES, _GROUP_BYTES, _LARGEST_GROUP = 1 << 20, 24 << 20, 64 << 20
_FEW_WORKERS = 4  # More of them queue for the interpreter, unless each call takes several files.
_MOST_MISSES = 4


class Worker:
    """One for a run. Its threads, or copies of it in other processes, each take chunks."""

    def __init__(self, run_config: RunConfig, choice: DeviceChoice) -> None:
        self.run_config, self.choice = run_config, choice
        self.stacking: Stacking | None = None
        """Of the latest input that ran alone."""
        self._misses, self._stagings = 0, StagingPool()
        pipelines = run_config.variants or (run_config.pipeline,)
        by_head: dict[object, list[int]] = {}
        for at, pipeline in enumerate(pipelines):
            sections = repr((pipeline.inputs, pipeline.extras))
            by_head.setdefault((pipeline.stages[0].key, sections), []).append(at)
        self._pipelines, self._families = pipelines, list(by_head.values())
        """A family of pipelines shares its first stage's result."""
        alike = len({(p.stages[0].name, repr((p.inputs, p.extras))) for p in pipelines}) == 1
        self._stacks = alike and not run_config.explainer

    def __reduce__(self) -> tuple[type[Worker], tuple[RunConfig, DeviceChoice]]:
        return Worker, (self.run_config, self.choice)

    @property
    def heads(self) -> int:
        return len(self._families)

    def process(self, sources: Sequence[Source]) -> list[Outcome]:
        """The outcomes in order. One may stand for several inputs."""
        # Before reading: a file that changes in between is done again, not skipped.
        prints = {s.path: fingerprint(s.path) for s in sources if self.run_config.output_format}
        outcomes: list[Outcome] = []
        done = 0
        while done < len(sources):
            batch = _Batch(self, [*takewhile(_is_unchecked, sources[done:])])
            outcomes += batch.run()
            done += batch.count
            if done < len(sources) and (batch.next_arrays is not None or not batch.count):
                outcomes.append(self.run_alone(sources[done], batch.next_arrays))
                done += 1
        if self.run_config.output_format or any(each.gathers for each in self._pipelines):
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
            for number, bound in enumerate(self.bind(arrays, config.common)):
                if number == 0:
                    outcome.unusable = scan.unusable_values(bound.arrays, bound.head, config.strict)
                if bound.head is None:
                    detections = Detections.from_arrays(bound.arrays)
                else:
                    detections = detect(bound.head, bound.arrays, self.choice)
                self.annotate(outcome, number, detections, bound)
                if number == 0:
                    self._learn(outcome, arrays, bound, detections)
                if number == 0 and bound.head and not _is_unchecked(source):
                    outcome.input_warnings += bound.head.input_warnings(bound.arrays)
                if config.explainer:
                    outcome.explanation = config.explainer(detections, bound, self.choice.device)
                self.refine(outcome, number, detections, arrays)
        return outcome

    def bind(self, arrays: Arrays, common: Arrays) -> list[Bound]:
        """For each family."""
        return [self._first_of(number).bind(arrays, common) for number in range(self.heads)]

    def annotate(self, outcome: Outcome, family: int, detections: Detections, bound: Bound) -> None:
        """Give a head's result its ids and extras."""
        outcome.input_warnings += self._first_of(family).annotate(detections, bound)
        stems = None if "image_ids" in bound.arrays else [each.stem for each in outcome.sources]
        outcome.input_warnings += self.run_config.naming.apply(detections, stems)
        outcome.device = self.choice.device

    def refine(self, outcome: Outcome, family: int, detections: Detections, arrays: Arrays) -> None:
        """The later stages of each pipeline of a family, up to the first that gathers."""
        # What a head leaves is too little to be worth a trip to the GPU, unless that was asked for.
        device = "cpu" if self.choice.automatic else self.choice.device
        outcome.results = outcome.results or [None] * len(self._pipelines)
        for at in self._families[family]:
            bound = self._pipelines[at].bind(arrays, self.run_config.common)
            outcome.results[at] = self._pipelines[at].refine(detections, bound, device)

    def group_size(self, stacking: Stacking, device: str) -> int:
        """How many files the head takes at once."""
        size = min(_GROUP_BYTES * self.heads, _LARGEST_GROUP)
        if self.choice.workers <= _FEW_WORKERS and self.heads == 1:
            size = _CACHED_BYTES if device == "cpu" else size // 2
        return max(1, size // stacking.file_bytes)

    def _first_of(self, family: int) -> Pipeline:
        return self._pipelines[self._families[family][0]]

    def _learn(
        self, outcome: Outcome, arrays: Arrays, bound: Bound, detections: Detections
    ) -> None:
        """Where no two files have been alike for a while, it looks only now and then."""
        source = outcome.source
        if not self._stacks or outcome.input_warnings or outcome.unusable:
            return
        if _is_unchecked(source):
            self._misses += 1
            if self._misses > _MOST_MISSES and source.position % CHECKED_FIRST:
                return
        elif self.stacking is not None or self.choice.inputs <= CHECKED_FIRST:
            return
        if self.stacking is None or not self.stacking.fits(arrays):
            self.stacking = Stacking.of(source, arrays, self._first_of(0), bound, detections)


class _Batch:
    """As many of the first of some inputs as are like the worker's latest."""

    def __init__(self, worker: Worker, sources: Sequence[Source]) -> None:
        self._worker, self._sources, self._config = worker, sources, worker.run_config
        self.count = 0
        self.next_arrays: Arrays | None = None
        """Of the input after them, if it was read and is different."""

    def run(self) -> list[Outcome]:
        worker, stacking = self._worker, self._worker.stacking
        if stacking is None or not self._sources:
            return []
        self._small = {
            name: np.empty(_times(len(self._sources), model), model.dtype)
            for name, model in stacking.small.items()
        }
        try:
            outcome = self._compute(stacking)
        except (InputError, ConfigError, DeviceMemoryError, MemoryError):
            outcome = None
        if not self.count:
            return []
        if outcome is not None and not outcome.input_warnings:
            worker._misses = 0
            return [outcome]
        # One by one, each error and warning gets the name of its file.
        outcomes = [worker.run_alone(source) for source in self._sources[: self.count]]
        if not any(each.error or each.input_warnings for each in outcomes):
            worker._stacks, worker.stacking = False, None
        return outcomes

    def _compute(self, stacking: Stacking) -> Outcome | None:
        worker = self._worker
        parts: list[list[Detections]] = [[] for _ in range(worker.heads)]
        while self.count < len(self._sources) and self._run_group(stacking, parts):
            pass
        if not self.count:
            return None
        outcome = Outcome(self._sources[: self.count])
        unread = {**stacking.large, **stacking.dropped}
        arrays = {n: np.broadcast_to(m[:1], _times(self.count, m)) for n, m in unread.items()}
        arrays |= stacking.same | self._small_rows(stacking, 0, self.count)
        arrays = {name: arrays[name] for name in stacking.names}
        for number, bound in enumerate(worker.bind(arrays, self._config.common)):
            detections = concatenate(parts[number])
            detections.image_ids = np.arange(detections.image_count)
            if detections.image_count != self.count * stacking.images:
                return None
            worker.annotate(outcome, number, detections, bound)
            if number == 0 and extras_of(detections) != stacking.extras:
                return None
            worker.refine(outcome, number, detections, arrays)
        return outcome

    def _run_group(self, stacking: Stacking, parts: list[list[Detections]]) -> bool:
        """Reads the next few files and runs the heads on them. False if one was different."""
        worker, first = self._worker, self.count
        device = worker.choice.device
        most = worker.group_size(stacking, device)
        most = min(most, max(1, worker.choice.inputs // worker.choice.workers))
        left = len(self._sources) - first
        wanted = -(-left // -(-left // most))  # Groups of even size
        size = Staging.size_for(stacking.large.values(), most)
        with worker._stagings.borrowed(device, size) as staging:
            large = staging.arrays(stacking.large, wanted)
            while self.count < first + wanted and self._load(
                stacking, large, first, first + wanted
            ):
                pass
            if count := self.count - first:
                large = {name: array[: count * stacking.images] for name, array in large.items()}
                staging.send(large.values())
                arrays = {**stacking.dropped, **stacking.on_device(stacking.same, device), **large}
                arrays |= self._small_rows(stacking, first, self.count)
                arrays = {name: arrays[name] for name in stacking.names}
                bounds = worker.bind(arrays, stacking.on_device(self._config.common, device))
                for results, (bound_arrays, head, _) in zip(parts, bounds, strict=True):
                    assert head is not None
                    read = {n: a for n, a in bound_arrays.items() if head.reads(n)}
                    results.append(detect_placed(head, read, worker.choice, count))
        return count == wanted

    def _load(self, stacking: Stacking, large: dict[str, Array], first: int, stop: int) -> bool:
        """Reads at least one more file into its rows, or else returns False."""
        row = (self.count - first) * stacking.images
        into = {name: array[row:] for name, array in large.items()}
        into |= self._small_rows(stacking, self.count, stop)
        plain = self._config.input_format in (None, "npz")
        if plain and (count := stacking.read(self._sources[self.count : stop], into)):
            self.count += count
            return True
        try:
            arrays = self._config.read(self._sources[self.count])
        except DetpostError:  # It says so when it runs alone.
            return False
        if not stacking.fits(arrays) or not all(scan.is_finite(arrays[n]) for n in stacking.finite):
            self.next_arrays = arrays
            return False
        for name, rows in into.items():
            if arrays[name].itemsize > rows.itemsize:  # longer text
                self._small[name] = self._small[name].astype(arrays[name].dtype)
                rows = self._small_rows(stacking, self.count, stop)[name]
            rows[: stacking.images] = arrays[name]
        self.count += 1
        return True

    def _small_rows(self, stacking: Stacking, start: int, stop: int) -> dict[str, Array]:
        rows = slice(start * stacking.images, stop * stacking.images)
        return {name: array[rows] for name, array in self._small.items()}


def _times(count: int, model: Array) -> tuple[int, ...]:
    return count * model.shape[0], *model.shape[1:]


def _is_unchecked(source: Source) -> bool:
    return source.position >= CHECKED_FIRST and source.position % _CHECKED_EVERY != 0
