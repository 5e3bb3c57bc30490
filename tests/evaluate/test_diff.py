import numpy as np
import pytest
from labelled import detections, posed

from detpost import DetpostWarning
from detpost.detections import masks
from detpost.evaluate import diff


@pytest.fixture
def ours():
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, 500, (60, 2))
    boxes = np.hstack([corners, corners + rng.uniform(20, 90, (60, 2))])
    return detections([(n % 3, n % 7, rng.random(), box) for n, box in enumerate(boxes)])


def test_order_and_spelling_of_ids_do_not_matter(ours):
    theirs = ours.replace(
        image_ids=np.array(["002", "001", "000"]), image_index=2 - ours.image_index
    )
    summary = diff(ours, theirs.take(np.arange(60)[::-1])).to_dict()
    assert summary["agree"] and summary["matched"] == 60 and summary["box"]["max"] == 0


def test_float16_differs_by_its_rounding_and_for_no_systematic_cause(ours):
    half = ours.replace(boxes=ours.boxes.astype(np.float16).astype(np.float32))
    summary = diff(ours, half).to_dict()
    assert (summary["agree"], summary["matched"], summary["causes"]) == (False, 60, [])
    assert summary["box"]["max"] == np.abs(ours.boxes - half.boxes).max()
    assert diff(ours, half, tolerance=0.25).agree


def test_a_missing_box_does_not_steal_its_neighbours_partner():
    a = detections([(1, 0, 0.9, [0, 0, 10, 10]), (1, 0, 0.8, [1, 0, 11, 10])])
    b = detections([(1, 0, 0.8, [1.001, 0, 11, 10])])
    assert diff(a, b).unmatched[0].tolist() == [0]
    assert not diff(a, b).agree
    assert diff(a, b, max_unmatched=0.34).agree


def test_scores_and_lone_images_count(ours):
    assert not diff(ours, ours.replace(scores=ours.scores * np.float32(0.99))).agree
    summary = diff(ours, ours.images(0, 2)).to_dict()
    assert (summary["agree"], summary["only_a"], summary["images_only_a"]) == (False, 20, [2])


def test_odd_boxes_match_themselves():
    rows = [[5, 5, 5, 5], [9, 9, 2, 2], [0, np.nan, 1, 1], *[[0, 0, 9, 9]] * 3000]
    found = detections([(1, 0, 0.5, box) for box in rows])
    assert diff(found, found).agree
    assert diff(found.take([0, 1]), found.take([0, 1]).replace(boxes=found.boxes[:2] + 1e-3)).agree
    assert diff(detections([]), detections([])).agree


def test_one_outline_in_two_spellings():
    a = detections([(1, 0, 0.5, [50, 50, 40, 20, 0])])
    assert diff(a, detections([(1, 0, 0.5, [50, 50, 20, 40, -90])])).agree
    assert diff(a, detections([(1, 0, 0.5, [70, 60, 70, 40, 30, 40, 30, 60])])).agree


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda boxes: boxes * 0.65, "scale: B's boxes are A's times 0.65 in x and y."),
        (lambda boxes: boxes * 1.01, "times 1.01 in x and y."),
        (lambda boxes: boxes / [640, 500, 640, 500], "in x and 0.002 in y."),
        (lambda boxes: boxes + np.array([0, 52, 0, 52]), "moved by +0 in x and +52 in y"),
        (lambda boxes: boxes - 0.5, "moved by -0.5 in x and y"),
        (lambda boxes: boxes * 2 + 7, "times 2 in x and y, then an offset of +7"),
        (lambda boxes: boxes - [0, 0, 1, 1], "pixel_offset"),
        (lambda boxes: boxes[:, [1, 0, 3, 2]], "x and y are swapped"),
        (lambda boxes: np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]), "B holds xywh"),
        (lambda boxes: boxes * np.repeat([0.5, 0.6, 0.8], 20)[:, None], "times 0.5 to 0.8"),
    ],
)
def test_a_systematic_move_is_named_despite_a_missing_row(ours, change, cause):
    (named,) = diff(ours, ours.replace(boxes=change(ours.boxes)).take(slice(1, None))).causes
    assert cause in named


