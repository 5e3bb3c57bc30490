"""Worker processes for a long job on the CPU, where threads would queue for the interpreter.

Worker k of n takes chunks k, k + n, ... and sends their outcomes down a pipe. The pipe holds it
back when the parent lags, and ends it when the parent is killed. Workers write no files.
"""

import os
import pickle
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from queue import Queue
from typing import Any, BinaryIO, NoReturn

from detpost.base.errors import DetpostError
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome

Chunk = Sequence[Source]

_PIPE_BYTES = 1 << 20


def can_fork() -> bool:
    """Another thread might hold a lock, which nothing would release in the child."""
    return sys.platform == "linux" and threading.active_count() == 1


def run_forked(
    process: Callable[[Chunk], list[Outcome]], chunks: Sequence[Chunk], workers: int
) -> Iterator[Outcome]:
    """The outcomes in order. Closing this generator ends the workers."""
    import fcntl

    with ExitStack() as stack:
        pipes: list[BinaryIO] = []
        for number in range(workers):
            reading, writing = os.pipe()
            pipes.append(stack.enter_context(open(reading, "rb")))
            with open(writing, "wb") as pipe:
                with suppress(OSError):
                    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
                if (child := os.fork()) == 0:
                    _work(process, chunks[number::workers], pipe, pipes)
                stack.callback(_end, child)
        for number, chunk in enumerate(chunks):
            try:
                outcomes, warned = pickle.load(pipes[number % workers])
            except (EOFError, pickle.UnpicklingError):
                raise DetpostError(
                    f"a worker died on one of the inputs from {chunk[0].label} to "
                    f"{chunk[-1].label}. If memory ran out, try fewer --threads."
                ) from None
            if isinstance(outcomes, Exception):
                raise outcomes
            for warning in warned:
                warnings.warn(warning, stacklevel=1)
            yield from outcomes


def _work(
    process: Callable[[Chunk], list[Outcome]],
    chunks: Sequence[Chunk],
    pipe: BinaryIO,
    parents_pipes: list[BinaryIO],
) -> NoReturn:
    """Never returns into the parent's code, whose unfinished output is not this one's to remove."""
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for other in parents_pipes:
            other.close()
        ready: Queue[bytes] = Queue(1)
        threading.Thread(target=_send, args=(ready, pipe)).start()
        for chunk in chunks:
            outcomes: Any
            with warnings.catch_warnings(record=True) as warned:
                try:
                    outcomes = process(chunk)
                except Exception as error:
                    outcomes = error
            ready.put(pickle.dumps((outcomes, [each.message for each in warned]), protocol=5))
        ready.join()
    finally:
        os._exit(0)


def _send(ready: "Queue[bytes]", pipe: BinaryIO) -> None:
    try:
        while True:
            pipe.write(ready.get())
            pipe.flush()
            ready.task_done()
    finally:
        os._exit(0)  # The parent is gone.


def _end(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
