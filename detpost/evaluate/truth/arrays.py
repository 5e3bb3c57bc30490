"""Truth that is written as detections are: any result, YOLO labels, or PoseCNN's `gt` array."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError, warn
from detpost.base.files import reading
from detpost.detections import Detections, concatenate
from detpost.evaluate.truth.classes import read_classes
from detpost.evaluate.truth.truth import Truth, true_objects
from detpost.formats import name_images, read_arrays, read_detections
from detpost.formats.catalog import CLASS_LIST

_GT_COLUMNS = 13


def read(files: Sequence[Path]) -> Truth:
    """Scores are not looked at. The row extras iscrowd, difficult and area are."""
    detections = concatenate([_objects(file) for file in files])
    if (detections.scores < 0.5).any() and np.ptp(detections.scores) > 0:
        warn(
            f"the ground truth is a result with scores down to {detections.scores.min():.3g}, "
            "and every "
            "row counts as an object. Filter it first, or are RESULTS and --gt swapped?"
        )
    names = [] if detections.class_names is None else detections.class_names.tolist()
    classes = {label: name for label, name in enumerate(names) if name}
    if classes:
        classes = {label: str(label) for label in np.unique(detections.labels).tolist()} | classes
    if detections.poses is not None:
        return Truth(detections, classes, "pose")
    return Truth(detections, classes, "coco" if detections.box_format == "xyxy" else "dota")


def read_yolo(files: Sequence[Path]) -> Truth:
    detections = concatenate([read_detections(file, "yolo") for file in files])
    listed = files[0].with_name(CLASS_LIST)
    return Truth(detections, read_classes(listed) if listed.exists() else {})


def _objects(file: Path) -> Detections:
    arrays = read_arrays(file)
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
