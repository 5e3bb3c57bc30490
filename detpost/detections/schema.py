"""A result as the named arrays of its .npz file, and back with every array checked."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from detpost.base.arrays import Array, astype, to_numpy
from detpost.base.errors import InputError
from detpost.detections.fields import (
    ALL_BOX_FORMATS,
    BOX_FORMATS,
    IMAGE_FIELDS,
    ROW_FIELDS,
    SPACES,
)
from detpost.detections.ragged import Ragged

FORMAT_VERSION = 2
"""The latest. A file says 1 unless it has keypoints, 3D boxes or ragged arrays."""
OFFSETS = "offsets."
"""Before the name of a ragged array, the name of its offsets."""

_SPARSE_INDEX = 16
_KINDS = {"whole numbers": "iu", "numbers": "iuf", "text": "US", "whole numbers or text": "iuUS"}


def is_result(arrays: Mapping[str, Array]) -> bool:
    """Whether these arrays are a result, rather than a network's raw outputs."""
    return "format_version" in arrays


def version_for(names: Collection[str], box_format: Array) -> Array:
    """The lowest format version that has a place for these arrays, and for such boxes."""
    is_new = "keypoints" in names or any(name.startswith(OFFSETS) for name in names)
    return np.array(2 if is_new or box_format.item() == "box3d" else 1, np.int64)


def flattened(columns: Mapping[str, Array]) -> dict[str, Array]:
    """With each ragged column as its data and its offsets, and with the format version."""
    arrays = dict(columns)
    for name, column in columns.items():
        if isinstance(column, Ragged):
            arrays |= {name: column.data, OFFSETS + name: column.offsets}
    return arrays | {"format_version": version_for(arrays, arrays["box_format"])}


def fields_of(arrays: Mapping[str, Array]) -> dict[str, Any]:
    """The arguments of `Detections` for the arrays that follow rows and images, unchecked."""
    return {name: arrays.get(name) for name in (*ROW_FIELDS, *IMAGE_FIELDS)} | {
        f"{role}_extras": {
            name.removeprefix(f"{role}."): array
            for name, array in arrays.items()
            if name.startswith(f"{role}.")
        }
        for role in ("row", "image")
    }


def checked_fields(arrays: Mapping[str, Array]) -> dict[str, Any]:
    """The arguments of `Detections`, with the rows in the order of the arrays.

    Only boxes or poses are needed, so that a hand-made file of ground truth opens too.
    """
    arrays = {n: a if isinstance(a, Ragged) else to_numpy(a) for n, a in arrays.items()}
    check_version(arrays)
    # Elsewhere, an array called keypoints or masks may be anything.
    declared = _with_ragged(arrays) if _scalar(arrays, "format_version") == 2 else {}
    arrays = declared or arrays
    boxes = _boxes(arrays)
    rows = (None if boxes is None else len(boxes),)
    poses = _array(arrays, "poses", "numbers", (*rows, 7), "float32")
    if boxes is None and poses is None:
        raise InputError(
            f"it is not a result: there is no array 'boxes' (found: {', '.join(arrays)}). "
            "A network's raw outputs go through `detpost run` first."
        )
    count = len(poses if boxes is None else boxes)
    scores = _array(arrays, "scores", "numbers", (count,), "float32")
    labels, image_index, source_index = (
        _array(arrays, name, "whole numbers", (count,), "int64")
        for name in ("labels", "image_index", "source_index")
    )
    image_ids, image_index = _images(arrays, image_index, count)
    image_shape = _array(arrays, "image_shape", "numbers", (len(image_ids), 2))
    if image_index is None:
        image_index = np.zeros(count, np.int64)
    return {
        "boxes": boxes,
        "scores": np.ones(count, np.float32) if scores is None else scores,
        "labels": np.zeros(count, np.int64) if labels is None else labels,
        "image_index": image_index,
        "source_index": np.arange(count) if source_index is None else source_index,
        "image_ids": image_ids,
        "image_shape": image_shape,
        "space": _choice(arrays, "space", SPACES) or "unknown",
        "class_names": _array(arrays, "class_names", "text", (None,)),
        "poses": poses,
        "has_rotation": poses is not None and _scalar(arrays, "has_rotation") not in (False, 0),
        "row_extras": _extras(arrays, "row.", count),
        "image_extras": _extras(arrays, "image.", len(image_ids)),
        "keypoints": _array(declared, "keypoints", "numbers", (count, None, 3), "float32"),
        "masks": _masks(declared.get("masks"), image_shape, image_index),
        "numbered": not is_result(arrays) or _scalar(arrays, "numbered") not in (False, 0),
    }


