"""What this machine offers: SIMD levels, CPU threads and GPUs."""

import math
import os
import re
from contextlib import suppress
from functools import cache

from detpost.backend.extension import native
from detpost.base.errors import ConfigError, DeviceError

CPU = -1
"""The device number of the CPU. GPUs count from 0."""

_threads: int | None = None


def simd_levels() -> list[str]:
    """The instruction sets that this CPU runs, narrowest first."""
    return native.simd_levels()


def simd_level() -> str:
    return simd_levels()[native.simd_level()]


def set_simd_level(level: str) -> None:
    levels = simd_levels()
    if level not in levels:
        raise ConfigError(f"DETPOST_SIMD is '{level}', but this CPU runs {', '.join(levels)}.")
    native.set_simd_level(levels.index(level))


def cpu_quota(cgroup: str = "/sys/fs/cgroup") -> int | None:
    """The cores' worth of time that a container grants, rounded up. None if it sets no limit.

    The standard library does not know it, and joblib, which does, is slow to import.
    """
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # v2, v1
        with suppress(OSError, ValueError):  # No limit is "max" in v2, and -1 in v1.
            words = []
            for name in names:
                with open(f"{cgroup}/{name}") as file:  # noqa: PTH123 (pathlib is slow to import)
                    words += file.read().split()
            quota, period = map(int, words)
            return math.ceil(quota / period) if quota > 0 else None
    return None


@cache
def _cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, cpu_quota() or cores or 1)


def get_threads() -> int:
    return _threads or _cores()


def set_threads(count: int | None) -> None:
    """Bound the CPU threads of each call. None, the default, allows one for each usable core."""
    global _threads
    if count is not None and (not isinstance(count, int) or not 1 <= count < 2**31):
        raise ConfigError(f"threads must be a whole number of at least 1, or None; got {count!r}.")
    _threads = count


@cache
def gpu_status() -> tuple[int, str]:
    """The number of usable GPUs, and their names or else why there is none. Loads the driver."""
    if not native.WITH_CUDA:
        return 0, "this build has no CUDA code; reinstall with nvcc, or with DETPOST_CUDA=pypi"
    try:
        names = native.gpu_names()
    except DeviceError as error:
        return 0, str(error)
    return len(names), ", ".join(names)


@cache
def device_number(device: str) -> int:
    """CPU for "cpu", or the number of the GPU that "cuda" or "cuda:N" names, if it is there."""
    if device == "cpu":
        return CPU
    match = re.fullmatch(r"cuda(?::(\d+))?", device)
    if match is None:
        raise ConfigError(f"device must be auto, cpu, cuda or cuda:N; got '{device}'.")
    count, description = gpu_status()
    number = int(match[1] or 0)
    if number >= count:
        reason = f"the last GPU is cuda:{count - 1}" if count else description
        raise DeviceError(f"cannot run on {device}: {reason}.")
    return number


def listed_devices(devices: str) -> list[str]:
    """cuda:0,1 is two devices."""
    kind, _, numbers = devices.partition(":")
    return [f"{kind}:{number}" for number in numbers.split(",")] if numbers else [devices]


def start_gpu(device: str) -> bool:
    """Takes the time that the first call would. False if the GPU cannot run this build."""
    try:
        number = device_number(device)
        native.start_gpu(number)
    except (ConfigError, DeviceError):
        return False
    return True


def check_devices(devices: str) -> None:
    for device in listed_devices(devices):
        device_number(device)


if forced := os.environ.get("DETPOST_SIMD"):
    set_simd_level(forced)
