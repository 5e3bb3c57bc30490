import os
from functools import cache

import exact_geometry
import made_boxes
import numpy as np
import pytest
import reference
from made_boxes import crowd
from numpy.testing import assert_allclose, assert_array_equal

import detpost

F = np.float32
PAIRS = int(os.environ.get("DETPOST_IOU_PAIRS", 2400))  # over all families
FAMILIES = ["identical", "one_ulp", "turned", "shared_edge", "nested", "slim", "unit", "far"]


@cache
def pairs(family, count):
    rng = np.random.default_rng(FAMILIES.index(family))
    a = rng.uniform([0, 0, 2, 2, -360], [1000, 1000, 300, 300, 360], (count, 5))
    a[::7, 4] = rng.integers(-8, 9, len(a[::7])) * 45
    slim = np.ones(count, bool) if family == "slim" else rng.random(count) < 0.25
    a[slim, 3] = a[slim, 2] / 10 ** rng.uniform(0, 3, slim.sum())
    if family == "far":
        a[:, :2] += 10 ** rng.uniform(4, 7, (count, 2))
    a = (a * ([1e-3] * 4 + [1] if family == "unit" else 1)).astype(F)
    b, turn = a.astype(float), np.radians(a[:, 4].astype(float))

    def move(along, across):
        dx, dy = along * a[:, 2], across * a[:, 3]
        b[:, 0] += dx * np.cos(turn) - dy * np.sin(turn)
        b[:, 1] += dx * np.sin(turn) + dy * np.cos(turn)

    if family == "one_ulp":
        b = np.where(
            rng.random(a.shape) < 0.4, np.nextafter(a, F(rng.choice([-1e9, 1e9], a.shape))), a
        )
    elif family == "turned":
        quarters = rng.integers(-2, 3, count)
        b[:, 4] += 90 * quarters
        b[quarters % 2 == 1, 2:4] = a[quarters % 2 == 1, 3:1:-1]
    elif family == "shared_edge":  # from outside or from inside
        share = rng.uniform(0.2, 1, count)
        b[:, 2] *= share
        move((1 + rng.choice([-1, 1], count) * share) / 2, rng.choice([0, 0.3], count))
    elif family == "nested":
        b[:, 2:4] *= rng.uniform(0.05, 0.7, (count, 2))
        move(*rng.uniform(-0.15, 0.15, (2, count)))
    elif family != "identical":
        move(*rng.normal(0, 0.25, (2, count)))
        b[:, 2:4] *= rng.uniform(0.7, 1.4, (count, 2))
        b[:, 4] += rng.normal(0, 20, count) * rng.choice([1, 0.1, 0.003], count)
    b = b.astype(F)
    return (
        a,
        b,
        np.array([exact_geometry.iou(p, q) for p, q in zip(a.tolist(), b.tolist(), strict=True)]),
    )