def checked_ids(value: Array, count: int) -> Array:
    """(count,) distinct ids, int64 or text."""
    ids = to_numpy(value)
    if ids.ndim > 2 or ids.size != count:
        raise InputError(
            f"image_ids must have shape ({count},), one for each image; got {ids.shape}."
        )
    ids = ids.reshape(-1)
    if ids.dtype.kind in "SUO":
        ids = as_text(ids)
    elif ids.dtype.kind in "iuf" and (np.abs(ids) < 2**63).all() and not (ids % 1).any():
        ids = ids.astype(np.int64)
    else:
        raise InputError(f"image_ids must be whole numbers or text; got {ids.dtype} {ids[:3]}.")
    if len(set(ids.tolist())) < count:
        values, counts = np.unique(ids, return_counts=True)
        raise InputError(f"image_ids lists {values[counts > 1][0].item()!r} more than once.")
    return ids


def index_warnings(arrays: Mapping[str, Array]) -> list[str]:
    """For a NumPy `image_index` that leaves most of its images empty, as ids would."""
    index = arrays.get("image_index")
    if "image_ids" in arrays or not isinstance(index, np.ndarray) or not index.size:
        return []
    used = np.unique(index)
    if used[-1] < _SPARSE_INDEX * (len(used) + 1):
        return []
    return [
        f"image_index reaches {used[-1]:g} with only {len(used):,} different values. It counts "
        "the images from 0; if these are ids, save them once each as image_ids, and their rows "
        "in that as image_index."
    ]


def as_text(array: Array) -> Array:
    if array.dtype.kind == "S":
        return np.char.decode(array, "utf-8", "replace")
    return np.array(array.tolist(), dtype=str)


def _with_ragged(arrays: Mapping[str, Array]) -> dict[str, Array]:
    joined = {name: array for name, array in arrays.items() if not name.startswith(OFFSETS)}
    for key in arrays.keys() - joined.keys():
        name = key.removeprefix(OFFSETS)
        if name != "masks" and not name.startswith(("row.", "image.")):
            raise InputError(f"there is an array {key!r}, but only masks and extras are ragged.")
        data, offsets = arrays.get(name), _array(arrays, key, "whole numbers", (None,), "int64")
        if data is None or not data.ndim or (data.dtype.kind not in "biuf" and data.ndim > 1):
            raise InputError(f"there is an array {key!r}, but no flat array {name!r}.")
        if not len(offsets) or offsets[0] or offsets[-1] != len(data) or _descends(offsets):
            raise InputError(f"{key} must ascend from 0 to {len(data)}, the length of {name}.")
        ragged = joined[name] = Ragged(data, offsets)
        if data.dtype.kind not in "biuf" and not ragged.is_text:
            raise InputError(f"{name} must hold numbers, or UTF-8 as S1; got {data.dtype}.")
    return joined


def _descends(values: Array) -> bool:
    return bool((values[1:] < values[:-1]).any())


def _masks(masks: Array, image_shape: Array, image_index: Array) -> Ragged | None:
    if masks is None:
        return None
    if not isinstance(masks, Ragged) or masks.data.dtype.kind not in "iu" or masks.data.ndim > 1:
        raise InputError(f"masks must be flat run lengths, with an array '{OFFSETS}masks'.")
    if len(masks) != len(image_index) or image_shape is None:
        raise InputError("masks need a row for each detection, and the array 'image_shape'.")
    runs, lengths = masks.data.astype(np.uint32, copy=False), masks.lengths
    # Widening copies all runs, so it is done only if a sum could overflow.
    kind = np.uint32 if int(runs.max(initial=0)) * int(lengths.max(initial=0)) < 2**32 else np.int64
    covered = np.add.reduceat(runs, masks.offsets[:-1][lengths > 0], dtype=kind)
    pixels = image_shape.astype(np.float64).prod(axis=1)[image_index[lengths > 0]]
    if (runs is not masks.data and (runs != masks.data).any()) or (covered != pixels).any():
        raise InputError("the run lengths of each mask must add up to the pixels of its image.")
    return Ragged(runs, masks.offsets)


def check_version(arrays: Mapping[str, Array]) -> None:
    version = _scalar(arrays, "format_version")
    if version is None or version in (1, FORMAT_VERSION):
        return
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"it is a result of format version {version}, and this detpost reads up to "
            f"version {FORMAT_VERSION}. Upgrade detpost."
        )
    raise InputError(f"format_version must be 1 or {FORMAT_VERSION}, got {version!r}.")


