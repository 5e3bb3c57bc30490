"""Errors of 6D poses: ADD, ADD-S, translation and rotation, and the area under their curves."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from detpost.backend import get_threads
from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections import Detections
from detpost.detections.geometry import rotation_matrices
from detpost.evaluate.metrics.matching import assign, place_in_group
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


class PoseScore(Score):
    """`found` is ranked, and has the images and labels of `truth`.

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
        labels, self._class, self.positives = np.unique(
            objects.labels, return_inverse=True, return_counts=True
        )
        self.classes = {n: truth.classes.get(n, str(n)) for n in labels.tolist()}
        usable = np.isin(detections.labels, labels) & np.isfinite(detections.poses).all(axis=1)
        detections = detections.take(usable)
        classes = np.searchsorted(labels, detections.labels)
        self.detections = np.bincount(classes, minlength=len(labels))
        rows, targets = _pair(
            (detections.poses[:, 4:], detections.image_index * len(labels) + classes),
            (objects.poses[:, 4:], objects.image_index * len(labels) + self._class),
        )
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


def _pair(estimates: tuple[Array, Array], objects: tuple[Array, Array]) -> tuple[Array, Array]:
    """Rows of estimates and of their objects. Each side is (translations, groups)."""
    order = np.argsort(objects[1], kind="stable")
    starts: Array = np.searchsorted(objects[1][order], estimates[1])
    stops = np.searchsorted(objects[1][order], estimates[1], "right")
    counts = np.where(place_in_group(estimates[1]) < stops - starts, stops - starts, 0)
    rows = np.repeat(np.arange(len(counts)), counts)
    targets = order[starts[rows] + place_in_group(rows)]
    nearest = np.lexsort((np.linalg.norm(estimates[0][rows] - objects[0][targets], axis=1), rows))
    granted = nearest[assign(rows[nearest], targets[nearest])]
    return rows[granted], targets[granted]


def _rotation_errors(
    estimated: Array, true: Array, labels: Array, models: Mapping[int, Array] | None
) -> dict[str, Array]:
    # The true pose as seen from the estimated one, where the model's own points are the estimate.
    inverse = rotation_matrices(estimated[:, :4]).transpose(0, 2, 1)
    turn = inverse @ rotation_matrices(true[:, :4])
    shift = np.einsum("nij,nj->ni", inverse, true[:, 4:] - estimated[:, 4:])
    chord = np.linalg.norm(turn - np.eye(3), axis=(1, 2)) / np.sqrt(8)
    errors = {"rotation": np.degrees(2 * np.arcsin(np.minimum(chord, 1)))}
    if models is None:
        return errors

    from scipy.spatial import KDTree  # type: ignore[import-untyped]

    add, adds = np.empty(len(true)), np.empty(len(true))
    for label in np.unique(labels).tolist():
        if label not in models:
            raise InputError(f"--models has no model for label {label}; it has {sorted(models)}.")
        points = models[label]
        tree = KDTree(points, leafsize=32, compact_nodes=False, balanced_tree=False)
        for row in np.flatnonzero(labels == label):
            moved = points @ turn[row].T + shift[row]
            add[row] = np.linalg.norm(moved - points, axis=1).mean()
            adds[row] = tree.query(moved, workers=get_threads())[0].mean()
    return errors | {"ADD": add, "ADD-S": adds}
