"""The suppression methods as their definitions read, for one image, and scenes to try them on."""

import numpy as np

import detpost

FORMATS = ("xyxy", "rotated", "quad")


def corners(rotated):
    x, y, w, h, angle = np.asarray(rotated, np.float64).T
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    offsets = [(dx * w / 2, dy * h / 2) for dx, dy in [(-1, -1), (1, -1), (1, 1), (-1, 1)]]
    points = [(x + dx * cos - dy * sin, y + dx * sin + dy * cos) for dx, dy in offsets]
    return np.stack([value for point in points for value in point], axis=-1)


def crowd(count, seed=0, box_format="xyxy", dtype=np.float32, classes=2):
    """Boxes of many sizes in overlapping heaps, scores with ties, and labels."""
    random = np.random.default_rng(seed)
    heaps = count // 6 + 1
    centres = random.uniform(-1, 1, (heaps, 2)) * 14 * heaps**0.5
    sizes = np.exp(random.uniform(1.5, 4, (heaps, 1))) * random.uniform(0.6, 1, (heaps, 2))
    heap = random.integers(heaps, size=count)
    size = sizes[heap] * random.uniform(0.85, 1.15, (count, 2))
    centre = centres[heap] + size * random.normal(0, 0.08, (count, 2))
    angle = random.uniform(-180, 180, heaps)[heap] + random.normal(0, 6, count)
    rotated = np.column_stack([centre, size, angle])
    upright = np.column_stack([centre - size / 2, centre + size / 2]).round()
    boxes = {"xyxy": upright, "rotated": rotated, "quad": corners(rotated)}[box_format]
    scores = (random.integers(1, 65, count) / 64).astype(np.float32)
    return boxes.astype(dtype), scores, random.integers(classes, size=count) * -(2**40)


def spoil(boxes, scores, seed=0):
    """A copy with NaN, infinite, negative, huge, empty and repeated values."""
    random = np.random.default_rng(seed)
    boxes, scores = boxes.copy(), scores.copy()
    for value in (np.nan, np.inf, -np.inf, 0.0, -0.0, -0.5):
        scores[random.integers(len(scores), size=2)] = value
    for value in (np.nan, np.inf, 1e30, -1e12, 1e-30, 0):
        boxes[random.integers(len(boxes), size=2), random.integers(boxes.shape[1])] = value
    boxes[random.integers(len(boxes), size=3)] = 0
    boxes[random.integers(len(boxes), size=6)] = boxes[0]
    return boxes, scores


def overlaps(a, b, **options):
    box_format = {4: "xyxy", 5: "rotated", 8: "quad"}[a.shape[1]]
    return detpost.iou(a, b, box_format=box_format, device="cpu", **options)


def by_rank(rows, scores):
    return sorted(rows, key=lambda row: (-scores[row], row))


def candidates(boxes, scores, threshold):
    passing = scores >= np.float32(-np.inf if threshold is None else threshold)
    return by_rank(np.flatnonzero(passing & np.isfinite(boxes).all(1)).tolist(), scores)


def decayed(score, factor):
    return score if score <= 0 else np.float32(score * factor if factor > 0 else 0)


def gaussian(exponent):
    """exp() as the kernels round it, so that near ties fall alike. It scales a box of width 1."""
    rows = np.zeros((np.size(exponent), 6), np.float32)
    rows[:, 2], rows[:, 4:] = np.ravel(exponent), 1
    anchors = np.tile(np.float32([-0.5, 0, 0.5, 1]), (len(rows), 1))
    options = {"variances": (1, 1, 1, 1), "clip": False, "iou_threshold": None, "device": "cpu"}
    scores = np.ones((2, len(rows)), np.float32)
    widths = 2 * detpost.ssd(scores, rows[:, :4], anchors, **options).boxes[:, 2]
    np.testing.assert_allclose(widths, np.exp(np.ravel(exponent)), rtol=1e-6)
    return widths.reshape(np.shape(exponent))


