"""Truth that is written as detections are: any result, or PoseCNN's `gt` array."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.base.files import reading
from detpost.detections import Detections, concatenate
from detpost.evaluate.truth.truth import true_objects
from detpost.formats import name_images, read_arrays

_GT_COLUMNS = 13


def read(files: Sequence[Path], columns: str | None) -> Detections:
    return concatenate([_objects(file, columns) for file in files])


def _objects(file: Path, columns: str | None) -> Detections:
    arrays = read_arrays(file, columns=columns)
    with reading(file):
        if "gt" in arrays:
            detections = _from_gt(arrays)
        elif "boxes" in arrays or "poses" in arrays:
            ranks = np.zeros(
                arrays["boxes" if "boxes" in arrays else "poses"].shape[:1], np.float32
            )
            detections = Detections.from_arrays({"scores": ranks, **arrays})
        else:
            raise InputError(
                f"ground truth needs an array boxes, poses or gt; found {list(arrays)}."
            )
    return (
        detections
        if "image_ids" in arrays
        else detections.replace(image_ids=name_images(file, detections.image_count))
    )


def _from_gt(arrays: dict[str, Array]) -> Detections:
    rows = arrays["gt"]
    if rows.ndim != 2 or rows.shape[1] != _GT_COLUMNS or rows.dtype.kind not in "iuf":
        raise InputError(
            f"gt must have shape (N, {_GT_COLUMNS}): image, class, 4 unused, quaternion and "
            f"translation; got {rows.shape}."
        )
    if not np.isfinite(rows[:, :2]).all() or (rows[:, :2] % 1).any():
        raise InputError("the first two columns of gt, image and class, must be whole numbers.")
    maps = arrays.get("label_map", arrays.get("label"))
    count = min(int(rows[:, 0].max(initial=0)), 1 << 20) + 1
    if maps is not None:
        count = len(maps) if maps.ndim == 3 else 1
    ids = np.ravel(arrays.get("image_ids", np.arange(count)))
    if ((rows[:, 0] < 0) | (rows[:, 0] >= len(ids))).any():
        raise InputError(f"the first column of gt must be an image from 0 to {len(ids) - 1}.")
    detections = true_objects(ids, rows[:, 0], rows[:, 1])
    if "class_names" in arrays:
        detections.class_names = np.ravel(arrays["class_names"]).astype(str)
    return detections.replace(poses=rows[:, 6:].astype(float), has_rotation=True).ranked()
