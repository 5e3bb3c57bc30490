"""Matching the batches of a run on other threads, while the run goes on."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from typing import TypeAlias

from detpost.detections import Detections, concatenate
from detpost.evaluate import accumulator
from detpost.evaluate.accumulator import Accumulator

Cut: TypeAlias = Callable[[Detections], Detections]


class Feeder:
    """Joins small batches, and gives them to accumulators in the pool, one lot at a time."""

    def __init__(self, pool: Executor, receivers: Sequence[tuple[Accumulator, Cut | None]]) -> None:
        """An accumulator with a cut gets only the rows that it leaves."""
        self._pool, self._receivers = pool, receivers
        self._batches: list[Detections] = []
        self._rows, self._device = 0, "cpu"
        self._running: Future[None] | None = None

    def add(self, batch: Detections, device: str) -> None:
        """Boxes are matched on the device that found the latest of them."""
        if self._rows >= accumulator.ROWS_AT_ONCE:
            self._submit(True)
        self._batches.append(batch)
        self._rows, self._device = self._rows + len(batch), device

    def close(self) -> None:
        """Hands over the last batches. The accumulators have them all after `wait`."""
        if self._batches:
            self._submit(False)

    def wait(self) -> None:
        if self._running is not None:
            self._running.result()

    def _submit(self, more_follow: bool) -> None:
        self.wait()
        self._running = self._pool.submit(self._feed, self._batches, self._device, more_follow)
        self._batches, self._rows = [], 0

    def _feed(self, batches: list[Detections], device: str, more_follow: bool) -> None:
        detections = concatenate(batches)
        batches.clear()
        for receiver, cut in self._receivers:
            receiver.device = device
            receiver.update(cut(detections) if cut else detections)
            if more_follow:
                receiver.condense()
