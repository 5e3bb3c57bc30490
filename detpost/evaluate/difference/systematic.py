"""Naming the one mistake that explains most differences between two results."""

from collections.abc import Iterator

import numpy as np

from detpost.base.arrays import Array

_MOST = 0.8
"""The share of the pairs that a cause must explain."""


def label_cause(a: Array, b: Array) -> str | None:
    """`a` and `b` are the labels of corresponding detections."""
    if not len(a) or (a == b).mean() >= _MOST:
        return None
    shifts, counts = np.unique(b - a, return_counts=True)
    if counts.max() >= _MOST * len(a):
        return f"label shift: B's labels are A's {shifts[counts.argmax()]:+d}."
    pairs, counts = np.unique(np.stack([a, b], axis=1), axis=0, return_counts=True)
    usual: dict[int, tuple[int, int]] = {}
    for row in np.argsort(-counts, kind="stable"):
        usual.setdefault(int(pairs[row, 0]), (int(pairs[row, 1]), counts[row]))
    explained = sum(count for _, count in usual.values())
    # Any labels that each occur once "map" to each other, so only repeats are evidence.
    if explained - len(usual) < max(_MOST * (len(a) - len(usual)), 1):
        return None
    moved = [f"{old} is {new}" for old, (new, _) in usual.items() if old != new]
    return (
        f"label mapping: B numbers the classes differently ({', '.join(moved[:4])}"
        f"{', ...' if len(moved) > 4 else ''}). The relabel stage maps them."
    )


def box_cause(a: Array, b: Array, images: Array, tolerance: float) -> str | None:
    """`a` and `b` are corresponding boxes of one format, and `images` ascends."""
    finite = np.isfinite(a).all(axis=1) & np.isfinite(b).all(axis=1)
    a, b, images = a[finite], b[finite], images[finite]
    before = np.abs(a - b).max(axis=1, initial=0)
    if not len(a) or np.median(before) <= tolerance:
        return None
    theories = _angle_theories(a, b) if a.shape[1] == 5 else iter(())
    # A cause must leave little of the difference; with the best fit first among equals, the
    # simplest theory that is about as good as any is the one named.
    fits = [
        (float(np.quantile(np.abs(guess - b).max(axis=1), _MOST)), cause)
        for guess, cause in (*theories, *_theories(a, b, images))
    ]
    least = min(residual for residual, _ in fits)
    if least > max(tolerance, 0.25 * np.median(before)):
        return None
    return next(cause for residual, cause in fits if residual <= max(tolerance, 1.5 * least))


def _angle_theories(a: Array, b: Array) -> Iterator[tuple[Array, str]]:
    for factor, cause in (
        (-1, "turn the other way"),
        (np.pi / 180, "are A's in radians"),
        (180 / np.pi, "are in degrees and A's in radians"),
    ):
        yield a * [1, 1, 1, 1, factor], f"angle: B's angles {cause}. Set the option angle."


def _theories(a: Array, b: Array, images: Array) -> Iterator[tuple[Array, str]]:
    """What B would be under each cause, the simplest first."""
    if a.shape[1] == 4:
        yield a[:, [1, 0, 3, 2]], "axes: x and y are swapped."
        for sign, side in ((1, "B"), (-1, "A")):
            sizes = a - sign * np.pad(a[:, :2], ((0, 0), (2, 0)))
            yield sizes, f"format: {side} holds xywh boxes read as xyxy. Set box_format."
    scale, offset = _fit(a, b)
    shift = _offset(a, b, np.ones(2))
    yield _moved(a, np.ones(2), shift), f"offset: B's boxes are A's moved by {_xy(shift, '+')}."
    if a.shape[1] == 4:
        growth = np.median((b - a)[:, 2:])
        cause = f"offset: B's x2 and y2 are A's {growth:+.4g}. See the option pixel_offset."
        yield a + np.array([0, 0, growth, growth]), cause
    scaled = f"scale: B's boxes are A's times {_xy(scale)}"
    yield _moved(a, scale, np.zeros(2)), f"{scaled}."
    yield _moved(a, scale, offset), f"{scaled}, then an offset of {_xy(offset, '+')}."

    # One pair always fits a scale and an offset of its own, so lone pairs are no evidence.
    parts = np.split(np.arange(len(a)), np.flatnonzero(np.diff(images)) + 1)
    if len(parts) > 1 and len(a) >= 2 * len(parts):
        fits = [_fit(a[rows], b[rows]) for rows in parts]
        guess = [_moved(a[rows], *fit) for rows, fit in zip(parts, fits, strict=True)]
        scales, offsets = np.array(fits).transpose(1, 0, 2)
        cause = (
            f"scale and offset, different for each image: B's boxes are A's times "
            f"{scales.min():.4g} to {scales.max():.4g}, moved by up to "
            f"{np.abs(offsets).max():.1f}. Check the rescale stage and its mode."
        )
        yield np.concatenate(guess), cause


def _points(boxes: Array) -> Array:
    """(N, P, 2) the points that a scale and an offset both act on."""
    return boxes[:, None, :2] if boxes.shape[1] == 5 else boxes.reshape(len(boxes), -1, 2)


def _offset(a: Array, b: Array, scale: Array) -> Array:
    return np.median(_points(b) - scale * _points(a), axis=(0, 1))


def _fit(a: Array, b: Array) -> tuple[Array, Array]:
    """The (x, y) scale and offset that take most of `a` to `b`, by medians."""
    old, new = (x[:, 2:4] if x.shape[1] == 5 else np.ptp(_points(x), axis=1) for x in (a, b))
    sized = (old > 0).all(axis=1)
    scale = np.median(new[sized] / old[sized], axis=0) if sized.any() else np.ones(2)
    return scale, _offset(a, b, scale)


def _moved(boxes: Array, scale: Array, offset: Array) -> Array:
    points = (_points(boxes) * scale + offset).reshape(len(boxes), -1)
    if boxes.shape[1] == 5:
        return np.concatenate([points, boxes[:, 2:4] * scale, boxes[:, 4:]], axis=1)
    return points


def _xy(values: Array, sign: str = "") -> str:
    if sign:
        values = np.round(values, 3) + 0.0
    x, y = (format(value, f"{sign}.4g") for value in values)
    return f"{x} in x and y" if x == y else f"{x} in x and {y} in y"
