"""A result as a Python object: indexing, images, box formats, devices and display."""

import numpy as np
import pytest
from devices import torch_for
from made_results import assert_same, assert_same_bytes, full_result, made_poses, made_result

import detpost
from detpost import ConfigError, InputError


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([4, 1, 3, 0, 2], [1, 0, 2, 4, 3]),
        (slice(None, None, -1), [2, 1, 0, 4, 3]),
        (slice(1, 4), [1, 2, 3]),
        ([], []),
        (3, [3]),
        (np.int64(-1), [4]),
        ([4, 4, 0], [0, 4, 4]),
        ([True, False, False, True, False], [0, 3]),
    ],
)
@pytest.mark.parametrize("tensors", [False, True])
def test_rows_stay_with_their_images(rows, expected, tensors):
    whole = full_result()
    if tensors:
        pytest.importorskip("torch")
    picked = (whole.to("cpu") if tensors else whole)[rows].numpy()
    assert picked.image_ids.tolist() == [5001, 42, 7]
    for name, array in whole.arrays().items():
        if not name.startswith("image") or name == "image_index":
            wanted = [np.asarray(array[row]).tolist() for row in expected]
            assert [np.asarray(value).tolist() for value in picked.arrays()[name]] == wanted


@pytest.mark.parametrize("rows", [5, [True, False], 0.5, "boxes", (slice(None), 0), [[0]], True])
def test_other_indices_are_refused(rows):
    with pytest.raises(IndexError):
        made_result()[rows]


def test_iteration_and_images():
    whole = full_result()
    assert [row.scores.item() for row in whole] == whole.scores.tolist()
    images = dict(whole.by_image())
    assert {key: len(image) for key, image in images.items()} == {5001: 3, 42: 0, 7: 2}
    assert_same_bytes(detpost.concatenate(images.values()), whole)
    assert_same(whole.images(-1, 99), images[7])
    assert whole.images(2, 1).image_count == whole.images(8, 9).image_count == 0
    for name in (7, np.int32(7), "7", "0007.jpg"):
        assert_same(whole.image(name), images[7])
    named = whole.replace(image_extras={"file_name": np.array(["a/x.png", "a/y.png", "b/y.png"])})
    assert [named.image(name).image_ids[0] for name in ("x", "b/y.png")] == [5001, 7]
    for name, message in ((0, "no image 0"), ("y", "ambiguous"), ([7, 42], "whole number")):
        with pytest.raises(InputError, match=message):
            named.image(name)


def test_numpy_takes_a_result_for_one_object():
    whole = made_result()
    assert np.array([whole, whole], object).tolist() == [whole, whole]
    with pytest.raises(InputError):
        detpost.iou(whole, whole)


@pytest.mark.parametrize("tensors", [False, True])
def test_box_formats(tensors):
    def boxes(row, *arguments, **options):
        one = made_result([0], [1], boxes=np.array([row], np.float32))
        if tensors:
            pytest.importorskip("torch")
            one = one.to("cpu")
        converted = one.boxes_as(*arguments, **options)
        assert type(converted) is type(one.boxes) and converted.dtype == one.boxes.dtype
        return converted[0].tolist()

    assert boxes([2, 4, 8, 6], "xywh") == [2, 4, 6, 2]
    assert boxes([2, 4, 8, 6], "cxcywh") == [5, 5, 6, 2]
    assert boxes([2, 4, 8, 6], "rotated") == [5, 5, 6, 2, 0]
    assert boxes([2, 4, 8, 6], "quad") == [2, 4, 8, 4, 8, 6, 2, 6]
    assert boxes([5, 5, 6, 2, 90], "quad") == [6, 2, 6, 8, 4, 8, 4, 2]
    assert boxes([5, 5, 6, 2, 90], "xywh") == [4, 2, 2, 6]
    assert boxes([5, 5, 6, 2, 90], "rotated", angle="ccw_radians")[4] == pytest.approx(-np.pi / 2)
    assert boxes([0, 1, 1, 0, 3, 1, 1, 4], "xyxy") == [0, 0, 3, 4]
    for row, box_format in (([0] * 8, "rotated"), ([0] * 7, "xyxy"), ([0] * 4, "box3d")):
        with pytest.raises(InputError, match="cannot be given"):
            boxes(row, box_format)
    with pytest.raises(ConfigError, match="cxcywh"):
        boxes([0] * 4, "yolo")


def test_to_a_device_and_back(device):
    torch_for(device)
    moved = full_result().to(device)
    for array in (moved.boxes, moved.keypoints, moved.image_shape, moved.image(7).bitmaps()):
        assert array.device.type == device
    assert_same_bytes(moved.numpy(), full_result())
    assert_same_bytes(moved.to("cpu").numpy(), full_result())


def test_bitmaps_need_one_size():
    assert full_result().image(42).bitmaps().shape == (0, 200, 300)
    assert full_result()[3:].bitmaps().shape == (2, 333, 500)
    with pytest.raises(InputError, match="differ in size"):
        full_result().bitmaps()


def test_a_notebook_shows_the_first_rows_as_text():
    html = made_result(["<b>"], [25], row_extras={"<i>": np.full(25, "<script>")})._repr_html_()
    assert html.count("<tr>") == 12 and "15 more" in html
    assert not any(tag in html for tag in ("<b>", "<i>", "<script>"))
    assert "traffic light" in full_result()._repr_html_()
    assert "<th>qw</th>" in made_poses(boxes=None)[:0]._repr_html_()
