"""The progress bar and the closing summary, both on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from detpost.base.formatting import counted
from detpost.batch.job import Outcome
from detpost.batch.runner import Run
from detpost.cli.errors import say

_BAR_AFTER_S = 0.3  # A shorter run has no use for a bar, and is spared tqdm's import.


class Progress:
    """Counts inputs, on a terminal only, and names those that fail."""

    def __init__(self, total: int, quiet: bool) -> None:
        self._total, self._quiet = total, quiet
        self._wants_bar = not quiet and total > 1 and sys.stderr.isatty()
        self._start, self._done = time.perf_counter(), 0
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: Any) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, outcome: Outcome) -> None:
        self._done += len(outcome.sources)
        if outcome.error:
            say(f"error: {outcome.error}")
        if self._bar is not None:
            self._bar.update(len(outcome.sources))
        elif self._wants_bar and time.perf_counter() - self._start > _BAR_AFTER_S:
            from tqdm import tqdm

            self._bar = tqdm(total=self._total, initial=self._done, unit=" inputs", leave=False)

    def summarise(self, run: Run, skipped: int, output: str | None) -> None:
        if self._quiet:
            return
        line = (
            f"{counted(run.detections, 'detection')} on {counted(run.images, 'image')} from "
            f"{counted(run.inputs, 'input')} in {time.perf_counter() - self._start:.2f} s"
        )
        line += f" on {' and '.join(sorted(run.devices))}" if run.devices else ""
        line += f", written to {output}" if output and run.inputs else ""
        line += f"; {skipped:,} skipped as already done" if skipped else ""
        line += f"; {run.failed:,} failed" if run.failed else ""
        say(line + ".")


@contextmanager
def share_bar(quiet: bool) -> Iterator[Callable[[float], object]]:
    """A bar for work that is not counted in inputs. Call it with each share that is done."""
    if quiet or not sys.stderr.isatty():
        yield lambda share: None
        return
    from tqdm import tqdm

    layout = "{l_bar}{bar}| {elapsed}<{remaining}"
    with tqdm(total=1, leave=False, delay=_BAR_AFTER_S, bar_format=layout) as bar:
        yield lambda share: bar.update(min(share, 1 - bar.n))
