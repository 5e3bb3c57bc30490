"""Each input, read once, through every setting of a sweep."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.batch.device_choice import DeviceChoice
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome, RunConfig
from detpost.batch.joining import Batch, as_batch
from detpost.batch.naming import Naming
from detpost.batch.runner import with_warnings
from detpost.detections import Detections
from detpost.pipeline import Pipeline
from detpost.pipeline.pipeline import Bound
from detpost.sweep.grid import identity

_JOINED_BYTES = 32 << 20


class _Waiting(NamedTuple):
    source: Source
    batch: Batch


def run_all(
    run_config: RunConfig,
    sources: Sequence[Source],
    pipelines: Sequence[Pipeline],
    receivers: Sequence[Callable[[Detections], None]],
    device: str,
    advance: Callable[[float], object],
) -> None:
    """Hands each pipeline's results to its receiver, up to its first stage that gathers."""
    runner = _Runner(run_config, pipelines, receivers, len(sources), device, advance)
    for outcome in with_warnings(runner.outcomes(sources)):
        if outcome.error:
            raise outcome.error


class _Runner:
    """Small inputs are joined, since for them the calls cost more than the work."""

    def __init__(
        self,
        run_config: RunConfig,
        pipelines: Sequence[Pipeline],
        receivers: Sequence[Callable[[Detections], None]],
        count: int,
        device: str,
        advance: Callable[[float], object],
    ) -> None:
        self._receivers = receivers
        self._job, self._advance, self._share = run_config, advance, 1 / (count * len(pipelines))
        self._by_head: dict[str, list[int]] = {}
        for at, pipeline in enumerate(pipelines):
            self._by_head.setdefault(identity(pipeline, 1), []).append(at)
        self._choice = DeviceChoice(device, count * len(self._by_head))
        self._jobs = [run_config._replace(pipeline=pipeline) for pipeline in pipelines]
        # A joined input already has its ids, its common arrays and the stages' own names.
        self._joined_jobs = [RunConfig(Pipeline(p.stages), {}, Naming()) for p in pipelines]
        alike = all(
            identity(p, 0) == identity(run_config.pipeline, 0) and not p.gathers for p in pipelines
        )
        self._joins = alike and count > 1 and len(pipelines) > 1

    def outcomes(self, sources: Sequence[Source]) -> Iterator[Outcome]:
        run_config, size = self._job, 0
        waiting: list[_Waiting] = []
        for source in sources:
            outcome, batch = Outcome(source), None
            with outcome.catching():
                arrays = run_config.read(source)
                bound = run_config.pipeline.bind(arrays, run_config.common)
                run_config.inspect(outcome, bound)
                if self._joins and bound.head is not None:
                    batch = _joinable(bound, run_config.decode(outcome, bound, DeviceChoice("cpu")))
                if batch is None:
                    self._run(outcome, self._jobs, arrays, 1)
                run_config.warning(outcome, bound)
            yield outcome
            if batch is not None:
                if waiting and (size >= _JOINED_BYTES or not batch.fits(waiting[0].batch)):
                    yield self._run_joined(waiting)
                    waiting, size = [], 0
                waiting.append(_Waiting(source, batch))
                size += sum(array.nbytes for array in batch.per_image.values())
        if waiting:
            yield self._run_joined(waiting)

    def _run_joined(self, waiting: list[_Waiting]) -> Outcome:
        source, first = waiting[0]
        joined = {
            n: np.concatenate([w.batch.per_image[n] for w in waiting]) for n in first.per_image
        }
        outcome = Outcome(source)
        with outcome.catching():
            self._run(outcome, self._joined_jobs, first.common | joined, len(waiting))
        return outcome

    def _run(
        self, outcome: Outcome, jobs: list[RunConfig], arrays: dict[str, Array], inputs: int
    ) -> None:
        for group in self._by_head.values():
            decoded = None
            for at in group:
                run_config = jobs[at]
                bound = run_config.pipeline.bind(arrays, run_config.common)
                if decoded is None:
                    decoded = run_config.decode(outcome, bound, self._choice)
                self._receivers[at](run_config.refine(decoded, bound, self._choice))
                self._advance(self._share * inputs)


def _joinable(bound: Bound, decoded: Detections) -> Batch | None:
    """All that the stages read of an input, with its ids and sizes as `decoded` has them."""
    batch = as_batch(bound.head, bound.arrays) if bound.head else None
    if batch is None or batch.size != decoded.image_count:
        return None
    per_image = {n: a for n, a in decoded.image_extras.items() if n not in bound.spare}
    if "image_shape" in bound.arrays and decoded.image_shape is not None:
        per_image["image_shape"] = decoded.image_shape
    # As objects, so that names of different lengths fit each other.
    ids = decoded.image_ids
    per_image |= batch.per_image | {
        "image_ids": ids.astype(object) if ids.dtype.kind == "U" else ids
    }
    common = {n: a for n, a in bound.arrays.items() if n not in per_image and n not in bound.spare}
    return Batch(per_image, common, batch.size)
