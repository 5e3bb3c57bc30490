"""Masks as run lengths: to and from bitmaps, and moved or united without ever being one.

Runs go down each column in turn and begin with background, as COCO's do. A row without runs has
no mask. `sizes` is (M, 2), the height and width of each mask's frame.
"""

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array, real_numpy
from detpost.base.errors import InputError
from detpost.detections.ragged import Ragged

_MOST_PIXELS = 2**32 - 1  # Of a frame, since one run may cover it.
_LONGEST_SIDE = 2**22  # float32 tells its pixels apart.
_PIXELS_AT_ONCE = 2**24
_BYTES_OF_A_SPAN = 128


def from_bitmaps(bitmaps: Array, name: str = "masks") -> Ragged:
    """The run lengths of (M, H, W) or (M, 1, H, W), in which what is not 0 is set."""
    if len(bitmaps.shape) < 3 or tuple(bitmaps.shape[1:-2]) not in ((), (1,)):
        raise InputError(f"'{name}' must have shape (N, H, W), got {tuple(bitmaps.shape)}.")
    count, (height, width) = len(bitmaps), bitmaps.shape[-2:]
    origins = _origins(np.tile([height, width], (count, 1)))
    step = max(1, _PIXELS_AT_ONCE // (height * width or 1))
    edges = [np.empty(0, np.int64)]
    for first in range(0, count, step):
        values = real_numpy(bitmaps[first : first + step])
        pixels = values.astype(bool, copy=False)
        if values.dtype.kind == "f" and (pixels != values).any():
            raise InputError(f"'{name}' holds probabilities or logits. Threshold them first.")
        pixels = pixels.swapaxes(-1, -2).reshape(len(pixels), -1)
        rows, places = np.nonzero(np.diff(pixels, prepend=False, append=False))
        edges.append(origins[first + rows] + places)
    starts, stops = np.concatenate(edges).reshape(-1, 2).T
    return _run_lengths(starts, stops, origins, np.ones(count, bool))


def to_bitmaps(masks: Ragged, height: int, width: int) -> Array:
    """(M, H, W) bool, for masks on frames of one size. A row without a mask is all false."""
    limits.ARRAY_BYTES.check(len(masks) * height * width, "the masks take {} bytes as bitmaps")
    bitmaps = np.zeros((len(masks), height, width), bool)
    for bitmap, runs in zip(bitmaps, masks.tolist(), strict=True):
        if len(runs):
            bitmap.T[:] = (np.arange(len(runs)) % 2 == 1).repeat(runs).reshape(width, height)
    return bitmaps


def areas(masks: Ragged) -> Array:
    """(M,) int64 pixels of each mask."""
    rows, starts, stops = _foreground(masks)
    return np.bincount(rows, stops - starts, len(masks)).astype(np.int64)


def moved(masks: Ragged, sizes: Array, scale: Array, shift: Array, new_sizes: Array) -> Ragged:
    """The masks on new frames, to which a point goes as point × scale + shift.

    `scale` and `shift` are (M, 2), as x and y. A new pixel is set if its centre lies in an old one
    that is set.
    """
    origins, (heights, widths) = _origins(new_sizes), new_sizes.astype(np.int64).T
    rows, columns, tops, bottoms = _column_spans(masks, sizes[:, 0].astype(np.int64))

    def first_pixel(edges: Array, axis: int, lengths: Array) -> Array:
        place = edges * scale[rows, axis] + shift[rows, axis]
        return np.ceil(place - 0.5).clip(0, lengths[rows]).astype(np.int64)

    lefts, rights = first_pixel(columns, 0, widths), first_pixel(columns + 1, 0, widths)
    tops, bottoms = first_pixel(tops, 1, heights), first_pixel(bottoms, 1, heights)
    spans, columns = _ranges(lefts, np.where(tops < bottoms, rights - lefts, 0))
    bases = origins[rows[spans]] + columns * heights[rows[spans]]
    return _run_lengths(bases + tops[spans], bases + bottoms[spans], origins, masks.lengths > 0)


def united(masks: Ragged, groups: Array, sizes: Array) -> Ragged:
    """For each group, the union of its masks. `groups` is (M,), and picks rows of `sizes`."""
    origins, (rows, starts, stops) = _origins(sizes), _foreground(masks)
    bases = origins[groups[rows]]
    present = np.bincount(groups[masks.lengths > 0], minlength=len(sizes)) > 0
    return _run_lengths(bases + starts, bases + stops, origins, present)


def _origins(sizes: Array) -> Array:
    """(M + 1,) where each frame begins if all are laid end to end, one pixel apart."""
    pixels = sizes.astype(np.float64).prod(axis=1)
    odd_sides = (sizes % 1 != 0) | (sizes > _LONGEST_SIDE)
    if (wrong := ~(pixels <= _MOST_PIXELS) | odd_sides.any(axis=1)).any():
        height, width = sizes[wrong][0].tolist()
        raise InputError(
            f"masks need a frame of whole pixels, {_MOST_PIXELS:,} at most and "
            f"{_LONGEST_SIDE:,} on a side; got {height:g} by {width:g}."
        )
    return np.append(0, np.cumsum(pixels.astype(np.int64) + 1))


def _foreground(masks: Ragged) -> tuple[Array, Array, Array]:
    """The row, first pixel and end of each run that is set."""
    rows, places = _ranges(np.zeros(len(masks), np.int64), masks.lengths // 2)
    runs = masks.offsets[rows] + 2 * places + 1
    ends = np.append(0, np.cumsum(masks.data, dtype=np.int64))
    before, filled = ends[masks.offsets[rows]], masks.data[runs] > 0
    return rows[filled], (ends[runs] - before)[filled], (ends[runs + 1] - before)[filled]


def _column_spans(masks: Ragged, heights: Array) -> tuple[Array, Array, Array, Array]:
    """The row, column, top and bottom of each run that is set, cut where it changes column."""
    rows, starts, stops = _foreground(masks)
    heights = heights[rows]
    runs, columns = _ranges(starts // heights, (stops - 1) // heights - starts // heights + 1)
    bases = columns * heights[runs]
    tops, bottoms = (starts[runs] - bases).clip(0), (stops[runs] - bases).clip(0, heights[runs])
    return rows[runs], columns, tops, bottoms


def _ranges(firsts: Array, counts: Array) -> tuple[Array, Array]:
    """The ranges from each of `firsts`, joined: which range each value is of, and the values."""
    limits.ARRAY_BYTES.check(_BYTES_OF_A_SPAN * int(counts.sum()), "the masks would take {} bytes")
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) + (firsts - (np.cumsum(counts) - counts))[owners]


def _run_lengths(starts: Array, stops: Array, origins: Array, present: Array) -> Ragged:
    """From spans of pixels on the frames at `origins`, which may touch or overlap."""
    starts, stops = np.sort(starts), np.sort(stops)
    apart = np.flatnonzero(starts[1:] > stops[:-1])
    starts, stops = np.append(starts[:1], starts[apart + 1]), np.append(stops[apart], stops[-1:])
    frame_ends = origins[1:] - 1
    ends_unset = present & ~np.isin(frame_ends, stops)
    edges = np.sort(np.concatenate([starts, stops, frame_ends[ends_unset]]), kind="stable")
    offsets: Array = np.searchsorted(edges, origins)
    runs = np.diff(edges, prepend=0)
    runs[offsets[:-1][present]] = edges[offsets[:-1][present]] - origins[:-1][present]
    return Ragged(runs.astype(np.uint32), offsets)