def test_label_shifts_and_mappings_are_named(ours):
    (cause,) = diff(ours, ours.replace(labels=ours.labels + 1)).causes
    assert cause == "label shift: B's labels are A's +1."
    (cause,) = diff(ours, ours.replace(labels=ours.labels * 3 + 1)).causes
    assert cause.startswith("label mapping")
    assert len(diff(ours, ours.replace(labels=ours.labels - 1, boxes=ours.boxes * 3)).causes) == 2


def test_unrelated_results_have_no_cause(ours):
    order = np.random.default_rng(1).permutation(60)
    assert diff(ours, ours.replace(boxes=ours.boxes[order], labels=ours.labels[order])).causes == []


def test_angles_that_turn_the_other_way(ours):
    boxes = np.hstack([ours.boxes[:, :2], np.tile([40, 10, 30.0], (60, 1))])
    (cause,) = diff(ours.replace(boxes=boxes), ours.replace(boxes=boxes * [1, 1, 1, 1, -1])).causes
    assert "turn the other way" in cause


def test_poses_are_compared_up_to_the_sign_of_the_quaternion():
    a = posed([("1/1", 2, 1, [0.6, 0.8, 0, 0, 0, 0, 1])])
    assert diff(a, posed([("1/1", 2, 1, [-0.6, -0.8, 0, 0, 0, 0, 1])])).agree
    assert not diff(a, posed([("1/1", 2, 1, [0.6, 0.8, 0, 0, 0, 0, 1.01])])).agree


def test_a_ship_is_no_plane():
    ship, plane = (
        detections([(1, 0, 0.5, [0, 0, 9, 9])], class_names=np.array([name]), numbered=False)
        for name in ("ship", "plane")
    )
    assert diff(ship, ship).agree and not diff(ship, plane).agree


def test_keypoints_are_compared(ours):
    points = np.random.default_rng(0).random((60, 5, 3), np.float32)
    a = ours.replace(keypoints=points.copy())
    assert diff(a, a).agree
    points[7, 2, 1] += 0.5
    summary = diff(a, ours.replace(keypoints=points)).to_dict()
    assert summary["keypoint"]["max"] == pytest.approx(0.5) and not summary["agree"]
    assert (summary["keypoint"]["beyond"], summary["keypoint_score"]["beyond"]) == (1, 0)
    with pytest.warns(DetpostWarning, match="only A has keypoints"):
        assert diff(a, ours).agree


def test_masks_are_compared_by_their_iou():
    def masked(width, frame=(20, 30)):
        bitmaps = np.zeros((2, *frame), bool)
        bitmaps[0, :10, :width] = True
        rows = [(1, 0, 0.5, [0, 0, 10, 10]), (1, 0, 0.4, [20, 0, 30, 10])]
        return detections(rows, masks=masks.from_bitmaps(bitmaps), image_shape=np.array([frame]))

    assert diff(masked(10), masked(10), mask_tolerance=0).agree
    assert diff(masked(10), masked(9)).deviations["mask"].values == pytest.approx([0.1, 0])
    assert diff(masked(10), masked(9), mask_tolerance=0.11).agree
    assert diff(masked(10), masked(10, (20, 31))).deviations["mask"].values.tolist() == [1, 0]


def test_3d_boxes_differ_by_their_height_and_heading():
    a = detections([(1, 0, 0.5, [5, 5, z, 4, 2, 2, 0.3]) for z in (1, 4)])
    assert diff(a, a.replace(boxes=a.boxes[::-1])).agree
    raised = diff(a, a.replace(boxes=a.boxes + np.eye(7)[2] / 4))
    assert raised.deviations["box"].values == pytest.approx([0.25, 0.25])
    assert not diff(a, a.replace(boxes=a.boxes + np.eye(7)[6] * np.pi)).agree


def test_poses_that_one_side_has_lost_are_named(ours):
    with pytest.warns(DetpostWarning, match="only B has poses"):
        assert diff(ours, ours.replace(poses=np.ones((60, 7), np.float32))).agree
