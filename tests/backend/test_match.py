"""The compiled matcher, against loops over every pair."""

import numpy as np
import pytest
from devices import simd_level

import detpost
from detpost import backend
from detpost.backend.match import (
    CROWD,
    REUSABLE,
    PairingRows,
    Rows,
    Rules,
    Scene,
    box_overlap,
    listed_overlap,
    pair_closest,
    rank_by_class,
)


def scattered(rng, count, spread=50):
    corners = rng.uniform(-spread, spread, (count, 2))
    return np.hstack([corners, corners + rng.uniform(15, 30, (count, 2))])


@pytest.mark.parametrize("level", backend.simd_levels())
@pytest.mark.parametrize("count", [20, 100, 600])
@pytest.mark.parametrize("least", [1e-12, 0.5])
def test_the_search_finds_every_pair(level, count, least):
    rng = np.random.default_rng(count)
    a, b = scattered(rng, count), scattered(rng, count)
    a[0], a[1, 0], b[0], b[1, 2], b[2] = 1e12, np.nan, [-1e9, 0, 1e9, 9], np.inf, [9, 9, 0, 0]
    one, other = (Rows(np.sort(rng.integers(0, 2, count)), rng.integers(0, 3, count)) for _ in "ab")
    with simd_level(level):
        pairs = Scene(one, other, box_overlap(a, b)).pairs(least)
    same = (one.images[:, None] == other.images) & (one.classes[:, None] == other.classes)
    expected = np.argwhere((detpost.iou(a, b) >= least) & same)
    assert sorted(pairs[["detection", "object"]].tolist()) == list(map(tuple, expected))


def test_each_detection_takes_the_best_free_object():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 6, (40, 30)).astype(float)
    rows, objects = np.nonzero(values)
    overlap = listed_overlap(40, rows, objects, values[rows, objects])
    scene = Scene(Rows(*np.zeros((2, 40), int)), Rows(*np.zeros((2, 30), int)), overlap)
    for row, taken in enumerate(scene.match(Rules([2], strict=True)).object):
        assert taken == (values[row].argmax() if values[row].max() > 2 else -1)
        values[:, taken] *= taken < 0


def test_a_pile_of_true_objects_is_limited(monkeypatch):
    def scene(boxes):
        rows = Rows(*np.zeros((2, len(boxes)), int))
        return Scene(rows, rows, box_overlap(boxes, boxes))

    pile, apart = (scattered(np.random.default_rng(0), 1200, spread) for spread in (1, 1000))
    assert scene(pile).match(Rules([0.5])).true_positive.all()
    monkeypatch.setenv("DETPOST_MAX_PAIRS", "1K")
    assert scene(apart).match(Rules([0.5])).true_positive.all()
    for work in (lambda: scene(pile).match(Rules([0.5])), lambda: scene(pile).pairs(0.9)):
        with pytest.raises(detpost.InputError, match=r"in a pile.*1,024 pairs.*DETPOST_MAX_PAIRS"):
            work()


def shaped(boxes, columns, rng):
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]
    turns, ones = rng.integers(0, 3, len(boxes)) / 8, np.ones(len(boxes))
    return {
        4: boxes,
        5: np.c_[centres, sizes, 57 * turns],
        7: np.c_[centres, ones, sizes, ones, turns],
        8: boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]] + np.outer(turns, [8, 0, 0, 0, 0, 8, 0, 0]),
    }[columns]


RULES = [
    Rules(np.linspace(0.5, 0.95, 10), 4, prefers_last=True),
    Rules(np.linspace(0.1, 0.85, 16), 4),
    Rules([0.5], strict=True, best_only=True),
]


@pytest.mark.parametrize("columns", [4, 5, 7, 8])
@pytest.mark.parametrize(
    ("rows", "objects", "images"),
    [(0, 5, 2), (70, 0, 3), (65, 20, 1), (900, 300, 400), (6000, 700, 4), (2100, 300, 1)],
)
def test_every_device_gives_the_records_of_all_pairs(device, columns, rows, objects, images):
    """Whole pixels make equal overlaps. The last scene is too full for the GPU."""
    rng = np.random.default_rng(rows)
    boxes = [shaped(scattered(rng, n, 6).round(), columns, rng) for n in (rows, objects)]
    boxes[0][5::40, 0], boxes[1][3::40, 1] = np.nan, np.inf
    kinds = [0, 0, 0, 2, 5, 12, 15 | REUSABLE, 15 | REUSABLE | CROWD]
    sides = [
        Rows(np.sort(rng.integers(0, images, n)), rng.integers(-1, 4, n), rng.choice(flags, n))
        for n, flags in ((rows, range(16)), (objects, kinds))
    ]
    scene = Scene(*sides, box_overlap(*boxes, pixel_offset=rows % 2))
    pairs = scene.pairs(0.01)
    listed = Scene(*sides, listed_overlap(rows, *(pairs[name] for name in pairs.dtype.names)))
    for rules in RULES:
        matches, expected = scene.match(rules, device), listed.match(rules)
        assert expected.true_positive.any() == (rows * objects > 0)
        for column, other in zip(matches, expected, strict=True):
            np.testing.assert_array_equal(column, other)


@pytest.mark.parametrize("count", [0, 50, 3000])
def test_ranking_is_a_stable_sort(count):
    rng = np.random.default_rng(0)
    special = np.float32([0.0, -0.0, np.inf, -np.inf, *rng.normal(size=count // 3)])
    scores, classes = rng.choice(special, count), rng.integers(-1, 3, count)
    order, offsets = rank_by_class(scores, classes, 4)
    assert order.tolist() == np.lexsort((-scores, classes))[(classes < 0).sum() :].tolist()
    assert np.diff(offsets).tolist() == [(classes == c).sum() for c in range(4)]


@pytest.mark.parametrize("spread", [3, 40])
@pytest.mark.parametrize("posed", [False, True])
def test_the_closest_pairs_are_taken_first(spread, posed):
    rng = np.random.default_rng(spread)
    a, b = (
        PairingRows(
            rng.integers(0, 2, n),
            scattered(rng, n, spread),
            rng.random(n),
            rng.normal(size=(n, 7)) if posed else None,
        )
        for n in (300, 250)
    )

    def gap(one, other):
        return np.abs(one[:, None] - other).max(axis=2)

    distances = gap(a.boxes, b.boxes) + np.abs(a.scores[:, None] - b.scores)
    if posed:
        turn = np.minimum(*(gap(a.poses[:, :4], sign * b.poses[:, :4]) for sign in (1, -1)))
        distances += np.maximum(turn, gap(a.poses[:, 4:], b.poses[:, 4:]))
    distances[(detpost.iou(a.boxes, b.boxes) < 0.5) | (a.groups[:, None] != b.groups)] = np.inf
    expected = []
    while np.isfinite(distances.min()):
        i, j = np.unravel_index(distances.argmin(), distances.shape)
        expected.append((i, j))
        distances[i], distances[:, j] = np.inf, np.inf
    assert list(zip(*pair_closest(a, b, 0.5, 0), strict=True)) == sorted(expected)
