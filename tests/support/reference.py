"""The box stages in plain NumPy, written to read like their definitions."""

from itertools import pairwise

import exact_geometry
import numpy as np

F = np.float32


def overlaps(box, others, pixel_offset=False, overlap="iou"):
    """One box against many, in the type of the boxes. NaN where they do not intersect."""
    if len(box) != 4:
        return _oriented_overlaps(box, others, overlap)
    offset = box.dtype.type(pixel_offset)
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2]) + offset
    common = np.where((sides > 0).all(axis=1), sides[:, 0] * sides[:, 1], np.nan)
    own, theirs = (np.prod(b[..., 2:] - b[..., :2] + offset, axis=-1) for b in (box, others))
    value = common / (np.minimum(own, theirs) if overlap == "ios" else own + theirs - common)
    if overlap == "diou":
        apart = ((box[:2] + box[2:]) - (others[:, :2] + others[:, 2:])) / 2
        hull = np.maximum(box[2:], others[:, 2:]) - np.minimum(box[:2], others[:, :2]) + offset
        value = value - (apart * apart).sum(axis=1) / (hull * hull).sum(axis=1)
    return np.where(common > 0, value, np.nan)


def _oriented_overlaps(box, others, overlap):
    def circle(b):
        if b.shape[-1] == 5:
            return b[..., :2], np.hypot(b[..., 2], b[..., 3]) / 2
        points = b.reshape(*b.shape[:-1], 4, 2)
        return points[..., 0, :], np.linalg.norm(np.ptp(points, axis=-2), axis=-1)

    (centre, radius), (centres, radii) = circle(box.astype(float)), circle(others.astype(float))
    values = np.full(len(others), np.nan, box.dtype)
    for i in np.flatnonzero(np.linalg.norm(centres - centre, axis=1) <= radius + radii):
        common, a, b = exact_geometry.areas(box, others[i])
        if common > 1e-35:
            values[i] = float(common / (min(a, b) if overlap == "ios" else a + b - common))
    return values


def rank(scores, score_threshold=None, top_n=None):
    threshold = F(-np.inf if score_threshold is None else score_threshold)
    passing = np.flatnonzero(scores >= threshold)
    return passing[np.argsort(-scores[passing], kind="stable")][:top_n]


def walk(order, boxes, labels, iou_threshold=0.5, max_detections=None, **options):
    """Greedy suppression of the candidates `order`."""
    order = [i for i in order if np.isfinite(boxes[i]).all()]
    if iou_threshold is None:
        return np.array(order[:max_detections], np.int64)
    real = boxes.dtype.type
    threshold, eta = real(iou_threshold), real(options.pop("eta", 1))
    exceeds = np.greater_equal if options.pop("inclusive", False) else np.greater
    labels = np.zeros_like(labels) if options.pop("class_agnostic", False) else labels
    own = options.pop("class_iou_thresholds", {})
    kept, count = np.zeros(len(order), np.int64), 0
    for i in order:
        if count == max_detections:
            break
        rivals = kept[:count][labels[kept[:count]] == labels[i]]
        with np.errstate(all="ignore"):
            values = overlaps(boxes[i], boxes[rivals], **options)
        if not exceeds(values, real(own.get(labels[i], threshold))).any():
            kept[count], count = i, count + 1
            threshold = threshold * eta if threshold > 0.5 else threshold
    return kept[:count]


def nms(boxes, scores, labels=None, score_threshold=None, pre_nms_top_n=None, **options):
    labels = np.zeros(len(boxes), np.int64) if labels is None else labels
    return walk(rank(scores.astype(F), score_threshold, pre_nms_top_n), boxes, labels, **options)


def activate(raw, activation):
    raw = raw.astype(np.float64)
    if activation == "sigmoid":
        return (1 / (1 + np.exp(-raw))).astype(F)
    if activation == "softmax":
        terms = np.exp(raw - raw.max(axis=-1, keepdims=True))
        return (terms / terms.sum(axis=-1, keepdims=True)).astype(F)
    return raw.astype(F)


def best_only(scores, raw):
    """The (rows, classes) scores with all but each row's best class made no candidate."""
    best = np.nan_to_num(raw, nan=-np.inf).argmax(axis=1)
    return np.where(np.arange(raw.shape[1]) == best[:, None], scores, F(np.nan))


def corners(centres, sizes, offset=0):
    return np.concatenate([centres - sizes / 2, centres + sizes / 2 - F(offset)], axis=-1)


