"""Two results of equal standing, brought onto one list of images and one numbering of classes."""

from typing import Any

import numpy as np

from detpost.detections import Detections
from detpost.formats import ImageMatcher, Images, pick_ids
from detpost.ops.class_names import name_key


def on_common_images(
    a: Detections, b: Detections, id_pattern: str | None
) -> tuple[Detections, Detections, tuple[list[Any], list[Any]]]:
    """Both on the images of `a` and then those that only `b` lists.

    Also the ids of the images with detections that only `a` lists, and that only `b` lists.
    """
    ids_a, ids_b = (
        x.image_ids if id_pattern is None else pick_ids(x.image_ids, id_pattern) for x in (a, b)
    )
    rows = ImageMatcher(Images(ids_a, list(map(str, ids_a.tolist())))).find(ids_b)
    if len(ids_a) == len(ids_b) == 1:  # Two files of one image each, named after the files.
        rows[:] = 0 if ids_a.dtype.kind != "i" or ids_b.dtype.kind != "i" else rows
    new = rows < 0
    lone_a = np.setdiff1d(a.image_index, rows)
    lone_b = np.intersect1d(b.image_index, np.flatnonzero(new))
    rows[new] = len(ids_a) + np.arange(new.sum())
    ids = np.array([*ids_a.tolist(), *ids_b[new].tolist()])
    a = a.replace(image_ids=ids, image_shape=None, image_extras={})
    b = b.replace(image_ids=ids, image_shape=None, image_extras={}, image_index=rows[b.image_index])
    return a, b.ranked(), (ids_a[lone_a].tolist(), ids_b[lone_b].tolist())


def with_common_labels(a: Detections, b: Detections) -> Detections:
    """`b` in the labels of `a`, if both have class names and `a` knows all that `b` uses."""
    if a.class_names is None or b.class_names is None:
        return b
    known = {name_key(name): label for label, name in enumerate(a.class_names.tolist()) if name}
    used, inverse = np.unique(b.labels, return_inverse=True)
    in_a, in_b = (list(map(name_key, x.replace(labels=used).label_names())) for x in (a, b))
    if in_a == in_b or not known.keys() >= set(in_b):
        return b
    return b.replace(labels=np.array([known[name] for name in in_b], np.int64)[inverse])
