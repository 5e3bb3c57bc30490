"""One small call of each box operation, as a function of its arrays."""

import numpy as np

import detpost

SIZE = (64, 96)
GRIDS = ((8, 12), (4, 6))


def uniform(rng, *shape):
    return rng.random(shape, np.float32)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def boxes(rng, *shape, side=40):
    corner = uniform(rng, *shape, 2) * side
    return np.concatenate([corner, corner + (0.1 + uniform(rng, *shape, 2)) * side / 2], -1)


def rotated(rng, *shape):
    return np.concatenate([boxes(rng, *shape), uniform(rng, *shape, 1) * 180], -1)


def sizes(images):
    return np.tile(np.float32([60, 90]), (images, 1))


def maps(rng, images, *channels):
    return [normal(rng, images, count, *grid) / 2 for count in channels for grid in GRIDS]


def _proposals(scores, deltas, anchors, shape, **more):
    return detpost.proposals(scores, deltas, anchors, shape, post_nms_top_n=30, **more)


def _retinanet(s0, s1, d0, d1, shape, **more):
    more.update(anchor_sizes=[16, 32], input_hw=SIZE, max_detections=30)
    return detpost.retinanet([s0, s1], [d0, d1], None, shape, **more)


def _fcos(s0, s1, d0, d1, c0, c1, shape, **more):
    more.update(anchor_sizes=[8, 16], strides=[8, 16], max_detections=30)
    return detpost.fcos([s0, s1], [d0, d1], [c0, c1], None, shape, **more)


# Each is the call, and a function of a generator and a batch size that makes its arrays.
HEADS = {
    "suppress": (
        lambda b, s, **more: detpost.suppress(b, s, max_detections=30, **more),
        lambda rng, n: [boxes(rng, n, 200), uniform(rng, n, 200, 3)],
    ),
    "suppress_rotated": (
        lambda b, s, **more: detpost.suppress(
            b, s, box_format="rotated", max_detections=300, class_iou_thresholds={1: 0.2}, **more
        ),
        lambda rng, n: [rotated(rng, n, 50), uniform(rng, n, 50, 2)],
    ),
    "soft_nms": (
        lambda b, s, **more: detpost.soft_nms(b, s, max_detections=30, **more),
        lambda rng, n: [boxes(rng, n, 200), uniform(rng, n, 200, 3)],
    ),
    "matrix_nms": (
        lambda b, s, **more: detpost.matrix_nms(
            b, s, box_format="rotated", max_detections=30, **more
        ),
        lambda rng, n: [rotated(rng, n, 50), uniform(rng, n, 50)],
    ),
    "proposals": (
        _proposals,
        lambda rng, n: [
            uniform(rng, n, 3, 8, 12),
            normal(rng, n, 12, 8, 12) / 4,
            boxes(rng, 8, 12, 3),
            sizes(n),
        ],
    ),
    "ssd": (
        lambda s, d, a, **more: detpost.ssd(s, d, a, max_detections=30, **more),
        lambda rng, n: [uniform(rng, n, 5, 90), normal(rng, n, 360), boxes(rng, 90, side=0.6)],
    ),
    "yolo": (
        lambda pred, **more: detpost.yolo(pred, variant="yolox", input_hw=SIZE, **more),
        lambda rng, n: [uniform(rng, n, 126, 9)],
    ),
    "yolo_obb": (
        lambda pred, **more: detpost.yolo(pred, variant="obb", max_detections=30, **more),
        lambda rng, n: [uniform(rng, n, 8, 100)],
    ),
    "retinanet": (_retinanet, lambda rng, n: [*maps(rng, n, 6, 12), sizes(n)]),
    "fcos": (_fcos, lambda rng, n: [*maps(rng, n, 3, 4, 1), sizes(n)]),
    "box_head": (
        lambda s, d, p, shape, **more: detpost.box_head(s, d, p, shape, **more),
        lambda rng, n: [normal(rng, n, 40, 5), normal(rng, n, 40, 20), boxes(rng, n, 40), sizes(n)],
    ),
    "detr": (
        lambda logits, b, **more: detpost.detr(logits, b, max_detections=10, **more),
        lambda rng, n: [normal(rng, n, 20, 7), uniform(rng, n, 20, 4)],
    ),
}


def _padded(call):
    return lambda *arrays: tuple(call(*arrays, padded=True))


def _flat(call):
    def rows(*arrays):
        detections = call(*arrays)
        return (
            detections.boxes,
            detections.scores,
            detections.labels,
            detections.image_index,
            detections.source_index,
        )

    return rows


# These return tuples of arrays.
FIXED_SHAPE = {
    "iou": (
        lambda a, b: (detpost.iou(a, b), detpost.iou(a, a / 2, paired=True, pixel_offset=True)),
        lambda rng, n: [boxes(rng, 10 * n), boxes(rng, 7)],
    ),
    **{name: (_padded(call), make) for name, (call, make) in HEADS.items()},
}
CALLS = {
    **FIXED_SHAPE,
    "nms": (
        lambda b, s, labels: (detpost.nms(b, s), detpost.nms(b, s, 0.3, labels=labels)),
        lambda rng, n: [boxes(rng, 99 * n), uniform(rng, 99 * n), rng.integers(0, 3, 99 * n)],
    ),
    **{f"{name}_flat": (_flat(call), make) for name, (call, make) in HEADS.items()},
}


def arrays_for(name, seed=0, images=2):
    return CALLS[name][1](np.random.default_rng(seed), images)
