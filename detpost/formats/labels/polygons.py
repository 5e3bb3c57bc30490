"""Masks as single polygons, for the formats that have no run lengths."""

import json

import numpy as np

from detpost.base import limits
from detpost.base.arrays import Array
from detpost.detections import Detections
from detpost.formats.text.shapes import mask_texts


def outline(bitmap: Array) -> Array:
    """(N, 2) x and y of a polygon that holds the centres of just the pixels that are set.

    Holes and further parts hang on it by lines without width. An empty bitmap has no corners.
    """
    from contourpy import contour_generator

    rings = contour_generator(z=np.pad(bitmap, 1).astype(float), line_type="Separate").lines(0.5)
    corners = [_corners(np.asarray(ring)[:-1] - 0.5) for ring in rings]
    if not corners:
        return np.empty((0, 2))
    main = corners.pop(int(np.argmax(list(map(len, corners)))))
    step = len(main) // 256 + 1
    places = np.array(
        [step * np.abs(main[::step] - c[0]).sum(axis=1).argmin() for c in corners], int
    )
    detours = [np.vstack([main[at], c, c[0]]) for at, c in zip(places, corners, strict=True)]
    before = places.repeat(list(map(len, detours)))
    return np.insert(main, before, np.vstack([main[:0], *detours]), axis=0)


def _corners(ring: Array) -> Array:
    steps = np.roll(ring, -1, axis=0) - ring
    return ring[(steps != np.roll(steps, 1, axis=0)).any(axis=1)]


def polygons_of(detections: Detections) -> list[Array]:
    """(N, 2) pixels for each mask. One that was read as a polygon keeps its corners."""
    assert detections.masks is not None
    heights = detections.image_shape[detections.image_index, 0].astype(np.int64).tolist()
    polygons = []
    for text, runs, height in zip(mask_texts(detections), detections.masks, heights, strict=True):
        parts = json.loads(text) if text.startswith("[[") else ()
        polygons.append(np.reshape(parts, (-1, 2)) if len(parts) == 1 else _traced(runs, height))
    return polygons


def _traced(runs: Array, height: int) -> Array:
    """Only the columns that the mask touches become a bitmap."""
    edges = np.cumsum(runs[: len(runs) // 2 * 2], dtype=np.int64)
    if not runs[1::2].any():
        return np.empty((0, 2))
    left, right = edges[0] // height, -(-edges[-1] // height)
    limits.ARRAY_BYTES.check(int(32 * (right - left) * height), "tracing a mask takes {} bytes")
    lengths = np.diff(edges, prepend=left * height, append=right * height)
    columns = (np.arange(len(lengths)) % 2 == 1).repeat(lengths).reshape(-1, height)
    rows = np.flatnonzero(columns.any(axis=0))
    return outline(columns[:, rows[0] : rows[-1] + 1].T) + np.array([left, rows[0]])
