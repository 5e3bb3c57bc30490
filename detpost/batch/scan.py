"""Counting the NaN and infinite values that the stages would pass over in silence."""

import math

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.ops.stage import Arrays, Head

LEFT_OUT = "Such scores and boxes are left out"
_SCORE_NAMES = ("scores", "logits", "centerness")  # Infinite scores sort normally.
_RESULT_ARRAYS = ("boxes", "scores", "poses")
_BLOCK = 1 << 18


def unusable_values(arrays: Arrays, head: Head | None, strict: bool) -> dict[str, int]:
    """For each array that has any: how many NaN scores, or NaN and infinite coordinates.

    Without a head, the arrays are a result's. With `strict`, any such value is an InputError.
    """
    counts = {}
    with np.errstate(all="ignore"):
        for name, array in arrays.items():
            read = name in _RESULT_ARRAYS if head is None else head.reads(name)
            if read and array.dtype.kind == "f" and (count := _count(name, array)):
                counts[name] = count
    if counts and strict:
        raise InputError(f"{_report(counts)}, and --strict allows none.")
    return counts


@np.errstate(all="ignore")
def is_finite(array: Array) -> bool:
    return array.dtype.kind != "f" or not _count("", array)


def warn_of(counts: dict[str, int], source: str, fate: str = LEFT_OUT) -> None:
    if counts:
        warn(f"{_report(counts)}. {fate}; --strict makes this an error.", source)


def _report(counts: dict[str, int]) -> str:
    parts = [
        f"{name} has {count:,} NaN{'' if name.startswith(_SCORE_NAMES) else ' or infinite'} "
        f"value{'s' * (count != 1)}"
        for name, count in counts.items()
    ]
    return " and ".join(parts)


def _count(name: str, array: Array) -> int:
    flat, count = array.ravel(order="K"), 0
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        if not _surely_finite(block):
            bad = np.isnan(block) if name.startswith(_SCORE_NAMES) else ~np.isfinite(block)
            count += int(np.count_nonzero(bad))
    return count


def _surely_finite(block: Array) -> bool:
    if block.dtype == np.float16:  # NumPy tests these one by one, but integers as vectors.
        return bool((block.view(np.uint16) & 0x7FFF).max() < 0x7C00)
    # One pass with no temporary. A sum that merely overflows costs only the exact count.
    return math.isfinite(block.dot(block))
