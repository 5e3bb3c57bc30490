"""3D boxes in iou, nms, soft_nms, matrix_nms, fuse and filter."""

from pathlib import Path

import exact_geometry
import made_boxes
import numpy as np
import pytest
from commandline import invoke

import detpost
from detpost.errors import ConfigError, InputError

SOLID = {"box_format": "box3d"}
WAYS = [{}, {"compare": "footprint"}, {"compare": "distance", "radius": 4}, {"overlap": "ios"}]
CUBE = [0, 0, 0, 2, 2, 2, 0]


def solids(count, seed=0, dtype=np.float32, **crowding):
    boxes, scores = made_boxes.crowd(count, seed, np.float64, **crowding)
    x, y, length, width, degrees = made_boxes.rotated(boxes, seed).T
    z, height = np.random.default_rng(seed).normal([[0], [1.6]], [[0.4], [0.2]], (2, count))
    columns = [x, y, z, length, width, height, np.radians(degrees)]
    return np.column_stack(columns).astype(dtype), scores


def exact(a, b, compare="volume", overlap="iou"):
    flat = [[*box[[0, 1, 3, 4]], np.degrees(box[6])] for box in (a, b)]
    common, size_a, size_b = map(float, exact_geometry.areas(*flat))
    if compare == "volume":
        rise = min(a[2] + a[5] / 2, b[2] + b[5] / 2) - max(a[2] - a[5] / 2, b[2] - b[5] / 2)
        common, size_a, size_b = common * max(rise, 0), size_a * a[5], size_b * b[5]
    wholes = {"iou": size_a + size_b - common, "ios": min(size_a, size_b), "iof": size_a}
    return common / wholes[overlap]


def greedy(matches, scores, labels):
    """`matches[i, j]` says whether box i would suppress box j."""
    kept, gone = [], np.zeros(len(scores), bool)
    for row in np.argsort(-scores, kind="stable"):
        if not gone[row]:
            kept.append(row)
            gone |= matches[row] & (labels == labels[row])
    return kept


def distances(boxes):
    offsets = boxes[:, None, :2].astype(float) - boxes[:, :2]
    return np.hypot(offsets[..., 0], offsets[..., 1])


def matches(boxes, threshold, way):
    if "radius" in way:
        return distances(boxes) < way["radius"]
    return detpost.iou(boxes, boxes, device="cpu", **SOLID, **way) > boxes.dtype.type(threshold)


@pytest.mark.parametrize("compare", ["volume", "footprint"])
@pytest.mark.parametrize("overlap", ["iou", "ios", "iof"])
def test_overlaps_are_exact(device, compare, overlap):
    boxes, _ = solids(16, dtype=np.float64)
    options = {"compare": compare, "overlap": overlap}
    matrix = detpost.iou(boxes, boxes, device=device, **SOLID, **options)
    expected = [[exact(a, b, **options) for b in boxes] for a in boxes]
    np.testing.assert_allclose(matrix, expected, atol=1e-12)
    assert (matrix > 0).sum() > 2 * len(boxes)
    paired = detpost.iou(boxes, boxes[::-1], paired=True, device=device, **SOLID, **options)
    assert paired.tolist() == np.fliplr(matrix).diagonal().tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("way", [*WAYS, {"overlap": "diou"}], ids=str)
def test_identical_boxes_give_one_and_devices_agree(device, dtype, way):
    boxes, _ = solids(300, dtype=dtype)
    boxes[::3, :3] += 1e5
    matrix = detpost.iou(boxes, boxes, device=device, **SOLID, **way)
    assert (matrix.diagonal() == 1).all() and (matrix == matrix.T).all()
    assert matrix.tobytes() == detpost.iou(boxes, boxes, device="cpu", **SOLID, **way).tobytes()


def test_values_worked_out_by_hand(device):
    def between(a, b, **options):
        return detpost.iou(
            np.array([a], float), np.array([b], float), device=device, **SOLID, **options
        ).item()

    raised = [0, 0, 1, 2, 2, 2, 0]
    assert between(CUBE, raised) == 1 / 3
    assert between(CUBE, raised, overlap="diou") == 1 / 3 - 1 / 17
    assert between(CUBE, raised, compare="footprint", overlap="diou") == 1
    assert between(CUBE, [0, 0, 2, 2, 2, 2, 0]) == 0
    assert between(CUBE, [3, 4, 9, 1, 1, 1, 1], compare="distance", radius=20) == 0.75
    # Yaw turns the length from x towards y.
    assert between(
        [1, 1, 0, 0.2, 0.2, 1, 0], [0, 0, 0, 4, 1, 1, np.pi / 4], overlap="iof"
    ) == pytest.approx(1)
    assert between([1, 1, 0, 0.2, 0.2, 1, 0], [0, 0, 0, 4, 1, 1, -np.pi / 4]) == 0
    flat = [0, 0, 0, 2, 2, 0, 0]
    assert (between(flat, flat), between(flat, flat, compare="footprint")) == (0, 1)
    for way in WAYS:
        for empty in ([0, 0, 0, -1, -1, -1, 0], [0, 0, np.nan, 2, 2, 2, 0]):
            assert between(empty, empty, **way) == between(CUBE, empty, **way) == 0


