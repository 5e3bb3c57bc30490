"""Bringing a result onto the images, labels and coordinates of its truth, or saying why not."""

import re
from dataclasses import replace

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.formatting import counted, listing
from detpost.detections import Detections
from detpost.detections.classes import classes_of, relabelled, used_labels
from detpost.detections.images import images_of, on_images, pick_ids, without_scene
from detpost.evaluate.frames import check_distances, in_one_frame
from detpost.evaluate.shifted import shift_of_boxes, shift_of_labels
from detpost.evaluate.truth.truth import Truth
from detpost.formats.image_ids import preference

OWN_LABEL = "own_label"
"""The row extra of an aligned result that holds the labels it came with."""

_NUMBER = re.compile(r"[0-9]{1,18}")


def align(
    detections: Detections,
    truth: Truth,
    *,
    poses: bool,
    listed_images_only: bool,
    class_agnostic: bool,
    id_pattern: str | None,
    keep_extras: bool = False,
    partial: bool = False,
) -> tuple[Detections, Truth]:
    """Both with the same `image_ids`, and the result ranked and in the truth's labels.

    A `partial` result is a batch, whose images are checked later, with those of the others.
    """
    listed_images_only |= partial
    kind, detections = "poses" if poses else "boxes", detections.numpy().ranked()
    (ids, file_names, _), prefer = images_of(detections), preference(detections)
    extras = detections.row_extras if keep_extras else {}
    detections = detections.replace(row_extras=extras | {OWN_LABEL: detections.labels})
    if getattr(truth.objects, kind) is None:
        raise InputError(f"this metric compares {kind}, and the ground truth has none.")
    if getattr(detections, kind) is None:
        if len(detections):
            raise InputError(f"this metric compares {kind}, and the results have none.")
        detections = detections.replace(**{kind: getattr(truth.objects, kind)[:0]})

    detections = _usable(detections, getattr(detections, kind))
    if poses and detections.has_rotation and not (valid := detections.poses[:, :4].any(1)).all():
        count = counted(int(np.count_nonzero(~valid)), "pose")
        warn(f"a quaternion of zeros is no rotation, so the results lose {count}.")
        detections = detections.take(valid)

    ids = ids if id_pattern is None else pick_ids(ids, id_pattern)
    if poses and truth.objects.image_ids.dtype.kind == "i":
        ids = without_scene(ids)  # A lone scene_gt.json may not know its scene.
    rows = truth.matcher.match(ids, "the ground truth", file_names, prefer)
    by_number = False
    if class_agnostic:
        detections = detections.replace(labels=0 * detections.labels)
        objects = truth.objects.replace(labels=0 * truth.objects.labels)
        truth = replace(truth, objects=objects, classes={0: "object"})
    else:
        labels, by_number = _true_labels(detections, truth)
        detections = detections.replace(labels=labels)
    if listed_images_only:
        truth, rows = truth.only(np.sort(rows)), rows.argsort().argsort()
    elif len(rows) < truth.objects.image_count:
        warn(
            f"the results list {len(rows):,} of the {truth.objects.image_count:,} images of the "
            "ground truth, and the objects of the others count as missed. To score only the "
            "listed ones, pass --listed-images-only."
        )

    if poses:
        check_distances(detections, truth)
    else:
        detections, truth = in_one_frame(detections, truth, rows, not partial)
    if not listed_images_only:
        detections = detections.replace(image_shape=None, image_extras={})
    detections = on_images(detections, truth.objects.image_ids, rows)
    if by_number and not poses and (shift := shift_of_boxes(detections, truth.objects)):
        warn(_shifted(shift))
    return detections, truth


def _usable(detections: Detections, geometry: Array) -> Detections:
    finite, unscored = np.isfinite(geometry), np.isnan(detections.scores)
    if finite.all() and not unscored.any():
        return detections
    return detections.take(finite.all(axis=1) & ~unscored)


def _shifted(shift: int) -> str:
    return (
        f"the results' labels fit the ground truth much better when shifted by {shift:+d}: does "
        f"one side count from 0 and the other from 1? A relabel stage with offset: {shift} "
        "mends that."
    )


def _true_labels(detections: Detections, truth: Truth) -> tuple[Array, bool]:
    """By name if both sides have names for all that is used, and otherwise by number.

    Also whether it was by number.
    """
    used, own = used_labels(detections.labels), classes_of(detections)
    names = {label: own.get(label, "") for label in used.tolist()}
    find, is_real = truth.class_matcher.find, detections.numbered and truth.numbered
    true_labels = {n: find(name, n if is_real else None) for n, name in names.items()}
    if not truth.classes and not detections.numbered:  # Names such as "3" are numbers after all.
        true_labels = {
            n: int(name) if _NUMBER.fullmatch(name) else None for n, name in names.items()
        }
    strangers = [names[label] or label for label, true in true_labels.items() if true is None]
    if not strangers:
        new = [true for true in true_labels.values() if true is not None]
        return relabelled(detections.labels, used, new), False

    contradicted = any(true not in (None, label) for label, true in true_labels.items())
    if any(names.values()) and truth.classes and (contradicted or not is_real):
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
    if not detections.numbered:
        raise InputError(
            f"the results have only class names, {listing(strangers)}, and the ground truth has "
            "only numbers. Pass --classes FILE, with the names in the order of its labels, or "
            "ignore classes with --class-agnostic."
        )
    _check_numbers(used.tolist(), truth)
    if truth.classes and (
        named := [n for n, true in true_labels.items() if true is None and names[n]]
    ):
        warn(
            f"classes are matched by number, though label {named[0]} is {names[named[0]]!r} in the "
            f"results and {truth.classes[named[0]]!r} in the ground truth. If they are different "
            "classes, map them with a relabel stage."
        )
    return detections.labels, True


def _check_numbers(used: list[int], truth: Truth) -> None:
    known = sorted(truth.classes) or truth.occupied
    strangers = sorted(set(used) - set(known))
    if not strangers:
        return
    listed = [f"{label} {name}" for label, name in truth.classes.items()]
    problem = (
        f"the results have labels that the ground truth lacks: {listing(strangers)}. They use "
        f"{listing(used)}, and its labels are {listing(listed or known)}."
    )
    # Files that only show the classes that occur cannot rule out others.
    if not truth.classes and (len(strangers) < len(used) or not known):
        warn(f"{problem} Those are left out; --classes lists all classes of a data set.")
        return
    shift = shift_of_labels(used, known)
    example = f"offset: {shift}, since they fit when shifted" if shift else "mapping: coco80_to_91"
    raise InputError(
        f"{problem} Map them with a relabel stage (such as {example}), or "
        "ignore classes with --class-agnostic or --metric proposals."
    )
