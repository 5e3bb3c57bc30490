"""Which boxes of two sets overlap, and which of them take each other."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.evaluate.geometry import enclosing, overlaps

_PAIRS_AT_ONCE = 1 << 20


class Pairs(NamedTuple):
    """Rows of a first and a second set of boxes, with the IoU of each pair."""

    first: Array
    second: Array
    iou: Array

    def take(self, rows: Array) -> "Pairs":
        return Pairs(self.first[rows], self.second[rows], self.iou[rows])


def run_starts(values: Array) -> Array:
    """A mask of the elements that differ from the one before."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def place_in_group(groups: Array) -> Array:
    """For each element, the number of earlier ones of its group."""
    order = np.argsort(groups, kind="stable")
    rows = np.arange(len(groups))
    places = np.empty_like(rows)
    places[order] = rows - np.maximum.accumulate(rows * run_starts(groups[order]))
    return places


def overlapping_pairs(
    first: tuple[Array, Array], second: tuple[Array, Array], least: float, crowd: Array = None
) -> Pairs:
    """The pairs of one group with an IoU of at least `least`, which is above 0.

    Each set is (boxes, groups), with boxes of one format. Where the mask `crowd` marks a box of
    the second set, the overlap is the share of the first box that lies inside it.
    """
    parts = [Pairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for a, b in _neighbours(enclosing(first[0]), first[1], enclosing(second[0]), second[1]):
        iou = overlaps(first[0][a], second[0][b], None if crowd is None else crowd[b])
        parts.append(Pairs(a, b, iou).take(iou >= least))
    return Pairs(*map(np.concatenate, zip(*parts, strict=True)))


def _neighbours(
    a: Array, a_groups: Array, b: Array, b_groups: Array
) -> Iterator[tuple[Array, Array]]:
    """Rows of upright boxes that share a group and may intersect, in chunks of bounded size."""
    rows = np.flatnonzero(np.isfinite(b).all(axis=1))
    if not len(a) or not len(rows):
        return
    low, high = b[rows, 0].min(), b[rows, 2].max()

    def key(groups: Array, x: Array) -> Array:
        # One axis for all groups: x fills the half unit after its group's number. Rounding keeps
        # the order, so it can only add neighbours.
        return groups + (np.clip(x, low, high) - low) / (2 * max(high - low, 1))

    rows = rows[np.argsort(key(b_groups[rows], b[rows, 0]), kind="stable")]
    reach = np.maximum.accumulate(key(b_groups[rows], b[rows, 2]))
    starts: Array = np.searchsorted(reach, key(a_groups, a[:, 0]))
    stops = np.searchsorted(key(b_groups[rows], b[rows, 0]), key(a_groups, a[:, 2]), "right")
    counts = np.maximum(stops - starts, 0) * np.isfinite(a[:, 0] + a[:, 2])
    ends = np.cumsum(counts)
    cuts = np.searchsorted(ends, np.arange(_PAIRS_AT_ONCE, ends[-1], _PAIRS_AT_ONCE))
    for chunk in np.split(np.arange(len(a)), cuts):
        sizes = counts[chunk]
        i = np.repeat(chunk, sizes)
        j = rows[np.arange(len(i)) + np.repeat(starts[chunk] + sizes - np.cumsum(sizes), sizes)]
        near = (a[i, 1] <= b[j, 3]) & (b[j, 1] <= a[i, 3])
        yield i[near], j[near]


def assign(takers: Array, wanted: Array, shared: Array = None) -> Array:
    """Greedy matching: in ascending order, each taker gets the first thing it wants that is free.

    The two arrays list wishes, sorted by taker and then by preference. A wish marked in `shared`
    is for something that is never used up. Returns the positions of the granted wishes.

    All takers ask at once, and a thing turns away everyone after the earliest who has asked for
    it. That is deferred acceptance, which ends in the greedy matching, usually within 5 rounds.
    """
    wishes = np.arange(len(takers))
    holder = np.full(wanted.max(initial=0) + 1, takers.max(initial=0))
    while True:
        asked = wishes[run_starts(takers[wishes])]
        claims = asked if shared is None else asked[~shared[asked]]
        np.minimum.at(holder, wanted[claims], takers[claims])
        if (holder[wanted[claims]] == takers[claims]).all():
            return asked
        wishes = wishes[takers[wishes] <= holder[wanted[wishes]]]
