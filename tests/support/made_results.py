"""Seeded results for the tests of files, and comparing results."""

import numpy as np

from detpost import Detections
from detpost.detections import Ragged


def made_result(ids=(5001, 42, 7), per_image=(3, 0, 2), columns=4, seed=0, **changes):
    random = np.random.default_rng(seed)
    count = sum(per_image)
    boxes = random.uniform(1, 100, (count, columns)).astype(np.float32)
    boxes[:, 2:4] += boxes[:, :2]
    return (
        Detections(
            boxes=boxes,
            scores=random.uniform(0, 1, count).astype(np.float32),
            labels=random.integers(0, 3, count),
            image_index=np.repeat(np.arange(len(ids)), per_image),
            source_index=random.integers(0, 9000, count),
            image_ids=np.array(ids),
            space="image",
        )
        .ranked()
        .replace(**changes)
    )


def rich_result(**changes):
    """With every optional array."""
    return made_result(
        image_shape=np.array([[480, 640], [200, 300], [333, 500]], np.float32),
        class_names=np.array(["cat", "traffic light", "=犬"]),
        row_extras={
            "track_id": np.arange(5),
            "keypoints": np.arange(30.0).reshape(5, 2, 3) / 8,
            "note": np.array(["a,b", 'say "x"', "-1", "two\nlines", "007"]),
            "score": np.array([True, False, True, True, False]),
        },
        image_extras={"ratio": np.array([0.5, 0.25, 2.0])},
    ).replace(**changes)


def full_result():
    """`rich_result`, with keypoints and masks."""
    random, rich = np.random.default_rng(2), rich_result()
    frames = rich.image_shape[rich.image_index].astype(int).prod(axis=1)
    runs = [np.diff([0, *np.sort(random.choice(pixels, 6, False)), pixels]) for pixels in frames]
    keypoints = random.uniform(0, 99, (5, 4, 3)).astype(np.float32)
    return rich.replace(keypoints=keypoints, masks=Ragged.from_rows(runs, np.uint32))


def made_poses(**changes):
    random = np.random.default_rng(1)
    quaternions = random.normal(size=(5, 4))
    quaternions[:, 0] = np.abs(quaternions[:, 0])
    quaternions /= np.linalg.norm(quaternions, axis=1, keepdims=True)
    poses = np.hstack([quaternions, random.uniform(-1, 1, (5, 3))]).astype(np.float32)
    detections = made_result(
        ("48/1", "48/36", "59/1034"), (2, 1, 2), poses=poses, has_rotation=True
    )
    return detections.replace(**changes)


def assert_same(found, expected):
    """Equal arrays under equal names, whatever their types, and records apart."""
    ours, theirs = (
        {name: array for name, array in each.to_arrays().items() if name != "row.__record__"}
        for each in (found, expected)
    )
    assert sorted(ours) == sorted(theirs)
    for name, array in theirs.items():
        np.testing.assert_array_equal(ours[name], array, name)


def assert_same_bytes(detections, expected):
    ours, theirs = detections.to_arrays(), expected.to_arrays()
    assert sorted(ours) == sorted(theirs)
    for name, array in theirs.items():
        assert (ours[name].dtype, ours[name].shape) == (array.dtype, array.shape), name
        assert ours[name].tobytes() == array.tobytes(), name
