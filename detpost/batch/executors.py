"""Where a job's inputs are worked on: this thread, a pool of threads, or processes.

Each yields the outcomes in the order of the inputs, and works only a bounded way ahead.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from detpost.backend import get_threads, set_threads
from detpost.batch.device_choice import DeviceChoice
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome, RunConfig

_CHUNK_INPUTS, _CHUNK_BYTES = 32, 24 << 20
_FORK_FROM, _FORK_FROM_EACH = 64, 4  # Inputs in all, and for each worker.
_MOST_PROBES = 16
_CHUNKS_AHEAD = 2  # For each worker: one in hand and one waiting.


def run_locally(
    run_config: RunConfig, sources: Sequence[Source], device: str, threads: int
) -> Generator[Outcome, None, None]:
    """Threads go across inputs first; those left over go to each kernel call."""
    workers = max(1, min(threads, len(sources)))
    choice, before = DeviceChoice(device, len(sources), workers), get_threads()
    set_threads(threads // workers)
    try:
        if workers == 1:
            for chunk in chunks(sources, 1):
                yield from run_config.process(chunk, choice)
        elif len(sources) >= max(_FORK_FROM, _FORK_FROM_EACH * workers):
            yield from _in_processes(run_config, sources, choice, workers)
        else:
            yield from _in_threads(run_config, sources, choice, workers)
    finally:
        set_threads(before)


def _in_threads(
    run_config: RunConfig, sources: Sequence[Source], choice: DeviceChoice, workers: int
) -> Iterator[Outcome]:
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(workers, "detpost")
    try:
        yield from in_order(
            lambda chunk: pool.submit(run_config.process, chunk, choice), sources, workers
        )
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # Workers write nothing.


def _in_processes(
    run_config: RunConfig, sources: Sequence[Source], choice: DeviceChoice, workers: int
) -> Iterator[Outcome]:
    """The device is settled first, since a GPU is better shared between threads."""
    from detpost.batch.forking import can_fork, run_forked

    done = 0
    while choice.undecided and not choice.informed and done < _MOST_PROBES:
        yield from run_config.process(sources[done : done + 1], choice)
        done += 1
    if choice.device != "cpu" or not can_fork():
        yield from _in_threads(run_config, sources[done:], choice, workers)
    else:
        on_cpu, rest = DeviceChoice("cpu"), list(chunks(sources[done:], workers))
        yield from run_forked(lambda chunk: run_config.process(chunk, on_cpu), rest, workers)


def in_order(
    submit: Callable[[Sequence[Source]], Any], sources: Sequence[Source], workers: int
) -> Iterator[Outcome]:
    """`submit` takes a chunk of inputs and returns a future of their outcomes."""
    pending: deque[Any] = deque()
    for chunk in chunks(sources, workers):
        pending.append(submit(chunk))
        if len(pending) > _CHUNKS_AHEAD * workers:
            yield from pending.popleft().result()
    while pending:
        yield from pending.popleft().result()


def chunks(sources: Sequence[Source], workers: int) -> Iterator[Sequence[Source]]:
    """Runs of inputs: long enough to fill a GPU batch, short enough to keep all workers busy."""
    longest = max(1, min(_CHUNK_INPUTS, len(sources) // (4 * workers)))
    start = size = 0
    for stop, source in enumerate(sources, 1):
        size += source.size
        if stop - start == longest or size >= _CHUNK_BYTES or stop == len(sources):
            yield sources[start:stop]
            start, size = stop, 0
