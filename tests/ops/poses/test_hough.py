"""The votes and the peaks, against the reference and against scenes with known answers."""

from functools import cache
from itertools import product

import hough_reference as reference
import numpy as np
import pytest
from devices import simd_level, threads
from hough_scenes import MODES, as_bytes, blank, centres, crowded, paint
from numpy.testing import assert_allclose, assert_array_equal

import detpost
from detpost import backend
from detpost.ops.poses.hough import Hough

EVERY_PIXEL = {"skip_pixels": 1, "min_pixels": 0}
each_mode = pytest.mark.parametrize("mode", MODES)


def assert_matches(scene, device, expected=None, **options):
    peaks, maps = expected or reference.hough(**scene, **options)
    assert_array_equal(Hough(**options).vote_maps(scene, device), maps)
    detections = detpost.hough(**scene, **options, device=device)
    rows = np.column_stack(
        [detections.image_index, detections.labels, detections.source_index, detections.scores]
    )
    assert rows.tolist() == [[peak.image, peak.label, peak.cell, peak.score] for peak in peaks]
    # The reference fits in float64, and the kernels in fixed point.
    assert_allclose(detections.boxes.ravel(), np.ravel([p.box for p in peaks]), atol=2e-3)
    translations = np.ravel([peak.translation for peak in peaks])
    assert_allclose(detections.poses[:, 4:].ravel(), translations, rtol=1e-5, atol=2e-5)
    return detections


@cache
def crowded_case(mode, seed):
    scene, options = crowded(seed), {"skip_pixels": 2 + seed, "min_pixels": 40, **MODES[mode]}
    return scene, options, reference.hough(**scene, **options)


@each_mode
@pytest.mark.parametrize("seed", range(3))
def test_crowded_scenes_match_the_reference(device, mode, seed):
    scene, options, expected = crowded_case(mode, seed)
    assert len(assert_matches(scene, device, expected, **options)) > 0


