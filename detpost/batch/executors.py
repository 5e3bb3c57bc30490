"""Where a job's inputs are worked on: this thread, a pool of threads, or processes.

Each yields the outcomes in the order of the inputs, and works only a bounded way ahead.
"""

import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from typing import Any

from detpost.backend import get_threads, set_threads
from detpost.base.errors import DetpostError
from detpost.batch.device_choice import DeviceChoice
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome, RunConfig
from detpost.batch.worker import CHECKED_FIRST, Worker

_CHUNK_INPUTS, _CHUNK_BYTES = 32, 24 << 20
_STACKED = 8  # A chunk of like files is so many times as long: they are read a few at a time.
_FORK_FROM, _FORK_FROM_EACH = 64, 4  # Inputs in all, and for each worker.
_MOST_PROBES = 16
_CHUNKS_AHEAD = 2  # For each worker: one in hand and one waiting.


def run_locally(
    run_config: RunConfig, sources: Sequence[Source], device: str, threads: int
) -> Generator[Outcome, None, None]:
    """Threads go across inputs first; those left over go to each kernel call."""
    workers, before = max(1, min(threads, len(sources))), get_threads()
    size = sum(source.size for source in sources)
    # Like files need little of the interpreter, unless each gets a result of its own.
    stacked = 4 * sum(a.size == b.size for a, b in pairwise(sources)) >= 3 * len(sources)
    worker = Worker(run_config, DeviceChoice(device, len(sources), workers, size))
    worker.choice.share_inputs(len(worker.families))
    set_threads(threads // workers)
    try:
        many = len(sources) >= max(_FORK_FROM, _FORK_FROM_EACH * workers)
        if many and device in ("auto", "cpu"):
            yield from worker.process(sources[:1])
            sources, stacked = sources[1:], stacked and worker.stacking is not None
        if workers == 1:
            for chunk in chunks(sources, 1, stacked, len(worker.families)):
                yield from worker.process(chunk)
        elif many and (run_config.output_format or not stacked):
            yield from _in_processes(worker, sources, workers)
        else:
            yield from _in_threads(worker, sources, workers, stacked)
    finally:
        set_threads(before)


def _in_threads(
    worker: Worker, sources: Sequence[Source], workers: int, stacked: bool
) -> Iterator[Outcome]:
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers, "detpost")
    try:
        parts = chunks(sources, workers, stacked, len(worker.families))
        yield from in_order(lambda chunk: pool.submit(worker.process, chunk), parts, workers)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Workers write nothing.


def _in_processes(worker: Worker, sources: Sequence[Source], workers: int) -> Iterator[Outcome]:
    """The device is settled first, since a GPU is better shared between threads."""
    choice, done = worker.choice, 0
    while choice.undecided and not choice.informed and done < _MOST_PROBES:
        yield from worker.process(sources[done : done + 1])
        done += 1
    # Another thread might hold a lock, which nothing would release in a child.
    if choice.device != "cpu" or sys.platform != "linux" or threading.active_count() > 1:
        yield from _in_threads(worker, sources[done:], workers, False)
        return
    from detpost.batch.processes import ForkedPool

    def process(chunk: Sequence[Source]) -> list[Any]:
        with warnings.catch_warnings(record=True) as warned:
            outcomes = worker.process(chunk)
        return [*(each.message for each in warned), *outcomes]

    choice.undecided = False
    try:
        with closing(ForkedPool(process, workers)) as pool:
            parts = chunks(sources[done:], workers)
            for outcome in warning_here(in_order(pool.submit, parts, workers)):
                done += len(outcome.sources)
                yield outcome
    except ChildProcessError:
        raise DetpostError(
            f"a worker died on one of the inputs from {sources[done].label} on. If memory ran "
            "out, try fewer --threads."
        ) from None


def warning_here(items: Iterator[Outcome | Warning]) -> Iterator[Outcome]:
    """Another process sends its warnings among its outcomes. They are issued again in this one."""
    for item in items:
        if isinstance(item, Warning):
            warnings.warn(item, stacklevel=1)
        else:
            yield item


def in_order(
    submit: Callable[[Sequence[Source]], Any], parts: Iterator[Sequence[Source]], workers: int
) -> Iterator[Any]:
    """`submit` takes a chunk of inputs and returns a future of their outcomes."""
    pending: deque[Any] = deque()
    for chunk in parts:
        pending.append(submit(chunk))
        if len(pending) > _CHUNKS_AHEAD * workers:
            yield from pending.popleft().result()
    while pending:
        yield from pending.popleft().result()


def chunks(
    sources: Sequence[Source], workers: int, stacked: bool = False, heads: int = 1
) -> Iterator[Sequence[Source]]:
    """Runs of inputs: long enough to make batches, short enough to keep all workers busy.

    Each of several `heads` needs the interpreter for each batch, so their chunks are longer.
    """
    factor, sweeps = _STACKED if stacked else 1, stacked and heads > 1
    most_bytes = _CHUNK_BYTES * factor * (2 if sweeps else 1)
    shortest = min(_CHUNK_INPUTS, len(sources) // (2 * workers)) if sweeps else 1
    start = size = 0
    for stop, source in enumerate(sources, 1):
        size += source.size
        share = (len(sources) - start) // (workers if sweeps else 2 * workers) + 1
        longest = min(_CHUNK_INPUTS * factor, max(shortest, share))
        if stacked and source.position < CHECKED_FIRST:  # These run alone, and take longest.
            longest = 1
        if stop - start >= longest or size >= most_bytes or stop == len(sources):
            yield sources[start:stop]
            start, size = stop, 0
