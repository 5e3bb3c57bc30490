"""Checks of the `hough` stage for input that runs, and gives wrong poses."""

from collections.abc import Iterator

import numpy as np

from detpost.backend.hough import Rules, Scene
from detpost.base.arrays import Array, to_numpy
from detpost.ops.poses.scene import cameras

_SAMPLED_PIXELS = 4096
_LARGEST_METRES = 20  # a lorry
_FARTHEST_METRES = 150
_OTHER_READINGS = {
    "its first two channels look swapped: u, along x, comes before v": [[0, 1], [1, 0]],
    "its directions point away from the centres: negate u and v": [[-1, 0], [0, -1]],
    "its v seems to point up, and y points down: negate v": [[1, 0], [0, -1]],
}


def scene_warnings(scene: Scene, rules: Rules) -> list[str]:
    """Such an error affects a whole file, so the first image with an object stands for all."""
    labels = to_numpy(scene.label_map).reshape(scene.images, scene.height, scene.width)
    image = next((index for index, each in enumerate(labels) if each.any()), None)
    if image is None:
        return []
    with np.errstate(all="ignore"):
        camera = list(_camera_warnings(cameras(scene)[image], scene.height, scene.width))
        return camera + list(_object_warnings(scene, rules, labels[image], image, not camera))


def _camera_warnings(camera: Array, height: int, width: int) -> Iterator[str]:
    centre, middle = camera[:2, 2], np.array([width, height]) / 2
    off_centre, if_swapped = (np.abs(at / middle - 1).max() for at in (centre, centre[::-1]))
    stated = f"intrinsics put the principal point at ({centre[0]:g}, {centre[1]:g})"
    if camera[2, :2].any() and not centre.any():
        yield "intrinsics look transposed: px and py belong in the last column, not the last row."
    elif np.abs(camera[:2]).max() < 10 < min(height, width) / 2:
        yield "intrinsics look divided by the image's size. Give them in the pixels of label_map."
    elif off_centre > 0.15 and if_swapped < off_centre / 3:
        yield (
            f"{stated}, and label_map is {width} wide and {height} high. Height and width look "
            "swapped: the maps must be (B, H, W)."
        )
    elif (centre >= 1.8 * middle).all():
        yield (
            f"{stated}, and label_map is only {width} × {height}. If the maps are smaller than "
            "the photograph, scale the first two rows of intrinsics with them."
        )


def _object_warnings(
    scene: Scene, rules: Rules, labels: Array, image: int, trust_camera: bool
) -> Iterator[str]:
    """Judges the image's largest class."""
    classes, counts = np.unique(labels[labels != 0], return_counts=True)
    label, pixels = int(classes[counts.argmax()]), int(counts.max())
    if not 0 < label < scene.classes:
        return  # the stage refuses it
    if pixels <= rules.min_pixels and scene.images == 1:
        yield f"no class has more than {pixels} pixels, so none takes part. Lower min_pixels."
        return
    y, x = np.divmod(np.flatnonzero(labels == label)[:: pixels // _SAMPLED_PIXELS + 1], scene.width)
    field = _field(scene, image, label, y, x)
    lengths = np.hypot(field[:, 0], field[:, 1])
    voting = np.isfinite(field).all(axis=1) & (lengths > 0)
    if voting.mean() < 0.5:
        yield (
            f"most pixels of class {label} have a direction that is zero or not finite. "
            "vertex_map must hold u, v and log depth side by side for each class in turn; "
            "move its channel axis with transpose, not reshape."
        )
        return
    directions = field[voting, :2] / lengths[voting, None]
    yield from _direction_warnings(directions, np.column_stack([x, y])[voting])

    size = float(np.linalg.norm(to_numpy(scene.extents)[label].astype(np.float64)))
    depth = float(np.exp(np.median(field[voting, 2])))
    across = np.abs(cameras(scene)[image, [0, 1], [0, 1]]).max() * size / depth
    if size > _LARGEST_METRES:
        yield (
            f"extents make class {label} {size:.0f} m across, which looks like millimetres. "
            "Give extents, and the depths of vertex_map, in metres."
        )
    elif depth > _FARTHEST_METRES and pixels > across**2:
        yield (
            f"vertex_map puts class {label} at a depth of {depth:.3g} m, which looks like "
            "millimetres. Its third channel must be the natural log of the depth in metres."
        )
    elif trust_camera and not rules.several and pixels > 2 * across**2:
        yield (
            f"class {label} covers {pixels} pixels, and one such object at a depth of {depth:.3g} "
            f"m is at most {across:.0f} across. For several objects of a class, set vote_threshold."
            " Else check that vertex_map holds log depth, and that extents are whole sizes."
        )


def _field(scene: Scene, image: int, label: int, y: Array, x: Array) -> Array:
    """(N, 3) u, v and log depth at these pixels."""
    vertices = to_numpy(scene.vertex_map)
    vertices = vertices[image] if vertices.ndim == 4 else vertices
    vertices = np.moveaxis(vertices, 0, -1) if scene.channels_first else vertices
    first = 0 if scene.shared_channels else 3 * label
    return vertices[y, x, first : first + 3].astype(np.float64)


def _direction_warnings(directions: Array, places: Array) -> Iterator[str]:
    """An object's pixels point, by and large, towards the middle of its mask."""
    inward = places.mean(axis=0) - places
    inward /= np.maximum(np.hypot(*inward.T), 1)[:, None]
    products = directions.T @ inward / len(places)
    agreements = {text: (products * turn).sum() for text, turn in _OTHER_READINGS.items()}
    reading = max(agreements, key=agreements.__getitem__)
    if agreements[reading] > max(products.trace() + 0.3, 0.5):
        yield f"vertex_map does not point at the objects; {reading}."
