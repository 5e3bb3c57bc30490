"""To and from pandas, supervision and torchvision's dictionaries."""

import numpy as np
import pytest
from made_results import assert_same, assert_same_bytes, full_result, made_poses, made_result

from detpost import Detections, DetpostWarning, InputError
from detpost.detections import Ragged

UNEVEN = {
    "note": Ragged.from_texts(["a" * 99, "", "é", "b", "c"]),
    "outline": Ragged.from_rows([[1.0], [], [2, 3], [], [4]], float),
}


@pytest.fixture
def pandas():
    return pytest.importorskip("pandas")


@pytest.mark.parametrize(
    "whole",
    [
        full_result(),
        made_poses(),
        made_poses(boxes=None, has_rotation=False),
        made_result(class_names=np.array(["a", "b", "c", "unused"]), numbered=False),
        made_result(row_extras=UNEVEN, space="unknown"),
        *(made_result(columns=columns) for columns in (5, 7, 8)),
    ],
)
def test_pandas_gives_all_back(pandas, whole):
    frame = whole.to_pandas()
    assert_same_bytes(Detections.from_pandas(frame), whole)
    assert_same_bytes(Detections.from_pandas(frame.iloc[::-1]), whole)
    assert_same(Detections.from_pandas(frame[frame.index != 3]), whole[[0, 1, 2, 4]])
    nothing = Detections.from_pandas(frame[:0])
    assert (len(nothing), nothing.image_ids.tolist()) == (0, whole.image_ids.tolist())


def test_a_frame_that_was_edited_or_joined(pandas):
    whole = full_result()
    frame = whole.to_pandas()
    assert frame.x2.tolist() == whole.boxes[:, 2].tolist()
    assert frame.class_name.tolist() == whole.label_names()
    other = frame.assign(image_id=frame.image_id + 1)
    other.attrs = {}
    joined = Detections.from_pandas(pandas.concat([frame, other]))
    assert joined.image_ids.tolist() == [5001, 7, 5002, 8]
    np.testing.assert_array_equal(joined.image(8).bitmaps(), whole.image(7).bitmaps())
    assert joined.label_names() == 2 * whole.label_names()
    halved = Detections.from_pandas(frame.drop(columns="mask").assign(image_width=50))
    assert halved.image_shape[:, 1].tolist() == [50, 300, 50]


def test_a_frame_of_ones_own(pandas):
    columns = {"image_id": ["b", "a", "b"], "label": ["Dog", "cat", "dog"], "score": [0.25, 1, 0.5]}
    frame = pandas.DataFrame(columns | {"x": [1, 2, 3], "y": 0, "w": 4, "h": 5})
    made = Detections.from_pandas(frame)
    assert made.boxes.tolist() == [[3, 0, 7, 5], [1, 0, 5, 5], [2, 0, 6, 5]]
    assert (made.label_names(), made.numbered) == (["Dog", "Dog", "cat"], False)
    assert (made.image_ids.tolist(), made.source_index.tolist()) == (["b", "a"], [2, 0, 1])
    with pytest.warns(DetpostWarning, match="no column image_id.*path"):
        Detections.from_pandas(frame.rename(columns={"image_id": "path"}))
    for wrong, message in (
        (frame.drop(columns="w"), "needs the columns"),
        (frame.assign(label=0, class_name=["a", "b", "a"]), "several values"),
        (frame.assign(note=[{}, {}, {}]), "'note' holds neither"),
        (frame.assign(label=[0, None, 1]), "whole numbers"),
        (frame.assign(image_id=["a", None, "b"]), "image_id is missing"),
        (frame.assign(x="left"), "numbers"),
        (frame.assign(space=["image", "unit", "image"]), "single value"),
    ):
        with pytest.raises(InputError, match=message):
            Detections.from_pandas(wrong)


def test_class_names_are_kept_whatever_the_labels(pandas):
    columns = {"image_id": 1, "score": 1, "class_name": ["a", "b"], "x": 0, "y": 0, "w": 4, "h": 5}
    frame = pandas.DataFrame(columns)
    assert Detections.from_pandas(frame.assign(label=[0.0, 2.0])).label_names() == ["a", "b"]
    with pytest.warns(DetpostWarning, match="names are an extra"):
        made = Detections.from_pandas(frame.assign(label=[-1, 2]))
    assert made.row_extras["class_name"].tolist() == ["a", "b"]


