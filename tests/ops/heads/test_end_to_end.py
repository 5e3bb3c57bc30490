import numpy as np
import pytest
from devices import torch_for

import detpost
from detpost import ConfigError, InputError, Pipeline

ROWS = np.float32(
    [
        [[0, 0, 9, 9, 0.5, 2], [1, 0, 9, 9, 0.75, 2], [0, 0, 0, 0, 0, 0], [1, 1, 5, 5, 0.5, 0]],
        [[-1] * 6, [2, 2, 8, 8, np.nan, 1], [2, 2, np.inf, 8, 1, 1], [3, 3, 7, 7, 0.25, 1]],
    ]
)
WITH_IMAGE = ["image", "x1", "y1", "x2", "y2", "label", "score"]


def places(detections):
    return list(zip(detections.image_index.tolist(), detections.source_index.tolist(), strict=True))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [(0, 1), (0, 0), (0, 3), (1, 3)]),
        ({"score_threshold": 0.5}, [(0, 1), (0, 0), (0, 3)]),
        ({"max_detections": 1}, [(0, 1), (1, 3)]),
        ({"num_dets": [1, 4]}, [(0, 0), (1, 3)]),
    ],
)
def test_padding_goes_and_the_rest_is_ranked(options, expected):
    whole = detpost.end_to_end(ROWS, **options)
    apart = detpost.end_to_end(ROWS[..., :4], ROWS[..., 4], ROWS[..., 5].astype(int), **options)
    for detections in (whole, apart):
        assert places(detections) == expected
        rows = np.c_[detections.boxes, detections.scores, detections.labels]
        assert rows.tolist() == [ROWS[place].tolist() for place in expected]


def test_columns_in_any_order():
    columns = ["h", "w", "skip", "cy", "cx", "score"]
    detections = detpost.end_to_end(np.array([[4, 2, 7, 10, 20, 1]]), columns=columns)
    assert (detections.boxes.tolist(), detections.labels.tolist()) == ([[19, 8, 21, 12]], [0])


def test_a_column_of_images_keeps_empty_ones_and_extras():
    rows = np.float32([[1, 0, 0, 9, 9, 4, 0.5], [0, 0, 0, 9, 9, 5, 0.25]])
    arrays = {"boxes": rows, "image_ids": np.array([7, 8, 9]), "track": np.array([30, 31])}
    detections = Pipeline([{"end_to_end": {"columns": WITH_IMAGE}}])(arrays)
    assert places(detections) == [(0, 1), (1, 0)] and detections.image_count == 3
    assert detections.row_extras["track"].tolist() == [31, 30]
    assert detpost.end_to_end(rows[:0], columns=WITH_IMAGE).image_count == 1


def test_tensors_give_tensors(place):
    rows = torch_for(place).as_tensor(ROWS, device=place)
    detections = detpost.end_to_end(rows)
    assert detections.labels.device == rows.device and detections.labels.tolist() == [2, 2, 0, 1]


@pytest.mark.parametrize(
    ("arrays", "options", "error", "message"),
    [
        ([ROWS[..., :5]], {}, InputError, "set columns"),
        ([ROWS[..., [0, 1, 2, 3, 5, 4]]], {}, InputError, "whole numbers"),
        ([ROWS[..., :4], ROWS[0, :, 4], ROWS[..., 5]], {}, InputError, "scores must have shape"),
        ([ROWS], {"num_dets": [5, 0]}, InputError, "from 0 to 4"),
        ([ROWS], {"num_dets": [1]}, InputError, "one for each image"),
        ([np.full((1, 7), 1e9)], {"columns": WITH_IMAGE}, InputError, "count the images"),
        ([ROWS], {"columns": ["x1", "y1", "w", "h"]}, ConfigError, "columns needs"),
    ],
)
def test_mistakes(arrays, options, error, message):
    with pytest.raises(error, match=message):
        detpost.end_to_end(*arrays, **options)
