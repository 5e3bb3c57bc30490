"""Hough voting in the extension. Shapes are checked before they get here."""

from typing import Any, NamedTuple

from detpost.backend.call import Call, Located, begin
from detpost.backend.extension import native
from detpost.base.arrays import Array, is_tensor

_ABSENT: Located = (0, 0, ())


class Scene(NamedTuple):
    """The arrays as they were given. Any may leave out the batch axis, or give it a length of 1."""

    label_map: Array
    vertex_map: Array
    extents: Array
    intrinsics: Array
    quaternions: Array
    """May be None."""
    images: int
    height: int
    width: int
    classes: int
    channels_first: bool
    shared_channels: bool


class Rules(NamedTuple):
    """The last fields of `HoughParams` in csrc/common/pose/hough.h. Integers fit int32."""

    skip_pixels: int
    min_pixels: int
    min_votes: int
    inlier_threshold: float
    several: bool
    refine: bool
    rays: bool


def find_centres(scene: Scene, rules: Rules, device: str | None) -> list[Array] | None:
    """Boxes, scores, poses, labels, image index, source index and image shape.

    None if a label is no class, or a class that takes part has an unusable camera or extent.
    """
    call, inputs, sizes = _begin(scene, device)
    centres = call.run(native.find_centres, inputs, sizes, rules, False)
    if (room := centres.room) == native.REFUSED:
        return None
    # Each allocation takes as long as a kernel launch, so the three indices share one.
    boxes, to_boxes = call.empty((room, 4), "float32")
    scores, to_scores = call.empty((room,), "float32")
    poses, to_poses = call.empty((room, 7), "float32")
    indices, to_labels = call.empty((3, room), "int64")
    shapes, to_shapes = call.empty((scene.images, 2), "float32")
    rows = [boxes, scores, poses, *(indices.unbind() if is_tensor(indices) else indices)]
    to_indices = to_labels, to_labels + 8 * room, to_labels + 16 * room
    count = centres.finish((to_boxes, to_scores, to_poses, *to_indices, to_shapes, 0))
    call.finish()
    return [*(rows if count == room else [array[:count] for array in rows]), shapes]


def padded_fields(images: Any, classes: Any) -> list[tuple[tuple[Any, ...], str]]:
    """The shapes and types of boxes, scores, labels, source index, counts and poses."""
    rows = images, classes - 1
    indices = [(rows, "int64"), (rows, "int64"), ((images,), "int64")]
    return [((*rows, 4), "float32"), (rows, "float32"), *indices, ((*rows, 7), "float32")]


def find_padded_centres(scene: Scene, rules: Rules, device: str | None) -> list[Array] | None:
    """The arrays of `padded_fields`, without waiting. On a GPU, a refusal is counts of -1."""
    call, inputs, sizes = _begin(scene, device, waits=False)
    centres = call.run(native.find_centres, inputs, sizes, rules, True)
    if centres.room == native.REFUSED:
        return None
    fields = padded_fields(scene.images, scene.classes)
    arrays, to = zip(*[call.empty(*field) for field in fields], strict=True)
    centres.finish((to[0], to[1], to[5], to[2], 0, to[3], 0, to[4]))
    call.finish()
    return list(arrays)


def draw_votes(scene: Scene, rules: Rules, device: str | None) -> Array:
    """(B, H, W) int32, or None as for `find_centres`."""
    call, inputs, sizes = _begin(scene, device)
    maps, address = call.empty((scene.images, scene.height, scene.width), "int32")
    if call.run(native.draw_votes, inputs, sizes, rules, address) < 0:
        return None
    call.finish()
    return maps


def _begin(
    scene: Scene, device: str | None, waits: bool = True
) -> tuple[Call, tuple[Located, ...], tuple[int, ...]]:
    label_map, vertex_map, extents, intrinsics, quaternions = scene[:5]
    call = begin(vertex_map if is_tensor(vertex_map) else label_map, device, waits=waits)
    vertices = _batched(call.numbers(vertex_map), vertex_map, 4)
    if scene.channels_first:
        address, code, (image, channel, row, column) = vertices
        vertices = address, code, (image, row, column, channel)
    inputs = (
        _batched(call.integers(label_map), label_map, 3),
        vertices,
        call.numbers(extents),
        _batched(call.numbers(intrinsics), intrinsics, 3),
        _ABSENT if quaternions is None else _batched(call.numbers(quaternions), quaternions, 3),
    )
    class_channels = 0 if scene.shared_channels else 3
    return call, inputs, (scene.images, scene.height, scene.width, scene.classes, class_channels)


def _batched(located: Located, array: Array, axes: int) -> Located:
    """With a stride of 0 along the batch, where one array serves all images."""
    address, code, strides = located
    if len(strides) == axes and array.shape[0] > 1:
        return located
    return address, code, (0, *strides[1 - axes :])
