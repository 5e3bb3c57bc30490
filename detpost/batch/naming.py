"""Giving each input's images their ids and, with `--images`, their original sizes."""

import numpy as np

from detpost.base.arrays import Array
from detpost.base.files import reading
from detpost.detections import Detections
from detpost.formats import ImageMatcher, pick_ids, read_images
from detpost.formats.image_ids import ids_from_stem
from detpost.formats.images import coco_categories


class Naming:
    def __init__(self, images: str | None = None, pattern: str | None = None) -> None:
        if pattern is not None:
            pick_ids(np.array([], str), pattern)  # A bad pattern fails before any input is read.
        self.pattern = pattern
        self.matcher = None if images is None else ImageMatcher(read_images(images))

    def apply(self, detections: Detections, stem: str | None) -> list[str]:
        """Name a new result's images after `stem`, or keep their ids if that is None.

        Returns doubts. A size that the input states itself is kept.
        """
        if stem is not None:
            detections.image_ids = ids_from_stem(stem, detections.image_count)
        if self.pattern is not None and detections.image_ids.dtype.kind == "U":
            detections.image_ids = pick_ids(detections.image_ids, self.pattern)
        if self.matcher is None:
            return []
        images, rows = self.matcher.images, self.matcher.match(detections.image_ids)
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


def read_categories(path: str) -> dict[str, Array]:
    """A COCO file's categories, as the arrays that `relabel` reads. Nothing for other sources."""
    from detpost.base.text import parse_json, read_text

    if not path.lower().endswith(".json"):
        return {}
    with reading(path):
        data = parse_json(read_text(path))
        if not isinstance(data, dict) or "categories" not in data:
            return {}
        names = coco_categories(data)
    return {
        "truth_ids": np.array(list(names), np.int64),
        "truth_names": np.array(list(names.values()), str),
    }
