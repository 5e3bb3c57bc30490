"""Average precision on resampled data sets. CPU only."""

import numpy as np

from detpost.backend.devices import get_threads
from detpost.backend.extension import native
from detpost.base.arrays import Array

_WIDEST_VECTOR = 16


def resampled_precision(
    outcomes: Array, images: Array, offsets: Array, weights: Array, positives: Array, steps: int
) -> Array:
    """(C, R) AP, as the mean over the thresholds. See csrc/cpu/match/resample.h."""
    resamples = weights.shape[1]
    weights, positives = _whole_vectors(weights, "int32"), _whole_vectors(positives, "float32")
    sums = np.zeros_like(positives)
    arrays = (
        np.ascontiguousarray(outcomes, np.int8),
        np.ascontiguousarray(images, np.int64),
        np.ascontiguousarray(offsets, np.int64),
        weights,
        positives,
        sums,
    )
    sizes = (len(outcomes), *sums.shape)
    arguments = [*map(native.address_of, arrays), *sizes, steps, get_threads()]
    native.match.resampled_precision(*arguments)
    return sums[:, :resamples].astype(np.float64) / len(outcomes)


def _whole_vectors(array: Array, dtype: str) -> Array:
    spare = -array.shape[1] % _WIDEST_VECTOR
    return np.ascontiguousarray(np.pad(array, ((0, 0), (0, spare))) if spare else array, dtype)