def test_intersection_over_the_first_box_in_two_dimensions(device):
    upright = np.array([[0.0, 0, 4, 2], [3, 0, 5, 1]])
    turned = np.array([[2.0, 1, 2, 4, 90], [4, 0.5, 2, 1, 0]])
    for boxes, name in ((upright, "xyxy"), (turned, "rotated"), (made_boxes.quads(turned), "quad")):
        matrix = detpost.iou(boxes, boxes, box_format=name, overlap="iof", device=device)
        np.testing.assert_allclose(matrix, [[1, 1 / 8], [1 / 2, 1]])


@pytest.mark.parametrize("way", WAYS, ids=str)
@pytest.mark.parametrize("count", [0, 1, 33, 513, 2500])
def test_nms(device, way, count):
    boxes, scores = solids(count, count)
    labels = np.arange(count) % 2
    for threshold in (0.05, 0.4, 0.7):
        expected = greedy(matches(boxes, threshold, way), scores, labels)
        options = {"labels": labels, "device": device, **SOLID, **way}
        assert detpost.nms(boxes, scores, threshold, **options).tolist() == expected
        capped = detpost.nms(boxes, scores, threshold, max_detections=200, **options)
        assert capped.tolist() == expected[:200]


@pytest.mark.parametrize("per_object", [4, 400])
def test_a_long_segment_by_footprint_is_rotated_nms(device, per_object):
    boxes, scores = solids(12_000, dtype=np.float64, per_object=per_object)
    flat = detpost.nms(
        boxes[:, [0, 1, 3, 4, 6]], scores, box_format="rotated", angle="cw_radians", device="cpu"
    )
    assert (
        detpost.nms(boxes, scores, compare="footprint", device=device, **SOLID).tolist()
        == flat.tolist()
    )
    for way in WAYS:
        kept = [
            detpost.nms(boxes, scores, device=d, **SOLID, **way).tolist() for d in (device, "cpu")
        ]
        assert kept[0] == kept[1]


def test_radii_for_each_class_and_at_the_limit(device):
    boxes, scores = solids(600)
    labels = np.arange(600) % 3
    options = {"compare": "distance", "device": device, **SOLID}
    radii = np.array([4, 9, 1.5])[labels]
    kept = detpost.nms(
        boxes, scores, labels=labels, radius=4, class_radii={1: 9, 2: 1.5}, **options
    )
    assert kept.tolist() == greedy(distances(boxes) < radii, scores, labels)
    pair = np.float32([CUBE, [3, 4, 0, 2, 2, 2, 0]])
    for radius in ({"radius": 5}, {"radius": 7, "class_radii": {0: 5}}):
        assert len(detpost.nms(pair, **radius, **options)) == 2
        assert len(detpost.nms(pair, inclusive=True, **radius, **options)) == 1
    told = detpost.explain(pair, radius=10, **options)
    assert (told.by_source_index[1], told.overlap[1]) == (0, 0.5)


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_soft_and_matrix_nms(device, way):
    boxes, scores = solids(200)
    overlaps = detpost.iou(boxes, boxes, device="cpu", **SOLID, **way)
    factors = np.where(overlaps > (0 if "radius" in way else np.float32(0.3)), 1 - overlaps, 1)
    waiting, kept, decayed = list(range(200)), [], scores.copy()
    while waiting := [row for row in waiting if decayed[row] >= np.float32(0.001)]:
        kept.append(waiting.pop(decayed[waiting].argmax()))
        decayed[waiting] *= factors[kept[-1], waiting]
    options = {"method": "linear", **SOLID, **way}
    soft = detpost.soft_nms(boxes, scores, device=device, **options)
    assert soft.source_index.tolist() == kept and soft.boxes.tobytes() == boxes[kept].tobytes()
    np.testing.assert_allclose(soft.scores, decayed[kept], rtol=1e-5)

    order = np.argsort(-scores)
    better = np.triu(overlaps[order][:, order], 1)
    with np.errstate(all="ignore"):
        lowest = np.fmin.reduce((1 - better) / (1 - better.max(0)[:, None]), initial=1)
    matrix = detpost.matrix_nms(boxes, scores, score_threshold=None, device=device, **options)
    np.testing.assert_allclose(matrix.scores, np.sort(scores[order] * lowest)[::-1], rtol=1e-5)


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_fusion_keeps_the_best_members_heading(device, way):
    first = np.array([[10, 5, 1, 4, 2, 1.5, 3.1]])
    for yaw, sides in ((-3.1, [4.4, 2]), (np.pi - 3.1, [4.4, 2]), (np.pi / 2 - 3.1, [2, 4.4])):
        second = np.array([[10.2, 5, 1.2, *sides, 1.5, yaw]])
        fused = detpost.fuse([first, second], [[0.75], [0.25]], device=device, **SOLID, **way)
        turned = 3.1 + (2 * np.pi - 6.2) / 4
        np.testing.assert_allclose(fused.boxes, [[10.05, 5, 1.05, 4.1, 2, 1.5, turned]])
    models = [solids(400, 1), solids(400, 1, per_object=5)]
    both = [
        detpost.fuse(*zip(*models, strict=True), device=d, **SOLID, **way) for d in (device, "cpu")
    ]
    assert both[0].boxes.tobytes() == both[1].boxes.tobytes() and len(both[0]) < 800