@pytest.mark.parametrize("family", FAMILIES)
def test_rotated_iou_against_exact_arithmetic(device, family, record_property):
    a, b, exact = pairs(family, PAIRS // len(FAMILIES))
    forward = detpost.iou(a, b, box_format="rotated", paired=True, device=device)
    record_property("worst_error", float(np.abs(forward - exact).max()))
    assert_allclose(forward, exact, atol=1e-6, rtol=0)  # the promise is 1e-4
    assert_array_equal(forward, detpost.iou(b, a, box_format="rotated", paired=True, device=device))
    assert 0 <= forward.min() <= forward.max() <= 1
    assert family != "identical" or (forward == 1).all()


@cache
def quad_pairs(family):
    a, b = (made_boxes.quads(boxes.astype(float)) for boxes in pairs(family, 300)[:2])
    b[::2] = b[::2].reshape(-1, 4, 2)[:, ::-1].reshape(-1, 8)  # the other winding
    a[::3, :2] = 0.8 * a[::3, :2] + 0.2 * a[::3, 4:6]  # no longer a rectangle
    return a, b, [exact_geometry.iou(p, q) for p, q in zip(a, b, strict=True)]


@pytest.mark.parametrize("family", FAMILIES)
def test_quad_iou_against_exact_arithmetic(device, family):
    a, b, exact = quad_pairs(family)
    forward = detpost.iou(a, b, paired=True, device=device)
    assert_allclose(forward, exact, atol=1e-6, rtol=0)
    assert_array_equal(forward, detpost.iou(b, a, paired=True, device=device))
    assert (detpost.iou(a, a, paired=True, device=device) == 1).all()


def test_a_dented_quad(device):
    dart, square = [0, 0, 4, 0, 1, 1, 0, 4], [0.5, 0.5, 3, 0.5, 3, 3, 0.5, 3]
    assert detpost.iou([dart], [square], device=device)[0, 0] == pytest.approx(
        exact_geometry.iou(dart, square)
    )


def test_the_box_that_other_kernels_give_a_third(device):
    box = F([[50.7325, 50.7325, 100.7325, 300.7325, -3.4]])
    assert detpost.iou(box, box, box_format="rotated", device=device) == 1


def test_any_range_of_angles(device):
    boxes = np.array([[0, 0, 9, 2, 30 + 360.0 * turns] for turns in (0, -1, 7, 2**40)])
    assert (detpost.iou(boxes, boxes, box_format="rotated", device=device) == 1).all()


@pytest.mark.parametrize("columns", [0, 1, 7, 8, 9, 17, 255, 256, 257, 600])
@pytest.mark.parametrize("dtype", [F, np.float64])
@pytest.mark.parametrize(
    "options", [{}, {"pixel_offset": True}, {"overlap": "ios"}, {"overlap": "diou"}], ids=str
)
def test_upright_matrix(device, columns, dtype, options):
    a, b = crowd(33, dtype=dtype)[0], crowd(columns, seed=1, dtype=dtype)[0]
    a[3], a[4, 0] = [5, 5, 4, 9], np.nan
    with np.errstate(invalid="ignore"):
        expected = np.nan_to_num([reference.overlaps(box, b, **options) for box in a])
    assert_array_equal(detpost.iou(a, b, device=device, **options), expected, strict=True)


@pytest.mark.parametrize("rows", [0, 31, 32, 33])
@pytest.mark.parametrize("box_format", ["rotated", "quad"])
def test_oriented_matrix_equals_its_pairs(device, rows, box_format):
    b = made_boxes.rotated(crowd(600)[0])
    b[5, 4], b[6, 2] = np.inf, -1
    with np.errstate(invalid="ignore"):
        b = made_boxes.quads(b) if box_format == "quad" else b
    a = b[:rows]
    expected = detpost.iou(
        a.repeat(600, 0), np.tile(b, (rows, 1)), box_format=box_format, paired=True
    )
    assert_array_equal(
        detpost.iou(a, b, box_format=box_format, device=device), expected.reshape(rows, 600)
    )
    assert rows == 0 or 0 < np.count_nonzero(expected) < expected.size / 10


def test_mistakes_are_named():
    with pytest.raises(detpost.InputError, match="box_format to rotated"):
        detpost.iou(np.ones((2, 5)), np.ones((2, 5)))
    with pytest.raises(detpost.InputError, match="same shape"):
        detpost.iou(np.ones((2, 4)), np.ones((3, 4)), paired=True)
    with pytest.raises(detpost.ConfigError, match="upright"):
        detpost.iou(np.ones((2, 8)), np.ones((2, 8)), pixel_offset=True)


@pytest.mark.parametrize("box_format", ["rotated", "quad"])
def test_float64_overlaps_have_the_same_bits_in_every_arrangement(device, box_format):
    boxes = made_boxes.rotated(crowd(100, dtype=float, per_object=50)[0])
    boxes = made_boxes.quads(boxes) if box_format == "quad" else boxes
    options = {"box_format": box_format, "device": device}
    matrix = detpost.iou(boxes, boxes, **options)
    rows, columns = matrix.nonzero()
    assert_array_equal(matrix, matrix.T)
    paired = detpost.iou(boxes[rows], boxes[columns], paired=True, **options)
    assert_array_equal(matrix[rows, columns], paired)
    assert len(rows) > 1000


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_paired_upright_overlaps_are_entries_of_the_matrix(device, dtype):
    boxes = crowd(100, dtype=dtype, per_object=50)[0]
    paired = detpost.iou(boxes, boxes[::-1], paired=True, device=device)
    assert_array_equal(paired, detpost.iou(boxes, boxes[::-1], device="cpu").diagonal())
    assert paired.any()


def test_rotated_boxes_of_equal_area_give_the_same_bits_either_way_round(device):
    rng = np.random.default_rng(0)
    sides = np.array([[2, 6], [3, 4], [4, 3], [6, 2]])[rng.integers(4, size=300)]
    boxes = np.c_[rng.choice([0, 0.3, 1.7], (300, 2)), sides, rng.choice([10, -10, 33, 170], 300)]
    options = {"box_format": "rotated", "device": device}
    matrix = detpost.iou(boxes, boxes, **options)
    assert matrix.dtype == np.float64 and matrix.tobytes() == matrix.T.tobytes()
    paired = detpost.iou(boxes, boxes[::-1], paired=True, **options)
    assert paired.tobytes() == matrix[:, ::-1].diagonal().tobytes()
