"""An input's ids, sizes and other arrays, carried into its result."""

from collections.abc import Iterable, Mapping

import numpy as np

from detpost.base.arrays import Array, as_array, astype, is_tensor, like, namespace, to_numpy
from detpost.base.errors import InputError
from detpost.detections import masks
from detpost.detections.fields import JSON_SUFFIX, as_keypoints
from detpost.detections.result import SPACES, Detections
from detpost.detections.schema import as_text, checked_ids
from detpost.ops.stage import Arrays
from detpost.pipeline.names import DESCRIPTIONS, MODEL_ARRAYS

_IMAGE_ARRAYS = {"image_hw": (2,), "input_hw": (2,), "ratio": ()}
_FIELD_ROLES = ("keypoints", "masks")
_LARGE_BYTES = 2**16  # For one row or image: more than an embedding, less than a depth map.


def describe(detections: Detections, arrays: Arrays) -> None:
    """Give a new result the ids, sizes, class names and space that its input states."""
    count = detections.image_count
    if "image_ids" in arrays:
        detections.image_ids = checked_ids(arrays["image_ids"], count)
    if detections.image_shape is None and "image_shape" in arrays:
        shape = _for_each_image("image_shape", arrays["image_shape"], count, (2,))
        detections.image_shape = astype(like(shape, detections.scores), "float32")
    if detections.class_names is None and "class_names" in arrays:
        detections.class_names = stated_names(arrays)
    if detections.space == "unknown" and "space" in arrays:
        detections.space = stated_space(arrays)
    for name, shape in _IMAGE_ARRAYS.items():
        if name in arrays and name not in detections.image_extras:
            array = as_array(arrays[name])
            if name == "ratio" and tuple(array.shape) not in ((), (1,), (count,)):
                continue  # Someone else's ratio, such as one for each axis.
            detections.image_extras[name] = _for_each_image(name, array, count, shape)


def stated_names(arrays: Arrays) -> Array:
    return as_text(to_numpy(arrays["class_names"])).reshape(-1)


def stated_space(arrays: Arrays) -> str:
    space = " ".join(as_text(to_numpy(arrays["space"])).flat).lower()
    if space not in SPACES:
        raise InputError(f"space must be one of {', '.join(SPACES)}; got '{space}'.")
    return space


def carry_extras(
    detections: Detections,
    arrays: Arrays,
    names: Iterable[str],
    rows: tuple[int, ...] | None,
    roles: Mapping[str, str],
) -> list[str]:
    """Add the arrays `names` to a new result. Returns warnings about them.

    `rows` is how an array with a value for each input row begins. `roles` is the config's `extras`.
    """
    warnings, count = [], detections.image_count
    for key in names:
        array = _native(as_array(arrays[key]))
        prefix, _, rest = key.partition(".")
        name, stated = (rest, prefix) if rest and prefix in ("row", "image") else (key, "")
        stated = roles.get(key, stated)
        stated = "row" if stated in _FIELD_ROLES else stated
        fitting = [stated] if stated else _fitting_roles(tuple(array.shape), rows, count)
        if len(fitting) != 1:
            warnings.append(_role_warning(key, tuple(array.shape), fitting, count))
        if fitting[:1] == ["row"]:
            copy = _picked_rows(name, array, rows, detections)
            detections.row_extras.setdefault(name, copy)
        elif fitting == ["image"]:
            copy = _with_image_axis(name, array, count)
            detections.image_extras.setdefault(name, copy)
        else:
            continue
        if not stated and copy.nbytes > _LARGE_BYTES * max(len(copy), 1):
            warnings.append(
                f"no stage reads '{key}' {tuple(array.shape)}, which adds {copy.nbytes >> 10:,} "
                f"KiB to the result. Pass --set extras.{key}=drop, or ={fitting[0]} to keep it."
            )
    apply_roles(detections, roles)
    return warnings


def apply_roles(detections: Detections, roles: Mapping[str, str]) -> None:
    """Make fields of the extras of a new result that are declared so, and leave out the dropped."""
    for key, role in roles.items():
        name = key.removeprefix("row.").removeprefix("image.")
        if role == "drop":
            detections.row_extras.pop(name, None)
            detections.row_extras.pop(name + JSON_SUFFIX, None)
            detections.image_extras.pop(name, None)
        elif role in _FIELD_ROLES and name in detections.row_extras:
            if getattr(detections, role) is not None:
                raise InputError(f"'{name}' is declared as {role}, and there are some already.")
            array = detections.row_extras.pop(name)
            if role == "keypoints":
                detections.keypoints = like(as_keypoints(name, array), detections.scores)
            elif len(array):
                _set_masks(detections, name, array)