def decode(anchors, deltas, variances=1, offset=0):
    sizes = anchors[..., 2:] - anchors[..., :2] + F(offset)
    centres, deltas = anchors[..., :2] + sizes / 2, deltas * np.asarray(variances, F)
    scales = np.exp(np.minimum(deltas[..., 2:], F(np.log(1000 / 16))))
    return corners(centres + deltas[..., :2] * sizes, scales * sizes, offset)


def fit(boxes, image_shape, min_size=None, offset=0):
    """Clipped boxes; NaN for those that are dropped."""
    limits = np.asarray(image_shape, F)[::-1]
    clipped = boxes.clip(0, np.tile(limits, 2) - F(offset))
    sides = clipped[..., 2:] - clipped[..., :2] + F(offset)
    stays = np.isfinite(boxes).all(axis=-1) & (sides >= (min_size or -np.inf)).all(axis=-1)
    if offset:
        stays &= (clipped[..., :2] + sides / 2 <= limits).all(axis=-1)
    return np.where(stays[..., None], clipped, F(np.nan))


def detect(boxes, scores, score_threshold=None, pre_nms_top_n=None, level_sizes=None, **options):
    """Boxes, scores, classes and rows, from (rows, classes) scores and boxes for rows or both."""
    rows, classes = scores.shape
    boxes = np.broadcast_to(
        boxes if boxes.ndim == 3 else boxes[:, None], (rows, classes, boxes.shape[-1])
    )
    boxes, scores, labels = (
        boxes.reshape(-1, boxes.shape[-1]),
        scores.ravel(),
        np.tile(np.arange(classes), rows),
    )
    starts = np.cumsum([0, *(level_sizes or [rows])]) * classes
    levels = [
        start + rank(scores[start:stop], score_threshold, pre_nms_top_n)
        for start, stop in pairwise(starts)
    ]
    if options.pop("suppress_per_level", False):
        levels = [walk(order, boxes, labels, **options) for order in levels]
        options["iou_threshold"] = None
    joined = np.sort(np.concatenate(levels))
    kept = walk(joined[rank(scores[joined])], boxes, labels, **options)
    return boxes[kept], scores[kept], labels[kept], kept // classes


def as_table(planes, anchors):
    """(A * K, H, W) as (H * W * A, K)."""
    channels, height, width = planes.shape
    columns = channels // anchors
    return planes.reshape(anchors, columns, height * width).transpose(2, 0, 1).reshape(-1, columns)


def proposals(scores, deltas, anchors, image_shape, variances=1, min_size=1, **options):
    """One image; the first three arguments are lists of levels."""
    options = {"pre_nms_top_n": 6000, "max_detections": 1000, "iou_threshold": 0.7, **options}
    offset = int(options.get("pixel_offset", False))
    tables = [as_table(d, len(s)) for s, d in zip(scores, deltas, strict=True)]
    boxes = decode(
        np.concatenate([a.reshape(-1, 4) for a in anchors]),
        np.concatenate(tables),
        variances,
        offset,
    )
    return detect(
        fit(boxes, image_shape, min_size, offset),
        np.concatenate([as_table(s, len(s)) for s in scores]),
        level_sizes=[len(table) for table in tables],
        suppress_per_level=True,
        **options,
    )


def ssd(scores, deltas, anchors, variances=(0.1, 0.1, 0.2, 0.2), clip=True, **options):
    raw = scores.T.astype(F)
    table = activate(raw, options.pop("activation", "none"))[:, 1:]
    table = table if options.pop("multi_label", False) else best_only(table, raw[:, 1:])
    boxes = decode(anchors, deltas.reshape(-1, 4), variances)
    return detect(
        fit(boxes, (1, 1)) if clip else boxes, table, **{"score_threshold": 0.01, **options}
    )


def assert_matches(detections, expected, tolerance=1e-3):
    """`expected` has an entry of `detect` for each image.

    Indices are exact. NumPy's exp rounds differently, so values may differ by a few ulp.
    """
    boxes, scores, labels, rows = (np.concatenate(parts) for parts in zip(*expected, strict=True))
    images = np.repeat(np.arange(len(expected)), [len(image[1]) for image in expected])
    np.testing.assert_array_equal(detections.source_index, rows)
    np.testing.assert_array_equal(detections.image_index, images)
    np.testing.assert_array_equal(detections.labels, labels)
    np.testing.assert_allclose(detections.scores, scores, rtol=2e-6)
    np.testing.assert_allclose(detections.boxes, boxes, atol=tolerance, rtol=0)
