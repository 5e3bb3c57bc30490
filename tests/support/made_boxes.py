"""Seeded boxes, among them the arrangements that defeat spatial searches and parallel rounds."""

import numpy as np

# Around every vector, warp, list, chunk and tile width.
SIZES = [*range(6), *(2**power + step for power in range(3, 12) for step in (-1, 0, 1))]


def crowd(count, seed=0, dtype=np.float32, per_object=4):
    """Boxes that huddle around objects of many sizes, as a detector's do, and their scores."""
    rng = np.random.default_rng(seed)
    objects = count // per_object + 1
    centres = rng.uniform(-20, 30 * np.sqrt(objects), (objects, 2))
    sizes = np.exp(rng.normal(3, 0.6, (objects, 1)))
    of = rng.integers(objects, size=count)
    centre = centres[of] + sizes[of] * rng.normal(0, 0.12, (count, 2))
    size = sizes[of] * np.exp(rng.normal(0, 0.2, (count, 2)))
    boxes = np.hstack([centre - size / 2, centre + size / 2]).astype(dtype)
    return boxes, rng.random(count, np.float32)


def rotated(boxes, seed=0):
    angles = np.random.default_rng(seed).normal(30, 25, (len(boxes), 1))
    sides = (boxes[:, 2:] - boxes[:, :2]) * [1.4, 0.7]
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, sides, angles]).astype(boxes.dtype)


def quads(rotated_boxes):
    x, y, w, h, angle = rotated_boxes.astype(float).T[:, :, None]
    dx, dy = w / 2 * [-1, 1, 1, -1], h / 2 * [-1, -1, 1, 1]
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    points = np.stack([x + dx * cos - dy * sin, y + dx * sin + dy * cos], axis=-1)
    return points.reshape(-1, 8).astype(rotated_boxes.dtype)


def hard(kind, count):
    boxes, scores = crowd(count, seed=7)
    steps = np.arange(count, dtype=np.float32)
    if kind == "identical":
        boxes[:] = boxes[0]
    elif kind == "chain":  # each suppresses only the next, at a threshold of 0.5
        boxes, scores = steps[:, None] * np.float32([2, 0, 2, 0]) + np.float32([0, 0, 9, 9]), -steps
    elif kind == "equal_scores":
        scores[:] = 0.5
    elif kind == "giants":
        boxes[:: count // 50] = [0, 0, 900, 900] + 300 * np.random.default_rng(0).random(4)
    elif kind == "outlier":
        boxes[count // 2] += 1e7
    elif kind == "heaps":
        boxes, scores = crowd(count, per_object=400)
    elif kind == "needles":  # all in one cell of any grid, and no two alike
        boxes = steps[:, None] * np.float32([0, 0.125, 0, 0.125]) + np.float32([0, 0, 9000, 0.1])
    elif kind == "every_scale":
        boxes *= (10.0 ** np.random.default_rng(0).integers(-24, 24, (count, 1))).astype(np.float32)
    return boxes, scores


HARD = [
    "identical",
    "chain",
    "equal_scores",
    "giants",
    "outlier",
    "heaps",
    "needles",
    "every_scale",
]
