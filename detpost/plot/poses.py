"""A pose as lines in the image: its model's outline, its 3D box, or else its axes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections.geometry import rotation_matrices

_CUBE = np.array([[x, y, z] for x in (-0.5, 0.5) for y in (-0.5, 0.5) for z in (-0.5, 0.5)])
_CUBE_EDGES = _CUBE[[(i, i | bit) for i in range(8) for bit in (1, 2, 4) if not i & bit]]
_AXES = np.stack([np.zeros((3, 3)), np.eye(3)], axis=1)
_AXIS_PIXELS = 40
_MOST_POINTS = 4000


class Camera(NamedTuple):
    """What it takes to project the poses of one image."""

    intrinsics: Array
    """(3, 3)."""
    extents: Array = None
    """(C, 3) the size of each label's object in metres, centred on its origin, or None."""


class Surface:
    """A model's points, of which an outline needs no faces."""

    def __init__(self, points: Array) -> None:
        points = np.unique(points, axis=0)
        self.points = points[np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]]
        distances = np.linalg.norm(self.points[:100, None] - self.points, axis=-1)
        spacings = np.sort(distances)[:, :7].max(axis=1)  # to the sixth neighbour
        self.widest_gap = 2 * np.quantile(spacings, 0.95)

    def outline(self, pose: Array, camera: Camera) -> Array:
        """(S, 2, 2) the border of those Delaunay triangles of its image that span no gap."""
        from matplotlib.tri import Triangulation

        pixels, depths = _project(self.points, pose, camera)
        seen = np.isfinite(pixels).all(axis=1)
        pixels = pixels[seen]
        try:
            triangles = Triangulation(pixels[:, 0], pixels[:, 1]).triangles
        except (RuntimeError, ValueError):  # behind the camera, or seen edge on
            return np.zeros((0, 2, 2))
        sides = np.sort(np.stack([triangles, np.roll(triangles, 1, axis=1)], axis=-1))
        lengths = np.linalg.norm(pixels[sides[..., 0]] - pixels[sides[..., 1]], axis=-1)
        widest = self.widest_gap * abs(camera.intrinsics[0, 0]) / depths[seen].min()
        sides = sides[lengths.max(axis=1) <= widest].reshape(-1, 2)
        sides, counts = np.unique(sides, axis=0, return_counts=True)
        return pixels[sides[counts == 1]]


def pose_lines(
    pose: Array, label: int, camera: Camera, surfaces: Mapping[int, Surface] | None
) -> tuple[Array, Array]:
    """Segments (S, 2, 2), and the model's origin (2,). NaN for what is behind the camera."""
    origin = _project(np.zeros(3), pose, camera)[0]
    if surfaces is not None:
        if label not in surfaces:
            raise InputError(f"there is no model for label {label}.")
        return surfaces[label].outline(pose, camera), origin
    if camera.extents is None:
        with np.errstate(all="ignore"):
            edges = _AXES * _AXIS_PIXELS * pose[6] / abs(camera.intrinsics[0, 0])
    elif 0 <= label < len(camera.extents):
        edges = _CUBE_EDGES * camera.extents[label]
    else:
        raise InputError(f"extents has {len(camera.extents)} rows, and none for label {label}.")
    return _project(edges, pose, camera)[0], origin


@np.errstate(all="ignore")
def _project(points: Array, pose: Array, camera: Camera) -> tuple[Array, Array]:
    """The pixels and the depths."""
    rays = (points @ rotation_matrices(pose[None, :4])[0].T + pose[4:]) @ camera.intrinsics.T
    return rays[..., :2] / np.where(rays[..., 2:] > 0, rays[..., 2:], np.nan), rays[..., 2]
