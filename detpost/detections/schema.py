"""A result as the named arrays of its .npz file, and back with every array checked."""

from collections.abc import Mapping

import numpy as np

from detpost.base.arrays import Array, astype, to_numpy
from detpost.base.errors import InputError
from detpost.detections.result import BOX_FORMATS, IMAGE_ARRAYS, ROW_ARRAYS, SPACES, Detections

FORMAT_VERSION = 1
RECORD = "__record__"
"""A row extra of Python objects, which ties a row to its line in a text file. Never saved."""

_KINDS = {"whole numbers": "iu", "numbers": "iuf", "text": "US", "whole numbers or text": "iuUS"}


def is_result(arrays: Mapping[str, Array]) -> bool:
    """Whether these arrays are a result, rather than a network's raw outputs."""
    return "format_version" in arrays


def to_arrays(detections: Detections) -> dict[str, Array]:
    detections = detections.numpy()
    arrays = {
        name: getattr(detections, name) for name in (*ROW_ARRAYS, *IMAGE_ARRAYS, "class_names")
    }
    arrays |= {f"row.{name}": array for name, array in detections.row_extras.items()}
    arrays |= {f"image.{name}": array for name, array in detections.image_extras.items()}
    arrays |= {
        "has_rotation": None if detections.poses is None else bool(detections.has_rotation),
        "space": detections.space,
        "box_format": detections.box_format,
        "format_version": np.int64(FORMAT_VERSION),
    }
    return {name: to_numpy(array) for name, array in arrays.items() if array is not None}


def from_arrays(arrays: Mapping[str, Array]) -> Detections:
    """Only boxes or poses are needed, so that a hand-made file of ground truth opens too."""
    arrays = {name: to_numpy(array) for name, array in arrays.items()}
    check_version(arrays)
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
    image_ids = _image_ids(arrays, image_index, count)
    class_names = _array(arrays, "class_names", "text", (None,))
    detections = Detections(
        boxes=boxes,
        scores=np.ones(count, np.float32) if scores is None else scores,
        labels=np.zeros(count, np.int64) if labels is None else labels,
        image_index=np.zeros(count, np.int64) if image_index is None else image_index,
        source_index=np.arange(count) if source_index is None else source_index,
        image_ids=image_ids,
        image_shape=_array(arrays, "image_shape", "numbers", (len(image_ids), 2)),
        space=_choice(arrays, "space", SPACES) or "unknown",
        class_names=class_names,
        poses=poses,
        has_rotation=poses is not None and _scalar(arrays, "has_rotation") not in (False, 0),
        row_extras=_extras(arrays, "row.", count),
        image_extras=_extras(arrays, "image.", len(image_ids)),
    )
    # A stage's own order stands: soft NMS and pose targets do not leave scores descending.
    by_image = not (detections.image_index[1:] < detections.image_index[:-1]).any()
    return detections if by_image and is_result(arrays) else detections.ranked()


def check_version(arrays: Mapping[str, Array]) -> None:
    version = _scalar(arrays, "format_version")
    if version is None or version == FORMAT_VERSION:
        return
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"it is a result of format version {version}, and this detpost reads up to "
            f"version {FORMAT_VERSION}. Upgrade detpost."
        )
    raise InputError(f"format_version must be {FORMAT_VERSION}, got {version!r}.")


def _boxes(arrays: Mapping[str, Array]) -> Array:
    if np.ndim(arrays.get("boxes", 0)) == 3:
        raise InputError(
            f"it is not a result: boxes has shape {arrays['boxes'].shape}, not (N, k). A batch "
            "goes through `detpost nms` first; --iou-threshold null keeps every box."
        )
    boxes = _array(arrays, "boxes", "numbers", (None, None))
    if boxes is None:
        return None
    stated = _choice(arrays, "box_format", tuple(BOX_FORMATS.values()))
    if stated is None and boxes.shape[1] == 5:
        raise InputError(
            "boxes has 5 columns. For cx, cy, w, h, angle, add the array box_format='rotated'; "
            "for x1, y1, x2, y2, score, save the scores as an array of their own."
        )
    natural = BOX_FORMATS.get(boxes.shape[1])
    if natural is None or stated not in (None, natural):
        raise InputError(
            "boxes must have 4 columns (xyxy), 5 (rotated) or 8 (quad), "
            f"got shape {boxes.shape}" + (f" with box_format {stated}." if stated else ".")
        )
    is_wide = boxes.dtype.kind == "f" and boxes.dtype.itemsize >= 8
    return astype(boxes, "float64" if is_wide else "float32")


def _image_ids(arrays: Mapping[str, Array], image_index: Array, count: int) -> Array:
    ids = _array(arrays, "image_ids", "whole numbers or text", (None,))
    low, high = (
        (image_index.min(), image_index.max()) if count and image_index is not None else (0, 0)
    )
    if ids is None:
        if high >= count + 2**20:
            raise InputError(f"image_index reaches {high}, and there is no array 'image_ids'.")
        ids = np.arange(max(high, 0) + 1)
    if count and image_index is None and len(ids) != 1:
        raise InputError(f"there are {len(ids)} image_ids, but no array 'image_index'.")
    if count and not 0 <= low <= high < len(ids):
        raise InputError(
            f"image_index must pick a row of the {len(ids)} image_ids, "
            f"but it runs from {low} to {high}."
        )
    return ids if ids.dtype.kind == "U" else _as_int64(ids, "image_ids")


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
        length not in (None, detections)
        for length, detections in zip(shape, array.shape, strict=True)
    ):
        expected = str(shape).replace("None", "N", 1).replace("None", "k")
        raise InputError(f"{name} must have shape {expected}, got {array.shape}.")
    if array.dtype.kind == "f" and "whole" in kind:
        array = _as_int64(array, name)
    if array.dtype.kind not in _KINDS[kind]:
        raise InputError(f"{name} must hold {kind}, got {array.dtype}.")
    if array.dtype.kind == "S":
        return np.array([text.decode(errors="replace") for text in array.tolist()], str)
    if dtype == "int64":
        return _as_int64(array, name)
    return array if dtype is None else astype(array, dtype)


def _as_int64(array: Array, name: str) -> Array:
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
