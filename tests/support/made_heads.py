"""Seeded raw outputs of detector heads."""

import numpy as np

F = np.float32
RATIOS = (0.5, 1.0, 2.0)


def anchor_grid(height, width, stride, size):
    """(H, W, 3, 4), as torchvision lays them out."""
    halves = np.array([[size / r**0.5, size * r**0.5] for r in RATIOS]) / 2
    y, x = np.mgrid[:height, :width] * stride
    return F(np.stack([x, y, x, y], -1)[:, :, None] + np.hstack([-halves, halves]).round())


def pyramid(grids, images=2, classes=1, seed=0):
    """Lists of scores, deltas and anchors, and image_shape. Strides are 8, 16 and so on."""
    rng = np.random.default_rng(seed)
    scores = [rng.normal(-2, 2, (images, 3 * classes, *g)).astype(F).round(1) for g in grids]
    deltas = [rng.normal(0, 0.3, (images, 12, *g)).astype(F) for g in grids]
    anchors = [anchor_grid(*g, 8 << level, 32 << level) for level, g in enumerate(grids)]
    shape = F(grids[0]) * 8 - rng.integers(0, 7, (images, 2))
    return scores, deltas, anchors, F(shape)


def ssd(rows, classes, images=2, seed=0):
    rng = np.random.default_rng(seed)
    centres, sizes = rng.random((rows, 2)), rng.uniform(0.1, 0.5, (rows, 2))
    scores = (rng.random((images, classes, rows)) ** 8 * 256).round() / 256  # as if 8-bit
    deltas = rng.normal(0, 1, (images, 4 * rows))
    return F(scores), F(deltas), F(np.hstack([centres - sizes / 2, centres + sizes / 2]))
