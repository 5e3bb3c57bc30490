"""The layouts in which the `hough` stage takes its arrays, and why it refuses others."""

import numpy as np

from detpost.backend.engine import MOST_IMAGES
from detpost.backend.hough import Scene
from detpost.base.arrays import Array, as_array, astype, is_tensor, to_numpy
from detpost.base.errors import InputError
from detpost.ops.stage import Arrays, Stage

_SIDE_LIMIT = 2**24  # float32 holds every coordinate below this
_COUNT_LIMIT = 2**31


def read_scene(stage: Stage, arrays: Arrays) -> Scene:
    """Checks shapes, and reads no values but those of a floating-point label map."""
    label_map, images, height, width = read_label_map(stage, arrays)
    vertex_map = stage.need(arrays, "vertex_map")
    extents, intrinsics = stage.need(arrays, "extents"), stage.need(arrays, "intrinsics")
    shape = extents.shape
    if len(shape) != 2 or shape[1] != 3 or not 0 < shape[0] < _COUNT_LIMIT:
        raise stage.wrong_shape("extents", extents, "(C, 3)", "Row 0 is the background's.")
    classes = shape[0]
    if tuple(intrinsics.shape) not in ((images, 3, 3), (3, 3), (1, 3, 3)):
        raise stage.wrong_shape("intrinsics", intrinsics, f"({images}, 3, 3) or (3, 3)")
    quaternions = arrays.get("quaternions")
    if quaternions is not None:
        quaternions = as_array(quaternions)
        if _with_batch(quaternions, 3) != (images, classes, 4):
            raise stage.wrong_shape("quaternions", quaternions, f"({images}, {classes}, 4)")

    sizes = images, height, width, classes
    layout = _vertex_layout(stage, vertex_map, *sizes)
    return Scene(label_map, vertex_map, extents, intrinsics, quaternions, *sizes, *layout)


def read_label_map(stage: Stage, arrays: Arrays) -> tuple[Array, int, int, int]:
    """The array as it was given, and its images, height and width."""
    label_map = stage.need(arrays, "label_map")
    shape = tuple(label_map.shape)
    if len(shape) not in (2, 3):
        hint = "For class scores, take their argmax first." if len(shape) == 4 else ""
        raise stage.wrong_shape("label_map", label_map, "(B, H, W) or (H, W)", hint)
    images, height, width = shape if len(shape) == 3 else (1, *shape)
    if max(height, width) >= _SIDE_LIMIT or height * width >= _COUNT_LIMIT or images > MOST_IMAGES:
        expected = "(B, H, W) with H and W under 2^24, H × W under 2^31, and B at most 2^26"
        raise stage.wrong_shape("label_map", label_map, expected)
    if label_map.is_floating_point() if is_tensor(label_map) else label_map.dtype.kind == "f":
        _check_whole(stage, label_map)
    return label_map, images, height, width


def _with_batch(array: Array, axes: int) -> tuple[int, ...]:
    shape = tuple(array.shape)
    return (1, *shape) if len(shape) == axes - 1 else shape


@np.errstate(invalid="ignore")
def _check_whole(stage: Stage, label_map: Array) -> None:
    if not ((label_map == label_map.round()) & (abs(label_map) < np.float32(_COUNT_LIMIT))).all():
        raise stage.input_error(
            "label_map must hold whole class indices, and some of its values are not. "
            "For class scores, take their argmax first."
        )


def _vertex_layout(
    stage: Stage, vertex_map: Array, images: int, height: int, width: int, classes: int
) -> tuple[bool, bool]:
    """Whether the channels come first, and whether the classes share them."""
    shape = _with_batch(vertex_map, 4)
    for first in (False, True):
        for channels in (3 * classes, 3):
            wanted = (channels, height, width) if first else (height, width, channels)
            if shape == (images, *wanted):
                return first, channels == 3
    hint = ""
    if len(shape) == 4 and shape[0] == images:
        if (height, width) in (shape[1:3], shape[2:]):
            hint = f"It needs 3 channels for each of the {classes} rows of extents, the "
            hint += "background's included, or 3 in all."
        elif (width, height) in (shape[1:3], shape[2:]):
            hint = "Its height and width are swapped against label_map's: transpose one of them."
    expected = (
        f"{(images, height, width, 3 * classes)} or {(images, 3 * classes, height, width)}, "
        "to match label_map and extents"
    )
    raise stage.wrong_shape("vertex_map", vertex_map, expected, hint)


def cameras(scene: Scene) -> Array:
    """(B, 3, 3) float64 on the host."""
    return np.broadcast_to(astype(to_numpy(scene.intrinsics), "float64"), (scene.images, 3, 3))


def scene_error(stage: Stage, scene: Scene) -> InputError:
    """Names the value for which the backend refused the scene."""
    labels = to_numpy(scene.label_map)
    lowest, highest = int(labels.min()), int(labels.max())
    if lowest < 0 or highest >= scene.classes:
        return stage.input_error(
            f"label_map holds {lowest if lowest < 0 else highest}, but extents has rows for the "
            f"labels 0 to {scene.classes - 1}. Give extents a row for each class and for the "
            "background, and set ignored pixels to 0."
        )
    with np.errstate(all="ignore"):
        lenses = cameras(scene)[:, [0, 1, 0, 1], [0, 1, 2, 2]].astype(np.float32)
        extents = to_numpy(scene.extents).astype(np.float32)
    unusable = ~np.isfinite(lenses).all(axis=1) | (lenses[:, :2] == 0).any(axis=1)
    if unusable.any():
        return stage.input_error(
            f"intrinsics of image {unusable.argmax()} give fx, fy, px, py = "
            f"{lenses[unusable][0].tolist()}. They must be finite, and fx and fy not 0."
        )
    present = np.unique(labels[labels != 0]).astype(np.int64)
    label = present[(np.isfinite(extents) & (extents >= 0))[present].all(axis=1).argmin()]
    return stage.input_error(
        f"extents of class {label} are {extents[label].tolist()}. "
        "They must be sizes in metres: finite, and not negative."
    )
