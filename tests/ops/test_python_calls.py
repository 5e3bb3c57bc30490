"""The public calls, given what a newcomer would hand them."""

import numpy as np
import pytest
from commandline import crowd

import detpost

BOXES, SCORES = crowd(0).values()


@pytest.mark.parametrize("call", ["suppress", "soft_nms", "matrix_nms"])
def test_a_result_can_be_thinned_again(call):
    thin, everything = getattr(detpost, call), detpost.suppress(BOXES, SCORES, iou_threshold=None)
    again, direct = thin(everything, max_detections=9), thin(BOXES, SCORES, max_detections=9)
    np.testing.assert_array_equal(again.source_index, direct.source_index)
    np.testing.assert_array_equal(again.scores, direct.scores)
    with pytest.raises(detpost.InputError, match="nor further arrays"):
        thin(everything, SCORES)


def test_an_option_may_be_an_array_without_axes():
    keep = detpost.nms(BOXES, SCORES, np.array(0.3), max_detections=np.array(7))
    np.testing.assert_array_equal(keep, detpost.nms(BOXES, SCORES, 0.3)[:7])
    for wrong in (np.array(True), np.array([0.3]), np.array("0.3")):
        with pytest.raises(detpost.ConfigError, match="must be a number"):
            detpost.nms(BOXES, SCORES, wrong)


def test_an_empty_list_has_no_overlaps():
    assert detpost.iou(BOXES, []).shape == (len(BOXES), 0)


@pytest.mark.parametrize(
    ("call", "arrays"),
    [
        ("filter", 1),
        ("weighted_nms", 1),
        ("masks", 2),
        ("keypoints", 2),
        ("georeference", 2),
        ("pnp", 3),
        ("correct_depth", 4),
    ],
)
def test_a_step_refuses_plain_boxes(call, arrays):
    with pytest.raises(detpost.InputError, match="takes Detections"):
        getattr(detpost, call)(*[BOXES] * arrays)


def test_mistakes_say_what_to_call(tmp_path):
    with pytest.raises(detpost.InputError, match="takes a list"):
        detpost.fuse(boxes for boxes in [BOXES, BOXES])
    with pytest.raises(detpost.ConfigError, match="from_yaml"):
        detpost.Pipeline("rpn.yaml")
    with pytest.raises(detpost.ConfigError, match="detpost convert"):
        detpost.suppress(BOXES, SCORES).save(tmp_path / "found.json")
    assert not list(tmp_path.iterdir())
