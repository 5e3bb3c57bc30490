"""Ground truth, whatever file it came from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.formatting import listing
from detpost.detections import Detections, concatenate
from detpost.detections.classes import ClassMatcher, classes_of, name_key, relabelled, used_labels
from detpost.detections.fields import JSON_SUFFIX
from detpost.detections.images import ImageMatcher, Images, images_of
from detpost.formats.text.extras import is_set
from detpost.formats.text.shapes import with_masks

NEGATIVE, NOT_EXHAUSTIVE = "neg_category_ids", "not_exhaustive_category_ids"
"""LVIS's image extras: the labels known to be absent, and those whose objects are not all there."""


@dataclass(eq=False)
class Truth:
    """The true objects of a data set."""

    objects: Detections
    """Float64 boxes, or poses. The row extras `area`, `iscrowd` and `difficult` and the image
    extra `file_name` are optional."""
    classes: dict[int, str] = field(default_factory=dict)
    """Each label with its name. Empty if the files do not list the data set's classes."""
    metric: str = "coco"
    """The metric that is usual for this kind of file."""
    numbered: bool = True
    """False if the files only name their classes, so that the labels are our own invention."""
    read_masks: Callable[[Detections], Detections] = with_masks
    """Gives the objects their masks, which only some metrics need."""
    frequencies: dict[int, str] = field(default_factory=dict)
    """In LVIS, r, c or f for each label: its class is rare, common or frequent."""

    def __post_init__(self) -> None:
        self.numbered = self.numbered and self.objects.numbered
        # Equal scores are ranked by image, which the official tools take to mean by id.
        order = np.argsort(self.objects.image_ids, kind="stable")
        self.objects = pick_images(self.objects, order)
        ids = self.objects.image_ids
        if len(repeated := ids[1:][ids[1:] == ids[:-1]]):
            raise InputError(f"the ground truth has the image {repeated[0]} twice.")

    @cached_property
    def matcher(self) -> ImageMatcher:
        return ImageMatcher(images_of(self.objects))

    @cached_property
    def occupied(self) -> list[int]:
        """The labels that have objects."""
        return [*used_labels(self.objects.labels).tolist()]

    @cached_property
    def class_matcher(self) -> ClassMatcher:
        return ClassMatcher(self.classes, self.occupied)

    def with_classes(self, classes: dict[int, str]) -> Truth:
        """With the list of --classes, which names real labels and replaces made-up ones."""
        objects = self.objects
        if self.numbered:
            if unlisted := sorted(set(self.occupied) - classes.keys()):
                raise InputError(
                    f"the ground truth has the label {unlisted[0]}, which --classes does not list."
                )
            _warn_of_renumbering(self.classes, classes)
            return replace(self, classes=classes)
        own, matcher = classes_of(objects) | self.classes, ClassMatcher(classes)
        listed = {label: matcher.find(own[label]) for label in self.occupied}
        new = [label for label in listed.values() if label is not None]
        if lacking := [own[label] for label, real in listed.items() if real is None]:
            raise InputError(
                f"the ground truth has classes that --classes lacks: {listing(lacking)}."
            )
        labels = relabelled(objects.labels, np.array(self.occupied, np.int64), new)
        objects = objects.replace(labels=labels, class_names=None, numbered=True)
        return replace(self, objects=objects, classes=classes, numbered=True)

    def described_by(self, images: Images, add: bool) -> Truth:
        """With the sizes that `images` knows, and with `add` also its further images, as empty."""
        objects = self.objects
        rows = ImageMatcher(images).find(objects.image_ids, images_of(objects).file_names)
        if add and len(others := np.delete(np.arange(len(images.ids)), rows[rows >= 0])):
            empty = objects.images(0, 0).replace(image_ids=images.ids[others], image_shape=None)
            objects = concatenate([objects, empty.replace(image_extras={})])
            rows = np.concatenate([rows, others])
        if objects.image_shape is None and images.sizes is not None:
            objects = objects.replace(image_shape=images.sizes[rows] * (rows >= 0)[:, None])
        return replace(self, objects=objects)

    def with_masks(self) -> Truth:
        """With `objects.masks`, if the files have polygons or run lengths."""
        has_masks = self.objects.masks is not None
        return self if has_masks else replace(self, objects=self.read_masks(self.objects))

    def flag(self, name: str) -> Array:
        """A row extra as a mask, all false if it is absent."""
        extras, absent = self.objects.row_extras, np.zeros(len(self.objects))
        # A table's column of true, false and gaps is kept as JSON text.
        column = extras.get(name, extras.get(name + JSON_SUFFIX, absent))
        if column.dtype.kind in "biuf":
            return column > 0
        return np.array([is_set(cell) for cell in column.tolist()], bool)

    def only(self, images: Array) -> Truth:
        return replace(self, objects=pick_images(self.objects, images))


def _warn_of_renumbering(own: dict[int, str], listed: dict[int, str]) -> None:
    labels = {name_key(name): label for label, name in listed.items()}
    for label, name in own.items():
        if name_key(name) in labels and name_key(listed.get(label, "")) != name_key(name):
            warn(
                f"{name!r} is label {label} in the ground truth and {labels[name_key(name)]} in "
                "--classes, which renames the truth's labels and does not move them. Leave out "
                "--classes, and map the results with a relabel stage."
            )
            return


def pick_images(detections: Detections, images: Array) -> Detections:
    """The result on these images alone, in this order."""
    in_order = not (detections.image_index[1:] < detections.image_index[:-1]).any()
    if in_order and np.array_equal(images, np.arange(detections.image_count)):
        return detections.replace()
    places = np.full(detections.image_count, -1)
    places[images] = np.arange(len(images))
    index = places[detections.image_index]
    rows = np.argsort(index, kind="stable")[np.count_nonzero(index < 0) :]
    return detections.reordered(rows).replace(
        image_index=index[rows],
        image_ids=detections.image_ids[images],
        image_shape=None if detections.image_shape is None else detections.image_shape[images],
        image_extras={name: array[images] for name, array in detections.image_extras.items()},
    )


def true_objects(
    image_ids: Array, image_index: Array, labels: Array, boxes: Array = None, **flags: Array
) -> Detections:
    """Objects in the pixels of their photographs, from plain lists. `flags` become row extras."""
    return Detections(
        boxes=boxes,
        scores=np.ones(len(labels), np.float32),
        labels=np.asarray(labels, np.int64),
        image_index=np.asarray(image_index, np.int64),
        source_index=np.arange(len(labels)),
        image_ids=np.asarray(image_ids),
        space="image",
        row_extras={name: np.asarray(values) for name, values in flags.items()},
    )
