"""The BOP challenge's 6D localisation: recall under VSD, MSSD and MSPD, and under ADD(-S)."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from detpost.backend import get_threads, pose_errors
from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.formatting import counted, listing
from detpost.detections import Detections
from detpost.detections.images import on_images
from detpost.evaluate.align import align
from detpost.evaluate.metrics.poses import PosePairs, pose_matrices
from detpost.evaluate.metrics.scoring import Score, ratio
from detpost.evaluate.truth.bop import LEAST_VISIBLE, Camera, DataSet, Model
from detpost.evaluate.truth.truth import Truth
from detpost.formats.labels.bop import ROTATION, SCENE

FRACTIONS = np.arange(0.05, 0.51, 0.05)
"""MSSD's thresholds and VSD's tolerances, in diameters, and VSD's thresholds."""
PIXELS = np.arange(5.0, 51, 5)
"""MSPD's thresholds, on an image 640 pixels wide."""
_ADD_LIMIT = 0.1

_FIGURES = {
    "AR": "the BOP score: the mean of the next three",
    "AR_VSD": "mean recall under VSD, for tolerances and thresholds of 0.05 to 0.5",
    "AR_MSSD": "mean recall under MSSD, at 0.05 to 0.5 diameters",
    "AR_MSPD": "mean recall under MSPD, at 5 to 50 pixels",
    "ADD_S_recall": "recall at 0.1 diameters, under ADD",
}


class _Poses(NamedTuple):
    """(P, 3, 4) for each side of the pairs."""

    estimated: Array
    true: Array

    def at(self, rows: Array) -> "_Poses":
        return _Poses(self.estimated[rows], self.true[rows])


class BopScore(Score):
    """`detections` are ranked, and have the images and labels of `truth`, which is from BOP files.

    For a target of n instances, the n most visible objects and the n best estimates count. At each
    threshold, those in turn take the free object with the least error under it. `listed` marks
    the images that the results list, and with `listed_only` the others do not count.
    """

    metric = "bop"

    def __init__(
        self, detections: Detections, truth: Truth, listed: Array, listed_only: bool
    ) -> None:
        data_set = DataSet(truth.objects)
        if len(detections) and not detections.has_rotation:
            raise InputError(
                "the bop metric needs rotations, and the results have none. See --metric pose."
            )
        objects = truth.objects.take(_targets(data_set, listed, listed_only))
        images, self._images = np.unique(objects.image_index, return_inverse=True)
        labels, self._class, self.positives = np.unique(
            objects.labels, return_inverse=True, return_counts=True
        )
        self.image_ids, self.image_count = objects.image_ids[images], len(images)
        self.classes = {n: truth.classes.get(n, str(n)) for n in labels.tolist()}
        self.detections = (detections.labels[:, None] == labels).sum(axis=0)

        cameras = data_set.cameras(images)
        with_depth = _have_depth(cameras)
        models = data_set.models(list(self.classes), faces=with_depth)
        pairs = PosePairs.of(detections, objects)
        true = np.dstack([objects.row_extras[ROTATION], objects.poses[:, 4:]])
        poses = _Poses(pose_matrices(detections.poses[pairs.rows]), true[pairs.objects])
        pair_labels = objects.labels[pairs.objects]
        pair_images = objects.image_index[pairs.objects]
        own_cameras = [cameras[image] for image in pair_images.tolist()]
        errors = _point_errors(poses, pair_labels, own_cameras, models, pairs.rivals > 1)

        def hits(values: Array, thresholds: Array) -> Array:
            return pairs.match(values, thresholds) >= 0

        self.hits = {
            "AR_MSSD": hits(errors[0], FRACTIONS),
            "AR_MSPD": hits(errors[1], PIXELS),
            "ADD_S_recall": hits(errors[2], np.array([_ADD_LIMIT])),
        }
        """For each figure, (targets, thresholds): 1 if found. VSD's are means over tolerances."""
        if with_depth:
            vsd = _vsd(
                poses, pair_labels, pair_images, cameras, models, data_set.conventions.margin
            )
            self.hits["AR_VSD"] = np.mean([hits(column, FRACTIONS) for column in vsd.T], axis=0)
            self.hits["AR"] = np.mean(
                [self.hits[f"AR_{n}"] for n in ("VSD", "MSSD", "MSPD")], axis=0
            )
        self.figures = {name: text for name, text in _FIGURES.items() if name in self.hits}
        if ambiguous := [label for label, model in models.items() if model.ambiguous]:
            self.figures["ADD_S_recall"] += f", or ADD-S for {listing(ambiguous)}"
        self.class_figures = tuple(self.figures)

    def overall(self, name: str) -> float:
        return float(ratio(self.hits[name].mean(axis=1).sum(), self.positives.sum()))

    def by_class(self, name: str) -> Array:
        return np.bincount(self._class, self.hits[name].mean(axis=1)) / self.positives

    def resampled(self, name: str, weights: Array) -> Array:
        hits = np.bincount(self._images, self.hits[name].mean(axis=1))
        return ratio(hits @ weights, np.bincount(self._images) @ weights)

    def resampled_with_classes(self, name: str, weights: Array) -> tuple[Array, Array]:
        own = self._class == np.arange(len(self.classes))[:, None]
        hits, each = own * self.hits[name].mean(axis=1), weights[self._images]
        return self.resampled(name, weights), ratio(hits @ each, own @ each)


