"""Which device each thread uses. `auto` begins on the CPU, and moves on if the GPU would be sooner.

Both devices give the same bytes, so the choice may follow the clock. The driver is not loaded
until the estimate favours the GPU.
"""

import itertools
import threading
from typing import NamedTuple

from detpost.backend.devices import gpu_status, listed_devices, start_gpu


class Crossover(NamedTuple):
    """From whole commands on an H100; `python -m benchmarks commands` checks them."""

    startup_s: float = 0.45
    """Loading the driver and the kernels, and closing them at exit."""
    hidden_s: float = 0.2
    """The part of that which a few threads make up for, by going on meanwhile."""
    call_s: float = 30e-6
    """What an input costs a thread that waits for the GPU."""
    bytes_per_s: float = 50e9
    """Copying to the GPU, from pinned memory."""
    feeding_threads: int = 8
    """These fill a GPU's link with stored files. More would only queue, so they stand idle."""
    speedup: float = 30.0
    """Of a kernel on the GPU over one CPU thread."""
    trust_s: float = 0.01
    """CPU time to be seen before it is extrapolated: the first calls also load code."""
    probe_bytes: int = 32 << 20
    """From this size, a few of an input's images are timed before the rest is placed."""
    whole_bytes: int = 40 << 20
    """From this size, an input that cannot be split goes to the GPU untimed."""
    bytes_per_gpu: int = 8 << 30
    """A further GPU is worth starting for each so much input."""


CROSSOVER = Crossover()

_thread_numbers, _thread = itertools.count(), threading.local()


class DeviceChoice:
    """For a job of `inputs` inputs and `size` bytes, which `workers` threads share."""

    def __init__(self, request: str, inputs: int = 1, workers: int = 1, size: int = 0) -> None:
        self.automatic = self.undecided = request == "auto"
        self.inputs, self.workers, self._size = inputs, workers, size
        self.devices = ["cpu"] if self.automatic else listed_devices(request)
        self._done = self._seconds = self._bytes = 0.0
        self._heads = 1
        if request == "cuda" and size >= 2 * CROSSOVER.bytes_per_gpu:
            self.devices = self._gpus()

    @property
    def device(self) -> str:
        """For the calling thread."""
        devices = self.devices
        if len(devices) > 1 and not hasattr(_thread, "number"):
            _thread.number = next(_thread_numbers)
        return devices[_thread.number % len(devices) if len(devices) > 1 else 0]

    @property
    def informed(self) -> bool:
        return self._seconds >= CROSSOVER.trust_s

    def share_inputs(self, heads: int) -> None:
        """Each input is copied once, and goes through this many heads."""
        self._heads = heads

    def observe(self, seconds: float, size: int, inputs: float = 1.0) -> None:
        """A head took `seconds` of one thread for `size` bytes, which are so many inputs."""
        self._done += inputs / self._heads
        self._seconds += seconds
        self._bytes += size / self._heads
        if self.undecided and self.informed:
            ahead = (self.inputs - self._done) / self._done
            waiting = self._seconds / CROSSOVER.speedup + self._done * CROSSOVER.call_s
            waiting += self._bytes / CROSSOVER.bytes_per_s
            hidden = 1 < self.workers <= CROSSOVER.feeding_threads
            startup = CROSSOVER.startup_s - CROSSOVER.hidden_s * hidden
            if ahead * (self._seconds - waiting) / self.workers > startup:
                self.prefer_gpu()

    def prefer_gpu(self) -> None:
        """Other threads go on with the CPU while this one starts it. It may turn out unusable."""
        if self.undecided:
            self.undecided = False
            self.devices = [*filter(start_gpu, self._gpus())] or ["cpu"]

    def _gpus(self) -> list[str]:
        count = min(gpu_status()[0], self.workers, max(1, self._size // CROSSOVER.bytes_per_gpu))
        return ["cuda"] if count < 2 else [f"cuda:{number}" for number in range(count)]