@pytest.mark.parametrize("threshold", [1e-50, 1e-6, 0.5, 0.6, 0.5**0.5, 0.8, 0.9, 0.9999, 1 - 1e-9])
def test_spans_are_exact_where_edges_pass_through_cells(device, threshold):
    cosine = float(np.float32(threshold))
    sine = np.sqrt(1 - cosine**2)
    level_edges = list(product((-cosine, cosine), (-sine, sine)))
    directions = [*product(range(-4, 5), repeat=2), *level_edges, (1e-42, 0), (3e38, -3e38)]
    scene = blank(21, 23)
    for index, direction in enumerate(directions):
        scene["label_map"][0, 6 + index // 10, 7 + index % 10] = 1
        scene["vertex_map"][0, 6 + index // 10, 7 + index % 10, 3:5] = direction
    assert_matches(scene, device, **EVERY_PIXEL, inlier_threshold=threshold, refine=False)


@pytest.mark.parametrize("threshold", [0.01, 0.5, 0.9, 0.999])
def test_the_edges_give_the_cosine_test(threshold):
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 100)
    dx, dy = np.mgrid[-40:41, -40:41][..., None]
    cosines = (np.cos(angles) * dx + np.sin(angles) * dy) / np.maximum(np.hypot(dx, dy), 1)
    inside = reference.between_edges(np.cos(angles), np.sin(angles), dx, dy, threshold)
    clear = abs(cosines - threshold) > 2e-7
    assert_array_equal(inside[clear], cosines[clear] > threshold)


def test_the_threshold_the_reach_and_the_own_cell_get_no_vote(device):
    scene = blank(21, 21)
    scene["label_map"][0, 10, 10], scene["vertex_map"][0, 10, 10, 3] = 1, 1
    scene["intrinsics"][0, 0], scene["intrinsics"][1, 1] = 36, 36  # a reach of exactly 6
    (votes,) = Hough(**EVERY_PIXEL, inlier_threshold=0.8).vote_maps(scene, device)
    assert votes[10].tolist() == [0] * 11 + [1] * 5 + [0] * 5
    assert votes[:, 14].nonzero()[0].tolist() == [8, 9, 10, 11, 12]  # (4, 3) has a cosine of 0.8


@pytest.mark.parametrize(
    "shape", [(1, 1), (1, 70), (70, 1), (7, 31), (8, 32), (9, 33), (5, 257), (3, 2049), (2, 4200)]
)
def test_sizes_around_bands_chunks_and_tiles(device, shape):
    random, scene = np.random.default_rng(1), blank(*shape, classes=3)
    scene["label_map"][:] = random.integers(0, 3, shape)
    scene["vertex_map"][:] = random.normal(0, 0.7, scene["vertex_map"].shape)
    assert_matches(scene, device, skip_pixels=shape[1] // 70 + 1, min_pixels=0, refine=False)


@pytest.mark.parametrize("mode", ["best", "windows", "several"])
def test_a_class_with_enough_voters_to_be_searched_by_row(device, mode):
    scene = blank(150, 30)
    for y in range(15, 150, 30):
        paint(scene, 1, (15.2, y + 0.3), 21, depth=1.5, noise=0.05)
    options = {**EVERY_PIXEL, **MODES[mode], **({"vote_threshold": 250} if mode != "best" else {})}
    whole = detpost.hough(**scene, **options, device=device)
    assert scene["label_map"].sum() > 4096
    assert len(whole) >= (1 if mode == "best" else 5)
    # Alone, an object has too few voters for the search.
    for row, y in enumerate(centres(whole)[:, 1]):
        near = (abs(np.arange(150) - y) < 25)[:, None]
        part = {**scene, "label_map": scene["label_map"] * near}
        alone = detpost.hough(**part, **options, device=device)
        same = alone.source_index == whole.source_index[row]
        assert_array_equal(alone.boxes[same], whole.boxes[[row]])


def test_the_votes_of_very_many_voters_are_those_of_their_halves(device):
    scene, stage = paint(blank(190, 200), 1, (90.4, 120.7), 300, noise=0.3), Hough(**EVERY_PIXEL)
    whole, upper = stage.vote_maps(scene, device), np.arange(190)[:, None] < 95
    halves = [{**scene, "label_map": scene["label_map"] * rows} for rows in (upper, ~upper)]
    assert_array_equal(whole, sum(stage.vote_maps(half, device) for half in halves))
    detections = stage.detect(scene, device)
    assert (detections.scores[0], detections.source_index[0]) == (whole.max(), whole.argmax())


@pytest.mark.parametrize("height", [9, 64, 65, 513, 700])
@pytest.mark.parametrize("seed", range(4))
def test_the_search_by_bands_finds_the_first_best_cell(device, height, seed):
    """Few voters in all directions give many ties, and bounds that mislead."""
    random, scene = np.random.default_rng(seed), blank(height, 12)
    scene["label_map"][:] = random.random((height, 12)) < 9 / height
    scene["vertex_map"][:] = random.normal(0, 1, scene["vertex_map"].shape).round(seed)
    assert_matches(scene, device, **EVERY_PIXEL, refine=False)


def test_more_images_than_a_grid_has_rows(device):
    scene, images = paint(blank(3, 3), 1, (1, 1), 2), 66000
    scene.update({name: scene[name].repeat(images, axis=0) for name in ("label_map", "vertex_map")})
    detections = detpost.hough(**scene, **EVERY_PIXEL, refine=False, device=device)
    assert_array_equal(detections.image_index, np.arange(images))
    assert (set(detections.source_index), set(detections.scores)) == ({4}, {8})


@pytest.mark.parametrize("mode", ["several", "windows"])
def test_more_vote_maps_than_the_gpu_holds_at_once(device, mode):
    tile, scene = paint(blank(10, 10), 1, (5, 5), 3.5, depth=5), blank(1000, 1000, classes=71)
    scene["label_map"][0, :10, :700] = np.kron(np.arange(1, 71), tile["label_map"][0])
    scene["vertex_map"] = np.tile(tile["vertex_map"][..., 3:], (1, 100, 100, 1))
    detections = detpost.hough(**scene, **EVERY_PIXEL, **MODES[mode], device=device)
    assert detections.labels.tolist() == list(range(1, 71))
    assert detections.source_index.tolist() == list(range(5005, 5700, 10))


def test_hundreds_of_classes(device):
    scene = blank(24, 40, classes=700)
    for index, label in enumerate([699, 1, 256, 257, 300, 512]):
        paint(scene, label, (7 + index % 3 * 13, 6 + index // 3 * 12), 6, noise=0.1)
    assert len(assert_matches(scene, device, skip_pixels=3, min_pixels=10)) == 6


@pytest.mark.parametrize("refine", [False, True])
def test_hundreds_of_objects_in_one_class(device, refine):
    scene, truth = blank(60, 300), list(product(range(6, 300, 12), range(6, 60, 12)))
    for centre in truth:
        paint(scene, 1, centre, 3.5, depth=5)
    detections = detpost.hough(
        **scene, **EVERY_PIXEL, vote_threshold=20, refine=refine, device=device
    )
    assert_allclose(centres(detections), sorted(truth, key=lambda centre: centre[::-1]), atol=1e-3)


def test_a_class_needs_more_than_min_pixels_and_a_peak_more_than_the_threshold(device):
    scene = paint(blank(20, 20), 1, (10, 10), 4)
    pixels = int(scene["label_map"].sum())

    def scores(**options):
        return detpost.hough(**scene, skip_pixels=1, **options, device=device).scores.tolist()

    assert scores(min_pixels=pixels) == []
    assert scores(min_pixels=pixels - 1) == scores(min_pixels=None) == [pixels - 1]
    for refine in (False, True):
        assert scores(min_pixels=0, refine=refine, vote_threshold=pixels - 1) == []
        assert scores(min_pixels=0, refine=refine, vote_threshold=pixels - 1.5) == [pixels - 1]
        assert scores(min_pixels=0, refine=refine, vote_threshold=np.inf) == []


def test_equal_scores_rank_by_cell_and_a_class_without_votes_gives_no_row(device):
    scene = blank(30, 40, classes=5, images=3)
    for image, (label, centre) in product((0, 2), {3: (30, 8), 1: (8, 20), 4: (8, 8)}.items()):
        paint(scene, label, centre, 5, image=image)
    scene["label_map"][:, -2:] = 2
    detections = detpost.hough(**scene, **EVERY_PIXEL, device=device)
    assert detections.labels.tolist() == [4, 3, 1] * 2
    assert detections.image_index.tolist() == [0, 0, 0, 2, 2, 2]
    assert detections.image_shape.tolist() == [[30, 40]] * 3


def test_refining_finds_a_hidden_centre_and_one_outside_the_image(device):
    scene = paint(blank(40, 60, classes=3), 1, (40.3, 20.6), 15, hole=11)
    paint(scene, 2, (-2.5, 18.25), 14)
    rough = detpost.hough(**scene, **EVERY_PIXEL, refine=False, device=device)
    detections = detpost.hough(**scene, **EVERY_PIXEL, device=device)
    assert_allclose(centres(detections), [(40.3, 20.6), (-2.5, 18.25)], atol=1e-3)
    assert_array_equal(detections.source_index, rough.source_index)
    assert_array_equal(detections.scores, rough.scores)


@pytest.mark.parametrize("direction", [(1, 0), (0, -1), (3, 2)])
def test_parallel_rays_leave_the_centre_at_its_cell(device, direction):
    scene = paint(blank(40, 40), 1, (20, 20), 6)
    scene["vertex_map"][..., 3:5] = direction
    refined, rough = (
        detpost.hough(**scene, **EVERY_PIXEL, refine=refine, device=device)
        for refine in (True, False)
    )
    assert len(rough) == 1
    assert as_bytes(refined) == as_bytes(rough)


def test_rays_need_fifty_votes_and_tie_in_column_order(device):
    scene = blank(4, 60)
    scene["label_map"][0, 1, :50], scene["vertex_map"][0, 1, :, 3] = 1, 1
    scene["label_map"][0, 3, 10:], scene["vertex_map"][0, 3, :, 3] = 1, -1
    detections = detpost.hough(**scene, voting="ray", refine=False, device=device)
    assert (detections.scores.tolist(), detections.source_index.tolist()) == ([50], [3 * 60])
    scene["label_map"][0, :, 30] = 0
    assert len(detpost.hough(**scene, voting="ray", device=device)) == 0


def spoil(scene, seed):
    random = np.random.default_rng(seed)
    values = [np.nan, np.inf, -np.inf, 0, -0.0, 3e38, -3e38, 1e-44, -1e-44, 88, -88, -103, 1e9]
    spoilt = random.random(scene["vertex_map"].shape) < 0.1
    scene["vertex_map"][spoilt] = random.choice(values, spoilt.sum())
    return scene


@pytest.mark.parametrize("mode", ["best", "windows", "several"])
def test_pixels_with_unusable_values_cast_no_vote(device, mode):
    scene = spoil(crowded(4, images=1), 0)
    assert len(assert_matches(scene, device, skip_pixels=2, min_pixels=0, **MODES[mode])) > 0


@each_mode
@pytest.mark.parametrize("seed", range(4))
def test_extreme_values_give_the_bytes_of_the_portable_code(device, mode, seed):
    random, scene = np.random.default_rng(seed), spoil(crowded(seed, images=1), seed)
    scene["extents"][1:3] = random.choice([0, 1e-44, 0.2, 50, 3e38], (2, 3))
    scene["intrinsics"][[0, 1], [0, 2]] = random.choice([-100, 1e-44, 100, 3e38], 2)
    scene["quaternions"] = random.choice([np.nan, np.inf, 0, 1e-44, 3e38, -1], (1, 4, 4))
    options = {"skip_pixels": 2, "min_pixels": 0, **MODES[mode]}
    detections = detpost.hough(**scene, **options, device=device)
    assert np.isfinite(detections.boxes).all()
    assert not np.isnan(detections.poses).any()
    with simd_level("baseline"):
        assert as_bytes(detections) == as_bytes(detpost.hough(**scene, **options, device="cpu"))


@each_mode
def test_threads_and_batching_change_no_byte(device, mode, sample_data):
    arrays = dict(np.load(sample_data / "poses.npz"))
    stage = Hough(**{key: 100 if value == 12 else value for key, value in MODES[mode].items()})
    axes = stage.batch_axes(arrays)
    with threads(1):
        whole = stage.detect(arrays, "cpu")
    with threads(7):
        assert as_bytes(stage.detect(arrays, device)) == as_bytes(whole)
        second = stage.detect({**arrays, **{name: arrays[name][1] for name in axes}}, device)
    assert len(second) > 0
    assert as_bytes(second) == as_bytes(whole.images(1, 2))


def test_the_shipped_config_finds_each_object_of_the_sample(device, sample_data):
    arrays = dict(np.load(sample_data / "poses.npz"))
    pipeline = detpost.Pipeline.from_yaml(backend.INSTALL_FOLDER / "configs" / "poses.yaml")
    detections, gt = pipeline(arrays, device=device), arrays["gt"]
    detections = detections.take(
        np.lexsort((detections.poses[:, 6], detections.labels, detections.image_index))
    )
    assert_array_equal(np.column_stack([detections.image_index, detections.labels]), gt[:, :2])
    assert_allclose(detections.poses[:, 4:], gt[:, 10:], atol=1e-3)
    assert_allclose(detections.poses[:, :4], gt[:, 6:10], atol=0.05)
