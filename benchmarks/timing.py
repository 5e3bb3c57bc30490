"""How every benchmark takes a time."""

import time
from statistics import median


def milliseconds(call, device="cpu", seconds=0.5):
    """The median time from call to finished result, after warm-up.

    At least three calls are timed, unless one alone takes seconds.
    """
    finish = synchronise(device)

    def once():
        start = time.perf_counter()
        call()
        finish()
        return time.perf_counter() - start

    if (first := once()) > 5:
        return first * 1000
    once()  # the second call gets its workspace in one piece
    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        times.append(once())
    return median(times) * 1000


def synchronise(device):
    if device == "cpu":
        return lambda: None
    import torch

    return torch.cuda.synchronize


def placed(arrays, device):
    """NumPy arrays for the CPU, torch tensors for the GPU."""
    if device == "cpu":
        return arrays
    import torch

    return {name: torch.as_tensor(array, device=device) for name, array in arrays.items()}