def test_filter():
    boxes = np.array(
        [CUBE, [3, 4, 0, 4, 2, 0.5, 0], [6, 0, 9, 1, 1, 1, 0], [0, 0, 0, -1, -1, 1, 0]]
    )
    result = detpost.suppress(boxes, iou_threshold=None, **SOLID)
    for limits, rows in [
        ({"min_volume": 1}, [0, 1, 2]),
        ({"max_volume": 4}, [1, 2, 3]),
        ({"min_area": 5}, [1]),
        ({"min_size": 2}, [0, 1]),
        ({"max_distance": 5}, [0, 1, 3]),
        ({"centre_range": [1, -9, -9, 9, 9, 8]}, [1]),
    ]:
        assert detpost.filter(result, **limits).source_index.tolist() == rows
        pipeline = detpost.Pipeline([{"nms": SOLID}, {"filter": limits}])
        assert pipeline({"boxes": boxes}).source_index.tolist() == rows
    with pytest.raises(ConfigError, match="max_distance is for box3d"):
        detpost.filter(detpost.suppress(boxes[:, :4]), max_distance=1)


@pytest.mark.parametrize("stage", ["nms", "soft_nms", "fuse"])
def test_velocity_follows_its_row_through_files(in_tmp_path, stage):
    boxes, scores = solids(60)
    velocity = np.arange(120, dtype=np.float32).reshape(60, 2)
    np.savez("in.npz", boxes=boxes, scores=scores, velocity=velocity, box_format="box3d")
    Path("c.yaml").write_text(f"stages: [{stage}: {{compare: distance, radius: 4}}]")
    invoke("run", "--config", "c.yaml", "in.npz", "-o", "out.npz")
    result = detpost.load("out.npz")
    assert result.box_format == "box3d" and len(result) > 10
    assert (result.row_extras["velocity"] == velocity[result.source_index]).all()
    invoke("nms", "out.npz", "--compare", "footprint", "--iou-threshold", "0", "-o", "thin.csv")
    invoke("iou", "thin.csv", "--compare", "footprint", "-o", "iou.npy")
    assert (np.load("iou.npy") == np.eye(len(detpost.read("thin.csv")))).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compare": "distance"}, "needs a radius"),
        ({"radius": 1}, "radius needs compare: distance"),
        ({"compare": "distance", "radius": 1, "overlap": "ios"}, "overlap does not go"),
        ({"compare": "distance", "radius": 1, "eta": 0.9}, "eta does not go"),
        ({"angle": "cw_degrees"}, "yaw is in radians"),
        ({"pixel_offset": True}, "for upright boxes"),
        ({"overlap": "iof"}, "overlap must be"),
        ({"box_format": "rotated", "compare": "footprint"}, "compare is for box3d"),
        ({"box_format": None}, "set box_format to box3d"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises((ConfigError, InputError), match=message):
        detpost.nms(np.float32([CUBE]), **{**SOLID, **options})


def test_stages_for_images_refuse_them():
    stages = [
        {"nms": SOLID},
        {"rescale": {"mode": "stretch", "image_hw": [9, 9], "input_hw": [3, 3]}},
    ]
    with pytest.raises(InputError, match="3D boxes"):
        detpost.Pipeline(stages)({"boxes": np.float32([CUBE])})
    with pytest.raises(InputError, match="3D"):
        detpost.merge_tiles(detpost.suppress(np.float32([CUBE]), **SOLID), [[0, 0]])
