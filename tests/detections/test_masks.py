"""Operations on run lengths, against the same on bitmaps."""

import numpy as np
import pytest

from detpost import InputError
from detpost.detections import Ragged, masks


def bitmaps(seed, count=6):
    """Random ones of any density, then an empty one and a full one."""
    rng = np.random.default_rng(seed)
    made = rng.random((count, *rng.integers(1, 12, 2))) < rng.random((count, 1, 1))
    made[-2], made[-1] = False, True
    return made


def plain_runs(bitmap):
    runs, value = [0], False
    for pixel in bitmap.T.flat:
        if pixel != value:
            runs, value = [*runs, 0], pixel
        runs[-1] += 1
    return runs


def assert_holds(runs, expected):
    assert runs.data.dtype == np.uint32
    assert [row.tolist() for row in runs] == [plain_runs(bitmap) for bitmap in expected]


@pytest.mark.parametrize("seed", range(20))
def test_bitmaps_and_areas(seed, monkeypatch):
    monkeypatch.setattr(masks, "_PIXELS_AT_ONCE", 100)
    made = bitmaps(seed)
    runs = masks.from_bitmaps(made)
    assert_holds(runs, made)
    assert_holds(masks.from_bitmaps(made[:, None] * np.uint8(255)), made)
    np.testing.assert_array_equal(masks.to_bitmaps(runs, *made.shape[1:]), made)
    np.testing.assert_array_equal(masks.areas(runs), made.sum((1, 2)))


def test_the_runs_are_cocos():
    coco = pytest.importorskip("pycocotools.mask")
    made = bitmaps(1)
    for runs, bitmap in zip(masks.from_bitmaps(made), made, strict=True):
        ours = coco.frPyObjects({"counts": runs.tolist(), "size": bitmap.shape}, *bitmap.shape)
        assert ours["counts"] == coco.encode(np.asfortranarray(bitmap, np.uint8))["counts"]


@pytest.mark.parametrize("seed", range(40))
def test_a_moved_pixel_takes_the_value_under_its_centre(seed):
    rng, made = np.random.default_rng(seed), bitmaps(seed)
    # Powers of two, so that a centre exactly on an edge is so on both sides.
    scale, shift = 2.0 ** rng.integers(-2, 3, (6, 2)), rng.integers(-16, 16, (6, 2)) / 4
    if seed % 2:
        scale, shift = rng.uniform(0.3, 3, (6, 2)), rng.uniform(-4, 4, (6, 2))
    new_sizes, expected = rng.integers(1, 25, (6, 2)), []
    for bitmap, size, by, to in zip(made, new_sizes, scale[:, ::-1], shift[:, ::-1], strict=True):
        y, x = (
            np.floor((np.arange(size[n]) + 0.5 - to[n]) / by[n]).clip(-1, bitmap.shape[n]) + 1
            for n in (0, 1)
        )
        expected.append(np.pad(bitmap, 1)[np.ix_(y.astype(int), x.astype(int))])
    sizes = np.tile(made.shape[1:], (6, 1))
    assert_holds(masks.moved(masks.from_bitmaps(made), sizes, scale, shift, new_sizes), expected)


@pytest.mark.parametrize("seed", range(20))
def test_unions(seed):
    made, groups = bitmaps(seed, 9), np.random.default_rng(seed).permutation(9) % 4
    united = masks.united(masks.from_bitmaps(made), groups, np.tile(made.shape[1:], (4, 1)))
    assert_holds(united, [made[groups == group].any(0) for group in range(4)])


def test_rows_without_a_mask_and_runs_of_zero():
    runs, sizes = Ragged.from_rows([[], [1, 1, 0, 1, 1, 0], []], np.uint32), np.full((3, 2), 2)
    same = masks.moved(runs, sizes * [[0], [1], [0]], np.ones((3, 2)), np.zeros((3, 2)), sizes)
    assert [row.tolist() for row in same] == [[], [1, 2, 1], []]
    united = masks.united(runs, np.array([0, 1, 1]), sizes[:2])
    assert [row.tolist() for row in united] == [[], [1, 2, 1]]
    assert len(masks.moved(runs[:0], *[sizes[:0]] * 4)) == 0


def test_what_is_refused(monkeypatch):
    with pytest.raises(InputError, match="Threshold"):
        masks.from_bitmaps(np.full((1, 2, 2), 0.3))
    full, one = masks.from_bitmaps(np.ones((1, 1, 1))), np.ones((1, 2))
    with pytest.raises(InputError, match="whole pixels"):
        masks.moved(full, one, one, one, one * 2**16)
    monkeypatch.setenv("DETPOST_MAX_ARRAY_BYTES", "1M")
    with pytest.raises(InputError, match="DETPOST_MAX_ARRAY_BYTES"):
        masks.moved(full, one, one * 2**22, 0 * one, np.array([[1, 2**22]]))


def test_a_side_that_float32_would_round_is_refused():
    whole, sizes = masks.from_bitmaps(np.ones((1, 2, 2))), np.array([[2, 2]])
    with pytest.raises(InputError, match="on a side"):
        masks.moved(whole, sizes, sizes / 2, 0 * sizes, np.array([[2**24 + 1, 1]]))