def score(
    detections: Detections, truth: Truth, listed_only: bool, id_pattern: str | None
) -> BopScore:
    """A scene has more frames than targets, so only those with targets have to be listed."""
    detections, shown = align(
        detections,
        truth,
        poses=True,
        listed_images_only=True,
        class_agnostic=False,
        id_pattern=id_pattern,
    )
    ids = truth.objects.image_ids
    listed = np.isin(ids, shown.objects.image_ids)
    return BopScore(on_images(detections, ids, np.flatnonzero(listed)), truth, listed, listed_only)


def _targets(data_set: DataSet, listed: Array, listed_only: bool) -> Array:
    objects = data_set.objects
    valid = data_set.targets(all_listed=not listed_only)
    if data_set.targets_file is None:
        warn(
            f"{data_set.root} has no list of targets for {data_set.split.name}, so every object "
            f"counts, unless scene_gt_info.json has less than {LEAST_VISIBLE:.0%} of it visible."
        )
    if listed_only:
        valid &= listed[objects.image_index]
    images = np.unique(objects.image_index[valid])
    if not len(images):
        raise InputError("the ground truth has no targets on the images that are scored.")
    if not listed[images].all():
        warn(
            f"the results list {listed[images].sum():,} of the {len(images):,} images with "
            "targets, and those of the others count as missed. To score only the listed ones, pass "
            "--listed-images-only."
        )
    return valid


def _have_depth(cameras: dict[int, Camera]) -> bool:
    if lacking := sum(camera.depth_file is None for camera in cameras.values()):
        warn(
            f"{lacking:,} of {counted(len(cameras), 'depth image')} missing, so AR_VSD and AR, the "
            "leaderboard's figure, are left out."
        )
    return not lacking


def _point_errors(
    poses: _Poses, labels: Array, cameras: list[Camera], models: dict[int, Model], contested: Array
) -> Array:
    """(3, P) MSSD in diameters, MSPD on a width of 640, and ADD(-S) in diameters.

    The ADD-S of a pair that is not `contested` is only exact enough to compare with its limit.
    """
    errors = np.full((3, len(labels)), np.inf)
    intrinsics = np.reshape([camera.intrinsics for camera in cameras], (-1, 3, 3))
    apart = np.linalg.norm(poses.estimated[..., 3] - poses.true[..., 3], axis=1)
    for label, ((points, _), diameter, symmetries, ambiguous) in models.items():
        own = labels == label
        errors[1, own] = pose_errors.largest_distances(
            points, *poses.at(own), symmetries, intrinsics[own]
        )
        own &= apart < diameter
        near = poses.at(own)
        errors[0, own] = pose_errors.largest_distances(
            points, near.estimated, near.true, symmetries
        )
        if ambiguous:
            limits = np.where(contested[own], np.nan, _ADD_LIMIT * diameter)
            errors[2, own] = pose_errors.nearest_distances(
                points, near.estimated, near.true, limits
            )
        else:
            errors[2, own] = pose_errors.mean_distances(points, *near)
        errors[::2, own] /= diameter
    errors[1] *= [640 / camera.width for camera in cameras]
    return errors


def _vsd(
    poses: _Poses,
    labels: Array,
    images: Array,
    cameras: dict[int, Camera],
    models: dict[int, Model],
    margin: float,
) -> Array:
    """(P, tolerances). It is 1 where the projections of the bounding spheres are apart."""
    diameters = np.array([models[label].diameter for label in labels.tolist()])
    first, second = poses.estimated[..., 3], poses.true[..., 3]
    with np.errstate(all="ignore"):
        apart = np.linalg.norm(first[:, :2] / first[:, 2:] - second[:, :2] / second[:, 2:], axis=1)
        rows = np.flatnonzero(apart < diameters / 2 * (1 / first[:, 2] + 1 / second[:, 2]))
    renderers = {label: pose_errors.Renderer(*model.mesh) for label, model in models.items()}
    errors = np.ones((len(labels), len(FRACTIONS)))

    def measure(own: Array) -> None:
        camera = cameras[images[own[0]]]
        depths = camera.depths()
        for row in own.tolist():
            errors[row] = renderers[labels[row]].discrepancies(
                *poses.at(row), camera.intrinsics, depths, margin, FRACTIONS * diameters[row]
            )

    by_image = np.split(rows, np.flatnonzero(np.diff(images[rows])) + 1)
    with ThreadPoolExecutor(get_threads()) as pool:
        list(pool.map(measure, filter(len, by_image)))
    return errors


def warn_of_other_objects(truth: Truth) -> None:
    """For the pose metric, which counts every object."""
    if SCENE in truth.objects.image_extras and len(truth.objects):
        with suppress(InputError):  # The pose metric needs none of those files.
            targets = DataSet(truth.objects).targets(all_listed=False)
            if not targets.all():
                warn(
                    f"all {len(targets):,} objects count, but BOP scores only {targets.sum():,} of "
                    "them. For figures that compare with its leaderboard, pass --metric bop."
                )
