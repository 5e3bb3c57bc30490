"""A job on a Dask cluster. Workers read and compute; the results are written by the client.

So a worker that dies leaves nothing behind, and the scheduler gives its inputs to another.
"""

import logging
import os
import pickle
import threading
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from functools import cache
from typing import Any

from detpost import __version__
from detpost.backend import set_threads
from detpost.base.errors import ConfigError, DetpostError, DetpostWarning, warn
from detpost.batch.device_choice import DeviceChoice
from detpost.batch.executors import chunks, in_order, warning_here
from detpost.batch.inputs import Source
from detpost.batch.job import Outcome, RunConfig
from detpost.batch.worker import Worker

_FEWEST_WORKERS = 8  # Planned for, since workers may join after the job has begun.
_task = threading.local()


def run_on_cluster(
    run_config: RunConfig, sources: Sequence[Source], device: str, address: str, threads: int | None
) -> Generator[Outcome, None, None]:
    """Each input must have the same absolute path on every worker."""
    try:
        import distributed
    except ImportError:
        raise ConfigError("--scheduler needs Dask: install detpost's extra [cluster].") from None
    # Dask logs a traceback for each fault that the errors below put into one line.
    for name in ("distributed", "distributed.client", "tornado.application"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        # A client that is given a malformed address takes a minute to close.
        distributed.comm.addressing.resolve_address(address)
        client: Any = distributed.Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except ValueError as error:
        raise ConfigError(f"--scheduler {address} is not an address: {error}.") from None
    except (OSError, TimeoutError):
        raise DetpostError(
            f"no Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from None
    with client:
        try:
            if not (workers := client.nthreads()):
                warn(
                    f"the scheduler at {address} has no workers; "
                    f"waiting for `dask worker {address}`."
                )
            yield from _run(client, list(workers.values()), run_config, sources, device, threads)
        except distributed.KilledWorker:
            raise DetpostError("several workers died on the same inputs; see their logs.") from None
        except Exception as error:
            # Until the client knows of the loss, it raises one of these; afterwards, one of many.
            broken = isinstance(error, CancelledError | distributed.comm.core.CommClosedError)
            if not broken and client.status == "running":
                raise
            raise DetpostError(f"the connection to the scheduler at {address} was lost.") from None


def _run(
    client: Any,
    worker_threads: Sequence[int],
    run_config: RunConfig,
    sources: Sequence[Source],
    device: str,
    threads: int | None,
) -> Iterator[Outcome]:
    share = max(1, len(sources) // max(1, len(worker_threads)))
    choice = DeviceChoice(device, share, max(worker_threads, default=1))
    # A task, unlike scattered data, is computed again if the workers that hold it die.
    shared = client.sync(_submit, client, _unpack, __version__, pickle.dumps((run_config, choice)))

    def submit(chunk: Sequence[Source]) -> Any:
        absolute = [source._replace(path=os.path.abspath(source.path)) for source in chunk]
        return client.sync(_submit, client, _process, shared, pickle.dumps(absolute), threads)

    planned = max(_FEWEST_WORKERS, sum(worker_threads))
    return warning_here(in_order(submit, chunks(sources, planned), planned))


async def _submit(client: Any, *call: Any) -> Any:
    """On the client's own thread, which cancels the futures when the connection breaks.

    A future that another thread adds meanwhile may be left out, and then never ends.
    """
    if client.status != "running":
        raise CancelledError
    return client.submit(*call, pure=False)


def _unpack(version: str, packed: bytes) -> Any:
    if version != __version__:
        raise DetpostError(f"a worker has detpost {__version__}, and this is {version}.")
    return Worker(*pickle.loads(packed))


def _process(worker: Worker, chunk: bytes, threads: int | None) -> list[Outcome | Warning]:
    set_threads(threads or 1)  # The worker's own threads already go across inputs.
    _divert_warnings()
    _task.warnings = []
    try:
        outcomes = worker.process(pickle.loads(chunk))
        return [*_task.warnings, *outcomes]
    finally:
        del _task.warnings


@cache
def _divert_warnings() -> None:
    """Into the list of the task that issues them: `catch_warnings` cannot tell threads apart."""
    show = warnings.showwarning

    def divert(message: Any, *details: Any, **more: Any) -> None:
        if hasattr(_task, "warnings"):
            _task.warnings.append(message)
        else:
            show(message, *details, **more)

    warnings.simplefilter("always", DetpostWarning)
    warnings.showwarning = divert
