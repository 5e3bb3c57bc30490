import numpy as np
import pytest
from devices import torch_for

from detpost import ConfigError, Detections, InputError
from detpost.ops.transforms.relabel import Relabel

TRUTH = {"truth_ids": np.array([9, 4]), "truth_names": np.array(["Traffic light", "cat"])}


def result(labels):
    count = len(labels)
    zeros = np.zeros(count, np.int64)
    boxes, scores = np.zeros((count, 4), np.float32), np.ones(count, np.float32)
    return Detections(
        boxes, scores, np.array(labels, np.int64), zeros, np.arange(count), np.arange(1)
    )


@pytest.mark.parametrize(
    ("options", "labels", "expected"),
    [
        ({"mapping": "coco80_to_91"}, [0, 10, 11, 60, 79], [1, 11, 13, 67, 90]),
        ({"mapping": "coco91_to_80"}, [1, 13, 90], [0, 11, 79]),
        ({"mapping": "category_ids"}, [1, 0], [6, 5]),
        ({"mapping": [7, 2**62]}, [1, 0], [2**62, 7]),
        ({"mapping": [7]}, [], []),
        ({"mapping": {-3: 1, 2**40: 2}}, [2**40, -3], [2, 1]),
        ({"mapping": {1: 5}, "unmapped": "drop"}, [0, 1, 2], [5]),
        ({"mapping": {1: 5}, "unmapped": "keep"}, [0, 1, 2], [0, 5, 2]),
        ({"mapping": "names", "class_names": ["CAT", "traffic_light"]}, [0, 1], [4, 9]),
        ({"offset": 1}, [0, 89], [1, 90]),
    ],
)
def test_mappings(options, labels, expected):
    detections = Relabel(**options).apply(
        result(labels), {"category_ids": np.array([5, 6]), **TRUTH}
    )
    assert (detections.labels.tolist(), detections.labels.dtype) == (expected, np.int64)


def test_tensors(device):
    torch = torch_for(device)
    found = result([0, 80, 11])._map_rows(lambda array: torch.as_tensor(array, device=device))
    labels = Relabel(mapping="coco80_to_91", unmapped="drop").apply(found, {}).labels
    assert (labels.tolist(), labels.device.type) == ([1, 13], device)


def test_names_move_with_their_labels():
    detections = result([0, 1]).replace(class_names=np.array(["cat", "dog"]))
    assert Relabel(mapping=[3, 1]).apply(detections, {}).class_names.tolist() == [
        "",
        "dog",
        "",
        "cat",
    ]
    assert Relabel(offset=1).apply(detections, {}).class_names.tolist() == ["", "cat", "dog"]
    assert Relabel(mapping=[2**40, 1]).apply(detections, {}).class_names is None


@pytest.mark.parametrize(
    ("options", "arrays", "message"),
    [
        ({"mapping": [5]}, {}, "label 1 is not in the mapping"),
        ({"mapping": "category_ids"}, {}, "no array 'category_ids'"),
        ({"mapping": "names"}, TRUTH, "Set the option class_names"),
        ({"mapping": "names", "class_names": ["cat", "a"]}, {}, "--images"),
        ({"mapping": "names", "class_names": ["cat", "cats"]}, TRUTH, "'cats'. Did you mean 'cat'"),
    ],
)
def test_a_label_without_an_id_is_an_error(options, arrays, message):
    with pytest.raises(InputError, match=message):
        Relabel(**options).apply(result([0, 1]), arrays)


@pytest.mark.parametrize("options", [{}, {"mapping": [1], "offset": 1}])
def test_one_rule_is_needed(options):
    with pytest.raises(ConfigError, match="mapping"):
        Relabel(**options)
