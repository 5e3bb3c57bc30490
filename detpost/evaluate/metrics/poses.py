"""Errors of 6D poses: ADD, ADD-S, translation and rotation, and the area under their curves."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from detpost.backend import pose_errors
from detpost.backend.match import Rows, Rules, Scene, listed_overlap
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections import Detections
from detpost.detections.geometry import rotation_matrices
from detpost.evaluate.metrics.matching import place_in_group
from detpost.evaluate.metrics.scoring import Score, ratio
from detpost.evaluate.truth.truth import Truth

AUC_LIMIT = 0.1
"""Metres. The accuracy curve ends here, as in the YCB-Video toolbox."""


class Figure(NamedTuple):
    error: str
    summary: str
    meaning: str


_FIGURES = {
    "ADDS_AUC": Figure("ADD-S", "auc", "area under the ADD-S accuracy curve to 0.1 m, in percent"),
    "ADD_AUC": Figure("ADD", "auc", "the same for ADD"),
    "ADDS": Figure("ADD-S", "mean", "mean ADD-S of the objects found, in metres"),
    "ADD": Figure("ADD", "mean", "mean ADD of the objects found, in metres"),
    "translation_AUC": Figure("translation", "auc", "area under its accuracy curve, in percent"),
    "translation_error": Figure("translation", "mean", "mean of the objects found, in metres"),
    "rotation_error": Figure("rotation", "mean", "mean of the objects found, in degrees"),
    "recall": Figure("translation", "share", "share of the objects that have an estimate"),
}


class PosePairs(NamedTuple):
    """Where an image has n objects of a class, each of its n best estimates with each object."""

    rows: Array
    objects: Array
    rivals: Array
    """n."""
    groups: tuple[Array, Array]
    """A number for the image and class of each estimate, and of each object."""

    @staticmethod
    def of(detections: Detections, objects: Detections) -> "PosePairs":
        """`detections` are ranked, and on the images of `objects`."""
        labels, classes = np.unique(
            np.append(detections.labels, objects.labels), return_inverse=True
        )
        groups = np.append(detections.image_index, objects.image_index) * len(labels) + classes
        own, true = np.split(np.unique(groups, return_inverse=True)[1], [len(detections)])
        order, turns = np.argsort(true, kind="stable"), place_in_group(own)
        starts: Array = np.searchsorted(true[order], own)
        sizes = np.searchsorted(true[order], own, "right") - starts
        rows = np.repeat(np.arange(len(own)), np.where(turns < sizes, sizes, 0))
        return PosePairs(rows, order[starts[rows] + place_in_group(rows)], sizes[rows], (own, true))

    def match(self, errors: Array, thresholds: Array) -> Array:
        """(objects, thresholds): the pair that takes the object, or -1.

        Estimates in turn take the free object with the least error under the threshold.
        """
        own, true = self.groups
        nearness = listed_overlap(len(own), self.rows, self.objects, -errors)
        scene = Scene(Rows(0 * own, own), Rows(0 * true, true), nearness)
        pairs = self.rows * len(true) + self.objects  # ascending
        taken = np.full((len(true), len(thresholds)), -1)
        for column, threshold in zip(taken.T, thresholds, strict=True):
            objects = scene.match(Rules([-threshold], strict=True)).object
            rows = np.flatnonzero(objects >= 0)
            column[objects[rows]] = np.searchsorted(pairs, rows * len(true) + objects[rows])
        return taken


def pose_matrices(poses: Array) -> Array:
    """(M, 3, 4) float64 [R | t]."""
    return np.dstack([rotation_matrices(poses[:, :4].astype(np.float64)), poses[:, 4:]])


class PoseScore(Score):
    """`detections` is ranked, and has the images and labels of `truth`.

    Where an image has n objects of a class, its n best estimates of that class count, and each in
    turn takes the nearest free object. Errors that need a rotation are reported only if both
    sides have one, and ADD and ADD-S only with `models`, which maps labels to points in metres.
    """

    metric = "pose"

    def __init__(
        self, detections: Detections, truth: Truth, models: Mapping[int, Array] | None
    ) -> None:
        objects = truth.objects
        self._images, self.image_count = objects.image_index, objects.image_count
        self.image_ids = objects.image_ids
        labels, self._class, self.positives = np.unique(
            objects.labels, return_inverse=True, return_counts=True
        )
        self.classes = {n: truth.classes.get(n, str(n)) for n in labels.tolist()}
        usable = np.isin(detections.labels, labels) & np.isfinite(detections.poses).all(axis=1)
        detections = detections.take(usable)
        classes = np.searchsorted(labels, detections.labels)
        self.detections = np.bincount(classes, minlength=len(labels))
        pairs = PosePairs.of(detections, objects)
        with np.errstate(over="ignore"):
            offsets = detections.poses[pairs.rows, 4:] - objects.poses[pairs.objects, 4:]
            lengths = np.linalg.norm(offsets, axis=1)
        taken = pairs.match(lengths, np.array([np.inf]))[:, 0]
        rows, targets = pairs.rows[taken[taken >= 0]], np.flatnonzero(taken >= 0)
        self.estimates = np.full(len(objects), -1)
        """For each true object, the row of its estimate, or -1."""
        self.estimates[targets] = np.flatnonzero(usable)[rows]

        estimated, true = detections.poses[rows].astype(float), objects.poses[targets].astype(float)
        errors = {"translation": np.linalg.norm(estimated[:, 4:] - true[:, 4:], axis=1)}
        if detections.has_rotation and objects.has_rotation:
            errors |= _rotation_errors(estimated, true, detections.labels[rows], models)
        self.distances = {name: np.full(len(objects), np.inf) for name in errors}
        """Each kind of error, for every true object. Infinite where it has no estimate."""
        for name, values in errors.items():
            self.distances[name][targets] = values

        reported = {name: f for name, f in _FIGURES.items() if f.error in errors}
        self.figures = {name: figure.meaning for name, figure in reported.items()}
        self.errors = tuple(name for name, figure in reported.items() if figure.summary == "mean")
        self.class_figures = tuple(reported)

    def _summary(self, name: str, weights: Array) -> Array:
        """The figure for each column of `weights`, which says how often each object counts."""
        figure = _FIGURES[name]
        distances = self.distances[figure.error]
        if figure.summary == "auc":
            return 100 * _area_under_accuracy(distances, weights)
        seen = np.isfinite(distances)
        if figure.summary == "share":
            return ratio(weights[seen].sum(axis=0), weights.sum(axis=0))
        return ratio(distances[seen] @ weights[seen], weights[seen].sum(axis=0))

    def overall(self, name: str) -> float:
        return float(self._summary(name, np.ones((len(self._class), 1)))[0])

    def by_class(self, name: str) -> Array:
        return self._summary(name, self._class[:, None] == np.arange(len(self.classes)))

    def resampled(self, name: str, weights: Array) -> Array:
        return self._summary(name, weights[self._images])

    def resampled_with_classes(self, name: str, weights: Array) -> tuple[Array, Array]:
        each = weights[self._images]
        own = (self._class[:, None] == c for c in range(len(self.classes)))
        return self._summary(name, each), np.array([self._summary(name, each * x) for x in own])


def _area_under_accuracy(distances: Array, weights: Array) -> Array:
    """The YCB toolbox's sum: each step of the curve has the accuracy of its right end."""
    order = np.argsort(distances)[: np.count_nonzero(distances <= AUC_LIMIT)]
    distances, counted = distances[order, None], weights[order]
    edges = np.maximum.accumulate(np.where(counted > 0, distances, 0), axis=0)
    # Of equal errors the first has the whole step, so an object that counts twice adds only 1.
    accuracy = np.cumsum(counted, axis=0) - counted + 1
    steps = (np.diff(edges, axis=0, prepend=0) * accuracy).sum(axis=0)
    last_step = (AUC_LIMIT - edges.max(axis=0, initial=0)) * counted.sum(axis=0)
    return ratio(steps + last_step, weights.sum(axis=0)) / AUC_LIMIT


def _rotation_errors(
    estimated: Array, true: Array, labels: Array, models: Mapping[int, Array] | None
) -> dict[str, Array]:
    if not (np.isfinite(true).all() and true[:, :4].any(axis=1).all()):
        raise InputError("a quaternion of the ground truth is zero or not finite.")
    estimated, true = pose_matrices(estimated), pose_matrices(true)
    chord = np.linalg.norm((estimated - true)[..., :3], axis=(1, 2)) / np.sqrt(8)
    errors = {"rotation": np.degrees(2 * np.arcsin(np.minimum(chord, 1)))}
    if models is None:
        return errors

    add, adds = np.empty(len(true)), np.empty(len(true))
    for label in np.unique(labels).tolist():
        if label not in models:
            raise InputError(f"--models has no model for label {label}; it has {sorted(models)}.")
        own = labels == label
        add[own] = pose_errors.mean_distances(models[label], estimated[own], true[own])
        adds[own] = pose_errors.nearest_distances(models[label], estimated[own], true[own])
    return errors | {"ADD": add, "ADD-S": adds}
