"""Hough voting as it is defined: every voter against every cell, and a new vote for each round."""

from types import SimpleNamespace

import numpy as np


def longer_side(extent, camera, depth):
    """Of the unrotated box projected at (0, 0, depth), in pixels."""
    return np.abs(camera[[0, 1], [0, 1]] * extent[:2]).max() / (depth - extent[2] / 2) + 1


def read_voters(mask, field, extent, camera, skip_pixels, rays):
    """Rows of x, y, u, v, depth and reach, for the pixels that cast a vote."""
    y, x = (axis[::skip_pixels] for axis in np.nonzero(mask))
    u, v, log_depth = field[y, x].astype(np.float32).T
    length, depth = np.hypot(u, v, dtype=float), np.exp(log_depth)
    reach = np.full(len(x), np.inf) if rays else 0.6 * longer_side(extent, camera, depth)
    sound = (length > 0) & np.isfinite(length) & np.isfinite(depth)
    sound &= depth > (0 if rays else extent[2] / 2)
    return np.column_stack([x, y, u / length, v / length, depth, reach])[sound]


def between_edges(u, v, dx, dy, inlier_threshold):
    """`cosine > inlier_threshold` in float32, as the two edges of the cone give it."""
    cosine = float(np.float32(inlier_threshold))
    sine, inside = np.sqrt(1 - cosine**2), True
    dx, dy = np.asarray(dx, np.float32), np.asarray(dy, np.float32)
    for side in (-1, 1):
        inward_x, inward_y = sine * u + side * cosine * v, sine * v - side * cosine * u
        slope = np.asarray(inward_y / np.maximum(np.abs(inward_x), 1e-20), np.float32)
        inside = inside & (np.sign(inward_x).astype(np.float32) * dx > -slope * dy)
    return inside


def votes_for(voters, x, y, inlier_threshold, reach_factor=1):
    """(..., voters) whether each voter votes for each of the points."""
    dx, dy = np.asarray(x)[..., None] - voters[:, 0], np.asarray(y)[..., None] - voters[:, 1]
    near = np.maximum(abs(dx), abs(dy)) < reach_factor * voters[:, 5]
    return near & between_edges(voters[:, 2], voters[:, 3], dx, dy, inlier_threshold)


def cone_votes(voters, shape, inlier_threshold):
    columns = np.arange(shape[1])
    return np.array(
        [votes_for(voters, columns, y, inlier_threshold).sum(1) for y in range(shape[0])]
    )


def ray_votes(voters, shape):
    votes, steps = np.zeros(shape, int), np.arange(1, shape[1], dtype=np.float32)
    for x, y, u, v in voters[:, :4].astype(np.float32):
        if u != 0:
            columns, rows = x + np.sign(u) * steps, np.trunc(y + steps * (v / abs(u)))
            inside = (columns >= 0) & (columns < shape[1]) & (rows >= 0) & (rows < shape[0])
            votes[rows[inside].astype(int), columns[inside].astype(int)] += 1
    return votes


def fit(voters, cell, limit):
    places, normals, centre = voters[:, :2], voters[:, [3, 2]] * [-1, 1], cell
    for _ in range(5):
        rows = normals / np.maximum(np.hypot(*(centre - places).T), 10)[:, None]
        if np.linalg.det(rows.T @ rows) <= 1e-4 * np.trace(rows.T @ rows) ** 2:
            break
        moved = np.linalg.lstsq(rows, (rows * places).sum(axis=1), rcond=None)[0]
        if abs(moved - cell).max() >= limit:
            break
        centre = moved
    return centre


def measure(voters, votes, x, y, extent, camera, rules):
    """The detection at a cell, or None."""
    own = voters[votes_for(voters, x, y, rules.inlier_threshold)]
    if len(own) == 0:
        return None
    centre, depth = np.array([x, y], float), own[:, 4].mean()
    if rules.refine:
        centre = fit(own, centre, min(own[:, 5].max(), max(votes.shape)))
    distances = abs(own[:, :2] - centre)
    half = distances.max(axis=0)
    if rules.voting == "ray":
        limit = longer_side(extent, camera, depth) if depth > extent[2] / 2 else np.inf
        kept = [np.sort(along[along <= limit]) for along in distances.T]
        half = np.array([each[int(0.95 * len(each))] if len(each) else 0 for each in kept])
    return SimpleNamespace(
        score=votes[y, x],
        cell=y * votes.shape[1] + x,
        centre=centre,
        box=[*(centre - 1.1 * half), *(centre + 1.1 * half)],
        translation=[*((centre - camera[:2, 2]) / camera[[0, 1], [0, 1]] * depth), depth],
    )


def peaks_of_class(voters, votes, extent, camera, rules):
    def at(y, x):
        return measure(voters, votes, x, y, extent, camera, rules)

    if rules.voting == "ray":
        x, y = np.unravel_index(votes.T.argmax(), votes.T.shape)
        return [at(y, x)] if votes.max() >= 50 else []
    if rules.vote_threshold is None:
        return [at(*np.unravel_index(votes.argmax(), votes.shape))]
    if not rules.refine:
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(votes, 3), (7, 7))
        tops = (votes > rules.vote_threshold) & (votes == windows.max(axis=(2, 3)))
        return [at(y, x) for y, x in np.argwhere(tops)]
    peaks = []
    while votes.max() > rules.vote_threshold:
        y, x = np.unravel_index(votes.argmax(), votes.shape)
        peaks.append(at(y, x))
        claimed = votes_for(voters, *peaks[-1].centre, rules.inlier_threshold, 1.5)
        voters = voters[~(claimed | votes_for(voters, x, y, rules.inlier_threshold))]
        votes = cone_votes(voters, votes.shape, rules.inlier_threshold)
    return peaks


@np.errstate(all="ignore")
def hough(label_map, vertex_map, extents, intrinsics, **options):
    """For channels-last input with a batch axis. Returns the ranked peaks and the vote maps."""
    defaults = {"skip_pixels": 10, "min_pixels": 500, "inlier_threshold": 0.9, "refine": True}
    rules = SimpleNamespace(**{**defaults, "vote_threshold": None, "voting": "cone", **options})
    rays = rules.voting == "ray"
    peaks, maps = [], np.zeros(label_map.shape, np.int32)
    for image, labels in enumerate(label_map):
        for label in np.unique(labels[labels > 0]).tolist():
            if not rays and (labels == label).sum() <= rules.min_pixels:
                continue
            field, extent = vertex_map[image, ..., 3 * label : 3 * label + 3], extents[label]
            skip_pixels = 1 if rays else rules.skip_pixels
            voters = read_voters(labels == label, field, extent, intrinsics, skip_pixels, rays)
            if rays:
                votes = ray_votes(voters, labels.shape)
            else:
                votes = cone_votes(voters, labels.shape, rules.inlier_threshold)
            maps[image] = np.maximum(maps[image], votes)
            for peak in filter(None, peaks_of_class(voters, votes, extent, intrinsics, rules)):
                peak.image, peak.label = image, label
                peaks.append(peak)
    return sorted(peaks, key=lambda peak: (peak.image, -peak.score, peak.cell, peak.label)), maps