def _boxes(arrays: Mapping[str, Array]) -> Array:
    if np.ndim(arrays.get("boxes", 0)) == 3:
        raise InputError(
            f"it is not a result: boxes has shape {arrays['boxes'].shape}, not (N, k). A batch "
            "goes through `detpost nms` first; --iou-threshold null keeps every box."
        )
    boxes = _array(arrays, "boxes", "numbers", (None, None))
    if boxes is None:
        return None
    stated = _choice(arrays, "box_format", tuple(ALL_BOX_FORMATS.values()))
    if stated is None and boxes.shape[1] == 5:
        raise InputError(
            "boxes has 5 columns. For cx, cy, w, h, angle, add the array box_format='rotated'; "
            "for x1, y1, x2, y2, score, save the scores as an array of their own."
        )
    natural = (ALL_BOX_FORMATS if stated else BOX_FORMATS).get(boxes.shape[1])
    if natural is None or stated not in (None, natural):
        raise InputError(
            "boxes must have 4 columns (xyxy), 5 (rotated), 8 (quad) or, if the array box_format "
            "says box3d, 7; "
            f"got shape {boxes.shape}" + (f" with box_format {stated}." if stated else ".")
        )
    is_wide = boxes.dtype.kind == "f" and boxes.dtype.itemsize >= 8
    return astype(boxes, "float64" if is_wide else "float32")


def _images(arrays: Mapping[str, Array], image_index: Array, count: int) -> tuple[Array, Array]:
    """The ids, and each row's index into them or None."""
    ids = _array(arrays, "image_ids", "whole numbers or text", (None,))
    low, high = (
        (image_index.min(), image_index.max()) if count and image_index is not None else (0, 0)
    )
    if ids is None:
        if high >= count + 2**20:
            raise InputError(f"image_index reaches {high}, and there is no array 'image_ids'.")
        ids = np.arange(max(high, 0) + 1)
    ids = ids if ids.dtype.kind == "U" else as_int64(ids, "image_ids")
    if count and image_index is None and len(ids) != 1:
        raise InputError(f"there are {len(ids)} image_ids, but no array 'image_index'.")
    if count and not 0 <= low <= high < len(ids):
        raise InputError(
            f"image_index must pick a row of the {len(ids)} image_ids, "
            f"but it runs from {low} to {high}. It counts images from 0; ids belong in image_ids."
        )
    return ids, image_index


def _array(
    arrays: Mapping[str, Array],
    name: str,
    kind: str,
    shape: tuple[int | None, ...],
    dtype: str | None = None,
) -> Array:
    """The array, or None if it is absent. None in `shape` is any length."""
    array = arrays.get(name)
    if array is None:
        return None
    if array.ndim != len(shape) or any(
        length not in (None, actual) for length, actual in zip(shape, array.shape, strict=True)
    ):
        expected = str(shape).replace("None", "N", 1).replace("None", "k")
        raise InputError(f"{name} must have shape {expected}, got {array.shape}.")
    if array.dtype.kind == "f" and "whole" in kind:
        array = as_int64(array, name)
    if array.dtype.kind not in _KINDS[kind]:
        raise InputError(f"{name} must hold {kind}, got {array.dtype}.")
    if array.dtype.kind == "S":
        return as_text(array)
    if dtype == "int64":
        return as_int64(array, name)
    return array if dtype is None else astype(array, dtype)


def as_int64(array: Array, name: str) -> Array:
    with np.errstate(invalid="ignore", over="ignore"):
        whole = array.astype(np.int64, copy=False)
        if whole is not array and (wrong := whole != array).any():
            raise InputError(f"{name} must hold 64-bit whole numbers, got {array[wrong][0]}.")
    return whole


def _scalar(arrays: Mapping[str, Array], name: str) -> object:
    array = arrays.get(name)
    if array is not None and array.size != 1:
        raise InputError(f"{name} must be a single value, got shape {array.shape}.")
    value = None if array is None else array.item()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _choice(arrays: Mapping[str, Array], name: str, choices: tuple[str, ...]) -> str | None:
    value = _scalar(arrays, name)
    if value is not None and value not in choices:
        raise InputError(f"a result's {name} is one of {', '.join(choices)}; got {value!r}.")
    return None if value is None else str(value)


def _extras(arrays: Mapping[str, Array], prefix: str, count: int) -> dict[str, Array]:
    extras = {name: array for name, array in arrays.items() if name.startswith(prefix)}
    for name, array in extras.items():
        if array.shape[:1] != (count,):
            raise InputError(f"{name!r} must have shape ({count}, ...), got {array.shape}.")
    return {name.removeprefix(prefix): array for name, array in extras.items()}
