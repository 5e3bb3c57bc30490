"""Counting the NaN and infinite values that the stages would pass over in silence."""

import math

import numpy as np

from detpost.backend.arrays import Array
from detpost.pipeline.pipeline import Bound

_SCORE_NAMES = ("scores", "logits", "centerness")  # Infinite scores sort normally.
_RESULT_ARRAYS = ("boxes", "scores", "poses")
_BLOCK = 1 << 18


def unusable_values(bound: Bound) -> dict[str, int]:
    """For each array that has any: how many NaN scores, or NaN and infinite coordinates."""
    counts = {}
    for name, array in bound.arrays.items():
        if array.dtype.kind != "f":
            continue
        if name in _RESULT_ARRAYS if bound.head is None else bound.head.reads(name):
            count = _count(array, infinite=not name.startswith(_SCORE_NAMES))
            if count:
                counts[name] = count
    return counts


def report(counts: dict[str, int]) -> str:
    parts = [
        f"{name} has {count:,} NaN{'' if name.startswith(_SCORE_NAMES) else ' or infinite'} "
        f"value{'s' * (count != 1)}"
        for name, count in counts.items()
    ]
    return " and ".join(parts)


def _count(array: Array, infinite: bool) -> int:
    flat, count = array.ravel(order="K"), 0
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        if not _surely_finite(block):
            count += int(np.count_nonzero(~np.isfinite(block) if infinite else np.isnan(block)))
    return count


def _surely_finite(block: Array) -> bool:
    if block.dtype == np.float16:  # NumPy tests these one by one, but integers as vectors.
        return bool((block.view(np.uint16) & 0x7FFF).max() < 0x7C00)
    # One pass with no temporary. A sum that merely overflows costs only the exact count.
    with np.errstate(all="ignore"):
        return math.isfinite(block.dot(block))
