"""How every benchmark takes a time, and prints it."""

import time
from statistics import median


def side_by_side(calls, device="cpu", seconds=0.5):
    """For each named call, the median milliseconds from call to finished result, after warm-up.

    The calls take turns, so that a machine's changing speed meets them all alike. One that takes
    over five seconds is timed once.
    """
    finish, turns = synchronise(device), 5

    def once(call):
        start = time.perf_counter()
        call()
        finish()
        return time.perf_counter() - start

    first = {name: once(call) for name, call in calls.items()}
    times = {name: [] for name in calls if first[name] <= 5}
    for _ in range(turns):
        for name, taken in times.items():
            if first[name] < 0.5:
                once(calls[name])  # back into the caches
            end = time.perf_counter() + seconds / turns
            taken.append(once(calls[name]))
            while time.perf_counter() < end:
                taken.append(once(calls[name]))
    return {name: 1000 * median(times.get(name, [first[name]])) for name in calls}


def milliseconds(call, device="cpu", seconds=0.5):
    return side_by_side({"": call}, device, seconds)[""]


def print_head(*titles):
    print(flush=True)
    print_row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def print_row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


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
