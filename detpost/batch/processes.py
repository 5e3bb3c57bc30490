"""Forked workers, each with a pipe of its own.

ProcessPoolExecutor's workers share one pipe, and it waits for ever if one dies while writing to it.
"""

import multiprocessing
import os
import signal
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any


class ForkedPool:
    """Calls `work` in children. A future raises ChildProcessError if its child has died."""

    def __init__(self, work: Callable[[Any], Any], workers: int) -> None:
        context = multiprocessing.get_context("fork")
        self._idle: SimpleQueue[Connection] = SimpleQueue()
        self._children = []
        for _ in range(workers):
            ours, theirs = context.Pipe()
            child = context.Process(target=_serve, args=(work, theirs), daemon=True)
            with theirs, warnings.catch_warnings():  # The thread that awaits signals holds no lock.
                warnings.filterwarnings("ignore", ".* is multi-threaded", DeprecationWarning)
                child.start()
            self._children.append(child)
            self._idle.put(ours)
        self._callers = ThreadPoolExecutor(workers, "detpost")

    def submit(self, argument: Any) -> Future[Any]:
        return self._callers.submit(self._call, argument)

    def close(self) -> None:
        """Work in progress is given up."""
        for child in self._children:
            child.kill()
        self._callers.shutdown(cancel_futures=True)
        for child in self._children:
            child.join()
            self._idle.get().close()

    def _call(self, argument: Any) -> Any:
        pipe = self._idle.get()
        try:
            pipe.send(argument)
            result = pipe.recv()
        except (EOFError, OSError):
            raise ChildProcessError from None
        finally:
            self._idle.put(pipe)
        if isinstance(result, Exception):
            raise result
        return result


def _serve(work: Callable[[Any], Any], pipe: Connection) -> None:
    """A child leaves signals to its parent, and ends when that does."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def outlive_nobody(parent: Any) -> None:
        parent.join()
        os._exit(0)

    parent = multiprocessing.parent_process()
    threading.Thread(target=outlive_nobody, args=(parent,), daemon=True).start()
    while True:
        argument = pipe.recv()
        try:
            result = work(argument)
        except Exception as error:
            result = error
        pipe.send(result)