def _set_masks(detections: Detections, name: str, bitmaps: Array) -> None:
    detections.masks, frame = masks.from_bitmaps(bitmaps, name), tuple(bitmaps.shape[-2:])
    if detections.image_shape is None:
        shape = np.tile(np.array(frame, np.float32), (detections.image_count, 1))
        detections.image_shape = like(shape, detections.scores)
    elif (to_numpy(detections.image_shape) != frame).any():
        raise InputError(f"'{name}' holds masks of {frame}, which is not the image_shape.")


def carry_plain(detections: Detections, arrays: Arrays) -> list[str]:
    """`describe` and `carry_extras` for plain arrays that were read as a result, by no stage."""
    describe(detections, arrays)
    taken = {*detections.to_arrays(), *DESCRIPTIONS, *MODEL_ARRAYS}
    # A stored source_index does not tell where each ranked row stands in this file.
    rows = None if "source_index" in arrays else (len(detections),)
    return carry_extras(
        detections, arrays, [name for name in arrays if name not in taken], rows, {}
    )


def _fitting_roles(shape: tuple[int, ...], rows: tuple[int, ...] | None, count: int) -> list[str]:
    if shape == (0,) and rows is not None and 0 in rows:
        return ["row"]
    by_image = ["image"] if shape[:1] in ((), (count,)) else []
    if rows is None or shape[: len(rows)] != rows:
        return by_image
    return ["row", *by_image] if len(rows) == 1 and count else ["row"]


def _role_warning(name: str, shape: tuple[int, ...], fitting: list[str], count: int) -> str:
    fix = (
        f"Name it row.{name} or image.{name}; or say row, image or drop in the config's extras, "
        f"or with --set extras.{name}=ROLE."
    )
    if not fitting:
        return f"'{name}' {shape} fits neither the rows nor the images, and is left out. {fix}"
    if count > 1:
        problem = f"there are {count} rows and {count} images, so '{name}' may belong to either."
        raise InputError(f"{problem} {fix}")
    return f"there is one row and one image, and '{name}' was taken to follow the row. {fix}"


def _picked_rows(
    name: str, array: Array, rows: tuple[int, ...] | None, detections: Detections
) -> Array:
    if rows is None:
        raise InputError(f"'{name}' cannot follow rows: this stage's input has none.")
    if not len(detections) and tuple(array.shape) == (0,):  # An empty list has lost its shape.
        return array
    if tuple(array.shape[: len(rows)]) != rows:
        raise InputError(
            f"'{name}' is to follow the rows, so its shape must begin with {rows}; "
            f"got {tuple(array.shape)}."
        )
    index = like(detections.source_index, array)
    return array[index] if len(rows) == 1 else array[like(detections.image_index, array), index]


def _with_image_axis(name: str, array: Array, count: int) -> Array:
    shape = tuple(array.shape)
    if shape[:1] == (count,):
        return _for_each_image(name, array, count, shape[1:])
    if shape and count != 1:
        raise InputError(
            f"'{name}' is to follow the images, so its first axis must have length {count}; "
            f"got shape {shape}."
        )
    return _for_each_image(name, array, count, shape)


def _for_each_image(name: str, value: Array, count: int, shape: tuple[int, ...]) -> Array:
    """A copy of shape (count, *shape), so that the result does not keep a whole file in memory."""
    if type(value) is np.ndarray and value.shape == (count, *shape) and value.dtype.isnative:
        return value.copy()
    array = _native(as_array(value))
    if tuple(array.shape) not in ((count, *shape), (1, *shape), shape):
        raise InputError(
            f"{name} must have shape {(count, *shape)}, or {shape} for all images alike; "
            f"got {tuple(array.shape)}."
        )
    if tuple(array.shape) != (count, *shape):
        array = namespace(array).broadcast_to(array, (count, *shape))
    return array.clone() if is_tensor(array) else array.copy()


def _native(array: Array) -> Array:
    if is_tensor(array) or array.dtype.isnative:
        return array
    return array.astype(array.dtype.newbyteorder("="))
