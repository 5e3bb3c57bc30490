import numpy as np
import pytest

import detpost


@pytest.fixture(params=["numpy", "torch"])
def found(request):
    convert = pytest.importorskip("torch").as_tensor if request.param == "torch" else np.asarray
    sizes = np.float32([[4, 4], [10, 2], [30, 30], [8, 8], [1, 50]])
    arrays = [
        np.hstack([sizes * 0, sizes]),
        np.float32([0.9, 0.7, 0.3, 0.8, 0.1]),
        [0, 1, 2, 1, 0],
        [0, 0, 0, 2, 2],
    ]
    boxes, scores, labels, index = map(convert, arrays)
    result = detpost.suppress(boxes, scores, labels=labels, image_index=index, iou_threshold=None)
    return result.replace(class_names=np.array(["cat", "dog", "bird"]))


@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, [0, 1, 2, 3, 4]),
        ({"score_threshold": 0.7}, [0, 1, 3]),
        ({"score_threshold": 0.5, "class_thresholds": {1: 0.75, "bird": 0.3}}, [0, 2, 3]),
        ({"labels": ["dog", 2]}, [1, 2, 3]),
        ({"labels": []}, []),
        ({"exclude_labels": [1]}, [0, 2, 4]),
        ({"min_size": 4, "max_size": 8}, [0, 3]),
        ({"min_area": 20, "max_area": 64}, [1, 3, 4]),
        ({"max_detections": 1, "exclude_labels": ["cat"]}, [1, 3]),
    ],
    ids=str,
)
def test_options(found, options, rows):
    kept = detpost.filter(found, **options)
    assert (kept.source_index.tolist(), kept.image_count) == (rows, 3)


def test_sizes_of_oriented_boxes():
    rotated = detpost.suppress([[0, 0, 10, 5, 30], [50, 0, 10, 4, 30]], box_format="rotated")
    quads = detpost.suppress([[0, 0, 8, 6, 5, 10, -3, 4], [50, 0, 60, 0, 60, 4, 50, 4]])
    for found in (rotated, quads):
        assert detpost.filter(found, min_size=5).source_index.tolist() == [0]
        assert detpost.filter(found, max_area=49).source_index.tolist() == [1]


def test_an_unknown_name(found):
    with pytest.raises(detpost.InputError, match="Did you mean 'bird'"):
        detpost.filter(found, labels=["birds"])
