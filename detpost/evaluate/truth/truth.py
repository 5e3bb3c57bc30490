"""Ground truth, whatever file it came from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections import Detections, concatenate
from detpost.formats import ImageMatcher, Images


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

    def __post_init__(self) -> None:
        # Equal scores are ranked by image, which the official tools take to mean by id.
        order = np.argsort(self.objects.image_ids, kind="stable")
        self.objects = pick_images(self.objects, order)
        ids = self.objects.image_ids
        if len(repeated := ids[1:][ids[1:] == ids[:-1]]):
            raise InputError(f"the ground truth has the image {repeated[0]} twice.")

    @cached_property
    def matcher(self) -> ImageMatcher:
        names = self.objects.image_extras.get("file_name")
        names = None if names is None else list(map(str, names.tolist()))
        return ImageMatcher(Images(self.objects.image_ids, names))

    def described_by(self, images: Images, add: bool) -> Truth:
        """With the sizes that `images` knows, and with `add` also its further images, as empty."""
        objects = self.objects
        rows = ImageMatcher(images).find(objects.image_ids)
        if add and len(others := np.delete(np.arange(len(images.ids)), rows[rows >= 0])):
            empty = objects.images(0, 0).replace(image_ids=images.ids[others], image_shape=None)
            objects = concatenate([objects, empty.replace(image_extras={})])
            rows = np.concatenate([rows, others])
        if objects.image_shape is None and images.sizes is not None:
            objects = objects.replace(image_shape=images.sizes[rows] * (rows >= 0)[:, None])
        return replace(self, objects=objects)

    def flag(self, name: str) -> Array:
        """A row extra as a mask, all false if it is absent."""
        return self.objects.row_extras.get(name, np.zeros(len(self.objects))) > 0

    def only(self, images: Array) -> Truth:
        return replace(self, objects=pick_images(self.objects, images))


def pick_images(detections: Detections, images: Array) -> Detections:
    """The result on these images alone, in this order."""
    places = np.full(detections.image_count, -1)
    places[images] = np.arange(len(images))
    index = places[detections.image_index]
    rows = np.argsort(index, kind="stable")[np.count_nonzero(index < 0) :]
    return detections.take(rows).replace(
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
