"""How every command ends when something goes wrong, and how it warns."""

import _thread
import os
import re
import signal
import sys
import threading
import time
import warnings
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import click

from detpost.base.errors import DetpostError, DetpostWarning
from detpost.base.files import remove_partials

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_PATIENCE_S, _UNWINDING_S = 0.4, 4


class _Signalled(BaseException):
    """Unwinds like Ctrl-C, so that unfinished outputs are removed."""


def say(line: str) -> None:
    """One line on standard error, above the progress bar if there is one."""
    line = printable(line)
    if "tqdm" in sys.modules:
        sys.modules["tqdm"].tqdm.write(line, file=sys.stderr)
    else:
        click.echo(line, err=True)


def printable(text: str) -> str:
    """Names come from users' files, and must not reach a terminal as control codes."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: repr(m[0])[1:-1], text)


@contextmanager
def reported_errors() -> Iterator[None]:
    """Turn errors and signals into a line on standard error and an exit status."""
    if sys.stdout is None:  # Started with standard output closed.
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    try:
        with _signals_raised(), _warnings_printed():
            yield
            sys.stdout.flush()
        return
    except (click.ClickException, click.exceptions.Exit):
        raise
    except (KeyboardInterrupt, click.Abort):
        status, line = _ending(signal.SIGINT)
    except _Signalled as stop:
        status, line = _ending(stop.args[0])
    except BrokenPipeError:
        status, line = 141, ""  # As if SIGPIPE had ended it: `| head` is no mistake.
    except DetpostError as error:
        status, line = error.exit_status, f"error: {error}"
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        status, line = 1, f"error: {place}{error.strerror or error}."
    except MemoryError:
        status, line = 1, "error: out of memory. Try fewer --threads, or smaller files."
    except Exception as error:
        if os.environ.get("DETPOST_TRACEBACK"):
            raise
        advice = "This is a fault in detpost; DETPOST_TRACEBACK=1 shows where."
        status, line = 1, f"error: {type(error).__name__}: {error}. {advice}"
    _abandon_stdout()
    if line:
        with suppress(OSError):
            say(line)
    if status > 128 and any(each.name.startswith("detpost") for each in threading.enumerate()):
        os._exit(status)  # Python would wait for a worker, whose input may never arrive.
    raise click.exceptions.Exit(status)


def _abandon_stdout() -> None:
    """If what is buffered cannot be written, Python must not try again as it exits."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def _signals_raised() -> Iterator[None]:
    """The exception of a signal may land anywhere, and be replaced or swallowed on its way out."""
    handled: list[int] = []
    left, report = threading.Event(), sys.unraisablehook

    def stop(number: int, frame: Any) -> None:
        handled.append(number)
        raise KeyboardInterrupt if number == signal.SIGINT else _Signalled(number)

    # A signal that is ignored, as under nohup, stays ignored.
    usual = signal.SIG_DFL, signal.default_int_handler
    before = {n: signal.getsignal(n) for n in _STOP_SIGNALS if signal.getsignal(n) in usual}
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    sys.unraisablehook = lambda lost: _end_now(handled[0]) if handled else report(lost)
    for number in before:
        signal.signal(number, stop)
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    earlier = signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    _thread.start_new_thread(_end_if_stuck, (reading, before, handled, left))
    try:
        yield
    finally:
        left.set()
        sys.unraisablehook = report
        signal.set_wakeup_fd(earlier)
        os.close(writing)
        for number, handler in before.items():
            signal.signal(number, handler)
        if handled:
            raise _Signalled(handled[0])


def _end_if_stuck(
    pipe: int, numbers: Container[int], handled: list[int], left: threading.Event
) -> None:
    """Python runs no handler while the main thread is in a kernel, which may take minutes."""
    while arrived := os.read(pipe, 1):
        if arrived[0] in numbers:
            time.sleep(_PATIENCE_S)
            if not left.wait(_UNWINDING_S if handled else 0):
                _end_now(arrived[0])
    os.close(pipe)


def _end_now(number: int) -> NoReturn:
    status, line = _ending(number)
    try:
        remove_partials()
        say(line)
    finally:
        os._exit(status)


def _ending(number: int) -> tuple[int, str]:
    return 128 + number, "interrupted" if number == signal.SIGINT else "terminated"


@contextmanager
def _warnings_printed() -> Iterator[None]:
    """Each kind once: warnings that differ only in their numbers or file are one kind."""
    seen = set()

    def show(message: Warning | str, *details: Any, **more: Any) -> None:
        kind = re.sub(r"[-+]?\d[\d,.]*(e[-+]?\d+)?", "", str(message))
        if kind not in seen:
            seen.add(kind)
            source = getattr(message, "source", None)
            say(f"warning: {source}: {message}" if source else f"warning: {message}")

    with warnings.catch_warnings():
        warnings.simplefilter("always", DetpostWarning)
        warnings.showwarning = show
        yield
