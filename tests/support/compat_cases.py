"""Seeded arguments for the functions of `detpost.compat`. Scores are distinct, so never tie."""

import numpy as np


def pick(rng, *values):
    return values[rng.integers(len(values))]


def distinct_scores(rng, *shape):
    count = int(np.prod(shape))
    return ((rng.permutation(count) + 0.5) / count).astype(np.float32).reshape(shape)


def boxes(rng, *shape, side=60.0):
    corner = rng.uniform(0, side, (*shape, 2))
    sides = rng.uniform(side / 20, side / 2, (*shape, 2))
    return np.concatenate([corner, corner + sides], -1).astype(np.float32)


def generate_proposals(seed):
    rng = np.random.default_rng(seed)
    images, anchors, height, width = rng.integers(1, [4, 5, 12, 12])
    deltas = rng.normal(0, pick(rng, 0.1, 0.5, 4), (images, 4 * anchors, height, width))
    sizes = rng.integers(30, 90, (images, 2))
    if seed % 5 == 0:
        sizes[rng.integers(images)] = 1  # nothing is left in this image
    grid = pick(rng, (height, width, anchors), (height * width * anchors,))
    arrays = [
        distinct_scores(rng, images, anchors, height, width),
        deltas.astype(np.float32),
        sizes.astype(np.float32),
        boxes(rng, *grid),
        rng.uniform(0.2, 1, (*grid, 4)).astype(np.float32),
    ]
    return arrays, {
        "pre_nms_top_n": pick(rng, 6000, 40, 1, 0, -1),
        "post_nms_top_n": pick(rng, 1000, 12, 1, 0, -1),
        "nms_thresh": pick(rng, 0.5, 0.7, 0.9, 0.2, 0.0, -1.0, 1.5),
        "min_size": pick(rng, 0.1, 0.0, 4.5, 14.5),
        "eta": pick(rng, 1.0, 0.9, 0.99, 1.5),
        "pixel_offset": pick(rng, False, True),
        "return_rois_num": True,
    }


def paddle_nms(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(20, 200))
    arrays = {
        "boxes": boxes(rng, count),
        "scores": distinct_scores(rng, count) if seed % 4 else None,
        "category_idxs": rng.integers(0, 4, count) if seed % 3 else None,
    }
    return arrays, {
        "iou_threshold": pick(rng, 0.3, 0.0, 0.6, 1.0),
        "categories": pick(rng, [0, 1, 2, 3], [2, 0], [1, 7]),
        "top_k": pick(rng, None, 1, 7, count),
    }


def multibox_detection(seed):
    rng = np.random.default_rng(seed)
    images, classes, anchors = rng.integers([1, 2, 1], [4, 7, 200])
    arrays = [
        distinct_scores(rng, images, classes, anchors),
        rng.normal(0, pick(rng, 0.5, 2, 15), (images, 4 * anchors)).astype(np.float32),
        boxes(rng, 1, anchors, side=0.8),
    ]
    return arrays, {
        "clip": pick(rng, True, False),
        "threshold": pick(rng, 0.01, 0.0, 0.6, 0.95, 1.5),
        "background_id": 0,
        "nms_threshold": pick(rng, 0.5, 0.2, 0.8, 1.0, 0.0, -1.0, 1.5),
        "force_suppress": pick(rng, False, True),
        "variances": pick(rng, (0.1, 0.1, 0.2, 0.2), (0.2, 0.1, 0.3, 0.15)),
        "nms_topk": pick(rng, -1, 0, 1, 20, 1000),
    }
