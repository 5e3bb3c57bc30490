"""Giving each input's images their ids and sizes, and its classes their real numbers."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from detpost.base.arrays import Array
from detpost.base.files import reading
from detpost.base.text import plain_name
from detpost.batch.resume import fingerprint
from detpost.detections import Detections
from detpost.detections.classes import ClassMatcher, name_key, name_table
from detpost.detections.images import ImageMatcher, ids_from_stem, images_of, pick_ids
from detpost.formats.image_ids import preference
from detpost.formats.images import coco_categories, read_images


class Naming:
    """`images` is the path of --images. `classes` are those of --classes, each under its label."""

    def __init__(
        self,
        images: str | None = None,
        pattern: str | None = None,
        classes: Mapping[int, str] | None = None,
    ) -> None:
        if pattern is not None:
            pick_ids(np.array([], str), pattern)  # A bad pattern fails before any input is read.
        self.pattern, self.classes, self._path = pattern, classes, images
        self._names = name_table(classes.items()) if classes else None
        self.images = None if images is None else read_images(images)
        self.matcher = None if self.images is None else ImageMatcher(self.images)

    def __getstate__(self) -> dict[str, object]:
        """A cluster's workers may not see the file of --images, so its categories go along."""
        return vars(self) | {"_class_matcher": self._class_matcher}

    @cached_property
    def _class_matcher(self) -> ClassMatcher | None:
        """Few runs need it, so the file of --images is read again for those that do."""
        if self.classes or self._path is None:
            return ClassMatcher(self.classes) if self.classes else None
        classes, occupied = _categories(self._path)
        return ClassMatcher(classes, occupied) if classes else None

    def settings(self) -> tuple[object, ...]:
        """What a result depends on, besides the images that `matcher` has."""
        is_json = plain_name(self._path or "").lower().endswith(".json")  # It may have categories.
        return self.pattern, self.classes, fingerprint(self._path or "") if is_json else ""

    def name_classes(self, detections: Detections) -> None:
        """A new result's made-up labels become those of --classes or --images."""
        if not detections.numbered and self._class_matcher:
            moved = self._class_matcher.apply(detections)
            detections.labels, detections.class_names = moved.labels, moved.class_names
            detections.numbered = moved.numbered
        elif detections.class_names is None:
            detections.class_names = self._names

    def name_images(self, detections: Detections, stems: list[str] | None) -> list[str]:
        """Name a new result's images after its inputs' `stems`. With None, they keep their ids.

        Returns warnings. A size that the input states itself is kept.
        """
        if stems is not None:
            each = detections.image_count // len(stems)
            detections.image_ids = np.concatenate([ids_from_stem(stem, each) for stem in stems])
        if self.pattern is not None and detections.image_ids.dtype.kind == "U":
            detections.image_ids = pick_ids(detections.image_ids, self.pattern)
        if self.matcher is None:
            return []
        ids, file_names, _ = images_of(detections)
        prefer = preference(detections) if stems is None else "name"
        rows = self.matcher.match(ids, "--images", file_names, prefer)
        images = self.matcher.images
        detections.image_ids = images.ids[rows]
        if images.sizes is None:
            return []
        listed = images.sizes[rows]
        stated: Array = detections.image_extras.setdefault("image_hw", listed)
        if stated is listed or np.array_equal(stated, listed):
            return []
        swapped = np.array_equal(stated, listed[:, ::-1])
        cause = "holds width and height, not height and width" if swapped else "is different"
        return [
            f"compared with --images, the array image_hw {cause}. The array was used; mend it, "
            "or remove it to use the sizes of --images."
        ]

    @staticmethod
    def copy_images(named: Detections, detections: Detections) -> None:
        """As `name_images`, for another result of the same inputs."""
        detections.image_ids = named.image_ids
        if "image_hw" in named.image_extras:
            detections.image_extras.setdefault("image_hw", named.image_extras["image_hw"])


def read_categories(path: str) -> dict[str, Array]:
    """A COCO file's categories, as the arrays that `relabel` reads. Nothing for other sources.

    A category without objects is left out if it has a namesake with objects.
    """
    classes, occupied = _categories(path)
    taken = {name_key(name) for label, name in classes.items() if label in occupied}
    classes = {
        n: name for n, name in classes.items() if n in occupied or name_key(name) not in taken
    }
    if not classes:
        return {}
    return {
        "truth_ids": np.array(list(classes), np.int64),
        "truth_names": np.array(list(classes.values()), str),
    }


def _categories(path: str) -> tuple[dict[int, str], set[int]]:
    """The name of each category, and those that have objects."""
    from detpost.base.text import parse_json, read_text

    if not plain_name(path).lower().endswith(".json"):
        return {}, set()
    with reading(path):
        data = parse_json(read_text(path))
        if not isinstance(data, dict) or "categories" not in data:
            return {}, set()
        classes, records = coco_categories(data), data.get("annotations")
    records = records if isinstance(records, list) else []
    used = {str(record.get("category_id")) for record in records if isinstance(record, dict)}
    return classes, {label for label in classes if str(label) in used}