def assert_same_rows(back, whole):
    back = back.numpy()
    for name in ("boxes", "scores", "labels", "image_index", "image_ids", "keypoints"):
        np.testing.assert_array_equal(getattr(back, name), getattr(whole, name), name)
    for (_, ours), (_, theirs) in zip(back.by_image(), whole.by_image(), strict=True):
        np.testing.assert_array_equal(ours.bitmaps(), theirs.bitmaps())
    np.testing.assert_array_equal(back.row_extras["track_id"], whole.row_extras["track_id"])


def test_supervision():
    supervision, whole = pytest.importorskip("supervision"), full_result()
    images = [image.to_supervision() for _, image in whole.by_image()]
    assert images[2].tracker_id.tolist() == [3, 4]
    assert images[2].area.tolist() == whole.image(7).bitmaps().sum((1, 2)).tolist()
    back = Detections.from_supervision(images, whole.image_ids)
    assert_same_rows(back, whole)
    assert back.label_names() == whole.label_names()
    assert back.source_index.tolist() == whole.source_index.tolist()
    images[0].xyxy += 1
    assert_same(whole, full_result())
    assert len(Detections.from_supervision(supervision.Detections.empty())) == 0
    with pytest.raises(InputError, match="by_image"):
        whole.to_supervision()


def test_supervisions_own_kinds():
    supervision, image = pytest.importorskip("supervision"), full_result().image(7)
    other = image.to_supervision()
    frame = other.mask.shape[1:]
    whole_frame = np.tile([0, 0, *frame[::-1]], (2, 1))
    other.mask = supervision.CompactMask.from_dense(other.mask, whole_frame, frame)
    np.testing.assert_array_equal(Detections.from_supervision(other).bitmaps(), image.bitmaps())
    rotated = made_result([1], [4], columns=5)
    back = Detections.from_supervision(rotated.to_supervision())
    np.testing.assert_array_equal(back.boxes, rotated.boxes_as("quad"))


def test_torchvisions_dictionaries():
    torch, whole = pytest.importorskip("torch"), full_result()
    images = whole.to_torchvision()
    assert [image["masks"].shape for image in images] == [
        (3, 480, 640),
        (0, 200, 300),
        (2, 333, 500),
    ]
    assert all(isinstance(value, torch.Tensor) for image in images for value in image.values())
    back = Detections.from_torchvision(images, [5001, 42, 7])
    assert isinstance(back.boxes, torch.Tensor)
    assert_same_rows(back, whole)
    with pytest.raises(InputError, match="more than once"):
        Detections.from_torchvision(images, [1, 1, 2])
    with pytest.raises(InputError, match="3 boxes, and labels"):
        Detections.from_torchvision(images[0] | {"labels": torch.zeros(2)})


def test_a_detectors_output_and_its_targets():
    torch, tv = pytest.importorskip("torch"), pytest.importorskip("torchvision.tv_tensors")
    boxes = torch.tensor([[0.0, 0, 2, 2], [1, 1, 3, 3]], requires_grad=True)
    output = {
        "boxes": boxes,
        "scores": torch.tensor([0.25, 0.75]).half(),
        "masks": torch.tensor([[[[0.4, 0.6]]], [[[0.9, 0.5]]]]),
        "keypoints": torch.ones(2, 1, 3),
        "keypoints_scores": torch.tensor([[-3.0], [8.0]]),
    }
    made = Detections.from_torchvision([output, output])
    assert made.image_ids.tolist() == [0, 1] and made.source_index.tolist() == [1, 0, 1, 0]
    assert made.image(1).bitmaps().tolist() == [[[True, False]], [[False, True]]]
    assert made.keypoints[:2, 0, 2].tolist() == [8, -3] and output["keypoints"].eq(1).all()

    sized = [{"boxes": torch.zeros(n, 4), "orig_size": torch.tensor([3, 4])} for n in (2, 3)]
    assert not Detections.from_torchvision(sized).row_extras

    typed = tv.BoundingBoxes(boxes, format="XYXY", canvas_size=(9, 9))
    target = {"boxes": typed, "image_id": torch.tensor([139]), "iscrowd": torch.tensor([0, 1])}
    made = Detections.from_torchvision(target)
    assert type(made.boxes) is torch.Tensor and made.image_ids.tolist() == [139]
    assert made.row_extras["iscrowd"].tolist() == [0, 1]
    with pytest.raises(InputError, match="XYWH"):
        Detections.from_torchvision(
            {"boxes": tv.BoundingBoxes(boxes, format="XYWH", canvas_size=(9, 9))}
        )
