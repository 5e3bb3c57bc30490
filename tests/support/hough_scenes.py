"""Small inputs for Hough voting."""

import numpy as np

from detpost.base.arrays import to_numpy

MODES = {
    "best": {"refine": False},
    "best-refined": {},
    "windows": {"refine": False, "vote_threshold": 12},
    "several": {"vote_threshold": 12},
    "ray": {"voting": "ray", "refine": False},
    "ray-refined": {"voting": "ray"},
}


def blank(height, width, classes=2, images=1):
    """Background alone. At a depth of 1, whose log is the 0 found here, the reach is 15.6."""
    return {
        "label_map": np.zeros((images, height, width), np.int32),
        "vertex_map": np.zeros((images, height, width, 3 * classes), np.float32),
        "extents": np.full((classes, 3), [0.25, 0.125, 0], np.float32),
        "intrinsics": np.float32([[100, 0, width / 2], [0, 110, height / 2], [0, 0, 1]]),
    }


def paint(scene, label, centre, radius, *, image=0, depth=1.0, hole=0, noise=0.0, seed=0):
    """Adds a ring of pixels that point at `centre`, give or take `noise` radians."""
    random = np.random.default_rng(seed)
    y, x = np.indices(scene["label_map"].shape[1:])
    distances = np.hypot(x - centre[0], y - centre[1])
    y, x = np.nonzero((distances < radius) & (distances >= hole))
    angles = np.arctan2(centre[1] - y, centre[0] - x) + random.normal(0, noise, len(x))
    depths = np.log(depth) + random.normal(0, noise / 5, len(x))
    field = np.column_stack([np.cos(angles), np.sin(angles), depths])
    scene["label_map"][image, y, x] = label
    scene["vertex_map"][image, y, x, 3 * label : 3 * label + 3] = field
    return scene


def crowded(seed, height=37, width=50, images=2):
    """Overlapping objects of three classes, some of them cut by the image's edge."""
    random = np.random.default_rng(seed)
    scene = blank(height, width, 4, images)
    scene["extents"] = random.uniform(0.1, 0.3, (4, 3)).astype(np.float32)
    for index in range(5 * images):
        centre, label = random.uniform(-1, [width + 1, height + 1]), random.integers(1, 4)
        radius, depth = random.uniform(6, 13), random.uniform(0.7, 1.4)
        paint(
            scene, label, centre, radius, image=index % images, depth=depth, noise=0.06, seed=index
        )
    return scene


def centres(detections):
    return (detections.boxes[:, :2] + detections.boxes[:, 2:]) / 2


def as_bytes(detections):
    names = ("boxes", "scores", "labels", "image_index", "source_index", "poses", "image_shape")
    arrays = {**{name: getattr(detections, name) for name in names}, **detections.row_extras}
    return {name: to_numpy(array).tobytes() for name, array in arrays.items()}
