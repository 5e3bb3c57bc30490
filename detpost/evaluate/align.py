"""Bringing a result onto the images, labels and coordinates of its truth, or saying why not."""

from dataclasses import replace

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.formatting import listing
from detpost.detections import Detections
from detpost.detections.classes import name_key
from detpost.evaluate.frames import check_distances, in_one_frame
from detpost.evaluate.truth.truth import Truth, pick_images
from detpost.formats import pick_ids

OWN_LABEL = "own_label"
"""The row extra of an aligned result that holds the labels it came with."""


def align(
    detections: Detections,
    truth: Truth,
    *,
    poses: bool,
    listed_images_only: bool,
    class_agnostic: bool,
    id_pattern: str | None,
) -> tuple[Detections, Truth]:
    """Both with the same `image_ids`, and the result ranked and in the truth's labels."""
    kind = "poses" if poses else "boxes"
    detections = detections.numpy().replace(
        row_extras={OWN_LABEL: np.asarray(detections.numpy().labels)}
    )
    if getattr(truth.objects, kind) is None:
        raise InputError(f"this metric compares {kind}, and the ground truth has none.")
    if getattr(detections, kind) is None:
        if len(detections):
            raise InputError(f"this metric compares {kind}, and the results have none.")
        detections = detections.replace(**{kind: getattr(truth.objects, kind)[:0]})

    finite, scored = np.isfinite(getattr(detections, kind)), ~np.isnan(detections.scores)
    if not (finite.all() and scored.all()):
        detections = detections.take(finite.all(axis=1) & scored)

    ids = detections.image_ids if id_pattern is None else pick_ids(detections.image_ids, id_pattern)
    if poses and truth.objects.image_ids.dtype.kind == "i":
        ids = _without_scene(ids)
    rows = truth.matcher.match(ids, "the ground truth")
    if class_agnostic:
        detections = detections.replace(labels=0 * detections.labels)
        objects = truth.objects.replace(labels=0 * truth.objects.labels)
        truth = replace(truth, objects=objects, classes={0: "object"})
    else:
        detections = detections.replace(labels=_true_labels(detections, truth))
    if listed_images_only:
        detections, truth = pick_images(detections, np.argsort(rows)), truth.only(np.sort(rows))
        rows = np.arange(len(rows))
    elif len(rows) < truth.objects.image_count:
        warn(
            f"the results list {len(rows):,} of the {truth.objects.image_count:,} images of the "
            "ground truth, and the objects of the others count as missed. To score only the "
            "listed ones, pass --listed-images-only."
        )

    if poses:
        check_distances(detections, truth)
    else:
        detections, truth = in_one_frame(detections, truth, rows)
    detections = detections.replace(
        image_index=rows[detections.image_index],
        image_ids=truth.objects.image_ids,
        image_shape=detections.image_shape if listed_images_only else None,
        image_extras=detections.image_extras if listed_images_only else {},
    )
    return _ranked(detections), truth


def _ranked(detections: Detections) -> Detections:
    """Each image's rows are in rank order as a rule, and then the scores need no sorting."""
    detections = detections.take(np.argsort(detections.image_index, kind="stable"))
    rising = (detections.scores[1:] > detections.scores[:-1]) & (
        np.diff(detections.image_index) == 0
    )
    return detections.ranked() if rising.any() else detections


def _without_scene(ids: Array) -> Array:
    """A lone scene_gt.json may not know its scene. Then results of one scene are taken for it."""
    parts = [str(name).rpartition("/") for name in ids.tolist()]
    scenes = {scene for scene, _, _ in parts}
    return np.array([part[2] for part in parts]) if len(scenes) == 1 and "" not in scenes else ids


def _true_labels(detections: Detections, truth: Truth) -> Array:
    """By name if both sides have names for all that is used, and otherwise by number."""
    used, inverse = np.unique(detections.labels, return_inverse=True)
    names = detections.replace(labels=used).label_names()
    by_name = {name_key(name): label for label, name in truth.classes.items()}
    named = [by_name.get(name_key(name)) if name else None for name in names]
    agreeing = [
        name_key(truth.classes.get(n, "")) == name_key(name)
        for n, name in zip(used.tolist(), names, strict=True)
    ]
    if None not in named:
        return np.where(agreeing, used, np.array(named, np.int64))[inverse]

    listed = [f"{label} {name}" for label, name in truth.classes.items()]
    contradicted = any(n is not None and not same for n, same in zip(named, agreeing, strict=True))
    if any(names) and truth.classes and (contradicted or not truth.numbered):
        strangers = [
            name or n for n, name, true in zip(used, names, named, strict=True) if true is None
        ]
        raise InputError(
            f"the results have classes that the ground truth lacks: {listing(strangers)}. Its "
            f"classes are {listing(list(truth.classes.values()))}. Map them with a relabel stage, "
            "or list all classes in --classes."
        )
    if not truth.numbered:
        raise InputError(
            f"the results have the labels {listing(used.tolist())} and no class names, and the "
            f"ground truth has only names: {listing(list(truth.classes.values()))}. Pass "
            "--classes FILE, with the names in the order of the labels."
        )
    known = sorted(truth.classes) or np.unique(truth.objects.labels).tolist()
    if strangers := sorted(set(used.tolist()) - set(known)):
        problem = (
            f"the results have labels that the ground truth lacks: {listing(strangers)}. They use "
            f"{listing(used.tolist())}, and its labels are {listing(listed or known)}."
        )
        # Files that only show the classes that occur cannot rule out others.
        if not truth.classes and (len(strangers) < len(used) or not known):
            warn(f"{problem} Those are left out; --classes lists all classes of a data set.")
        else:
            raise InputError(
                f"{problem} Map them with a relabel stage (such as mapping: coco80_to_91), or "
                "ignore classes with --class-agnostic or --metric proposals."
            )
    return detections.labels