def soft_nms(boxes, scores, labels, method, score_threshold=0.001, iou_threshold=0.3, **measure):
    """Rows and their scores, for sigma 0.5."""
    iou = overlaps(boxes, boxes, **measure).clip(0) * (labels[:, None] == labels)
    if method == "linear":
        factors = np.where(iou > iou.dtype.type(iou_threshold), 1 - iou, 1).astype(np.float32)
    else:
        factors = gaussian(-(iou.astype(np.float32) ** 2) / np.float32(0.5))
    scores, waiting, kept = scores.copy(), candidates(boxes, scores, score_threshold), []
    while waiting:
        kept.append(waiting.pop(0))
        for row in waiting:
            scores[row] = decayed(scores[row], factors[kept[-1], row])
        waiting = sorted(set(waiting) & set(candidates(boxes, scores, score_threshold)))
        waiting = by_rank(waiting, scores)
    return kept, scores[kept]


def matrix_nms(boxes, scores, labels, method, score_threshold=0.001, **measure):
    order = candidates(boxes, scores, score_threshold)
    iou = overlaps(boxes[order], boxes[order], **measure).clip(0).astype(np.float32)
    iou = np.triu(iou * (labels[order][:, None] == labels[order]), 1)
    compensate_iou = iou.max(0, initial=0)[:, None]
    with np.errstate(all="ignore"):
        linear = method == "linear"
        factors = (
            (1 - iou) / (1 - compensate_iou)
            if linear
            else gaussian((compensate_iou**2 - iou**2) * 2)
        )
    new = np.full_like(scores, np.nan)
    for row, column in zip(order, factors.T, strict=True):
        new[row] = decayed(scores[row], np.fmin.reduce(column, initial=1))
    kept = candidates(boxes, new, score_threshold)
    return kept, new[kept]


def aligned(box, leader):
    """The way of writing `box` that is nearest to `leader`."""
    if len(box) == 5:
        quarters = round((box[4] - leader[4]) / 90)
        sides = box[[3, 2]] if quarters % 2 else box[2:4]
        return np.array([*box[:2], *sides, box[4] - 90 * quarters])
    if len(box) == 4:
        return box
    points = box.reshape(4, 2)
    forms = [np.roll(each, k, 0).ravel() for each in (points, points[::-1]) for k in range(4)]
    return min(forms, key=lambda form: ((form - leader) ** 2).sum())


def fuse(boxes, scores, labels, models, weights, scoring="avg", iou_threshold=0.55):
    """The leading rows, boxes and scores of the clusters, for scores above 0."""
    weights = np.asarray(weights, np.float64)
    scores = scores * weights.astype(np.float32)[models]
    clusters, fused, wide = [], boxes[:0], boxes.astype(np.float64)
    for row in candidates(boxes, scores, None):
        same = [labels[members[0]] == labels[row] for members in clusters]
        iou = overlaps(boxes[[row]], fused)[0] * np.array(same, bool)
        if not (iou > iou.dtype.type(iou_threshold)).any():
            clusters.append([row])
            fused = np.concatenate([fused, boxes[[row]]])
            continue
        members = clusters[iou.argmax()]
        members.append(row)
        forms = [aligned(wide[member], wide[members[0]]) for member in members]
        fused[iou.argmax()] = np.average(forms, 0, scores[members].astype(np.float64))

    def score(members):
        total, of_rows = scores[members].sum(dtype=np.float64), weights[models[members]].sum()
        present = weights[np.unique(models[members])].sum()
        return {
            "avg": total / len(members) * min(len(members), len(weights)) / weights.sum(),
            "max": scores[members].max() / weights.max(),
            "box_and_model_avg": total / of_rows * present / weights.sum(),
            "absent_model_aware_avg": total / (of_rows + weights.sum() - present),
        }[scoring]

    new = {members[0]: np.float32(score(members)) for members in clusters}
    order = sorted(new, key=lambda row: (-new[row], models[row], -scores[row], row))
    return order, fused[[list(new).index(row) for row in order]], [new[row] for row in order]


def suppressors(boxes, scores, labels, iou_threshold=0.5, **measure):
    """For each candidate in rank order, the first kept row that suppresses it, or -1."""
    iou = overlaps(boxes, boxes, **measure)
    beats = (iou > iou.dtype.type(iou_threshold)) & (labels[:, None] == labels)
    blamed, kept = {}, []
    for row in candidates(boxes, scores, None):
        blamed[row] = next((other for other in kept if beats[other, row]), -1)
        kept += [row] * (blamed[row] < 0)
    return blamed
