"""Paired bootstrap intervals: how much of a difference is only the luck of the images."""

import numpy as np

from detpost.backend.arrays import Array
from detpost.evaluate.scoring import mean_of_defined


def draw_weights(image_count: int, resamples: int, seed: int) -> Array:
    """(B, R) how often each image occurs in each of R data sets drawn with replacement."""
    generator = np.random.default_rng(seed)
    weights = np.empty((image_count, resamples), np.float32)
    for column in weights.T:
        drawn = generator.integers(image_count, size=image_count)
        column[:] = np.bincount(drawn, minlength=image_count)
    return weights


def margins(resampled: Array, reference: int, image_count: int, confidence: float) -> Array:
    """(K,) the half width of the interval of each setting's difference from the reference.

    `resampled` is (K, R): every setting's figure on the same R data sets. The intervals hold all
    at once. With 95% for each alone, a grid of 50 equal settings would usually show a winner.
    NaN for a setting whose figure is never defined.
    """
    if image_count < 2:  # Every resample of one image is that image.
        return np.full(len(resampled), np.nan)
    differences = (resampled - resampled[reference]).T
    deviations = np.abs(differences - mean_of_defined(differences))
    spread = np.sqrt(mean_of_defined(deviations**2))
    worst = np.nan_to_num(deviations / np.maximum(spread, 1e-12)).max(axis=1)
    factor, freedom = np.quantile(worst, confidence), image_count - 1
    # Few images understate their own spread: Bessel's correction, and Student's to first order.
    return spread * factor * np.sqrt(image_count / freedom) * (1 + (factor**2 + 1) / (4 * freedom))
