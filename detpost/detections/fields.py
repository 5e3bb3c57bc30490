"""The arrays that a result may have, and their names in files and tables."""

from detpost.base.arrays import Array, astype, concatenate, full, is_tensor
from detpost.base.errors import InputError

ROW_FIELDS = (
    *("boxes", "scores", "labels", "image_index", "source_index"),
    *("poses", "keypoints", "masks"),
)
"""The fields with a row for each detection. `moving` has those that move with the boxes."""
IMAGE_FIELDS = ("image_ids", "image_shape")

BOX_FORMATS = {4: "xyxy", 5: "rotated", 8: "quad"}
"""The boxes that lie on an image, by their columns."""
ALL_BOX_FORMATS = BOX_FORMATS | {7: "box3d"}
BOX_COLUMNS = {
    "quad": ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4"),
    "xyxy": ("x1", "y1", "x2", "y2"),
    "box3d": ("cx", "cy", "cz", "length", "width", "height", "yaw"),
    "rotated": ("cx", "cy", "w", "h", "angle"),
    "cxcywh": ("cx", "cy", "w", "h"),
    "xywh": ("x", "y", "w", "h"),
}
"""What a table calls the numbers of a box. A format comes before those whose names it includes."""
POSE_COLUMNS = ("qw", "qx", "qy", "qz", "tx", "ty", "tz")
SPACES = ("image", "network", "unit", "unknown")

COCO_SIGMAS = tuple(
    [n / 1000 for n in (26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89)]
)
"""The tolerances of the keypoints of COCO's people."""

MASK_MAPS = ("prototypes", "query_masks", "box_masks")
"""The arrays that masks are drawn from."""
INPUT_WINDOW = "input_window"
"""A row extra from `rescale` for `masks`: the corners of the network's input on the photograph."""

JSON_SUFFIX = ".json"
"""Ends the name of an extra whose values fit no array, and are held as JSON text."""
RECORD = "__record__"
"""A row extra that ties a row to its line in a text file. Never saved."""


def as_keypoints(name: str, points: Array) -> Array:
    """(M, K, 3) float32, from points with or without scores, on axes of their own or in one row."""
    shape, count = tuple(points.shape), len(points)
    widths = [n for n in (2, 3) if (shape[2:] == (n,) if len(shape) != 2 else shape[1] % n == 0)]
    if shape == (0,):
        return full((0, 0, 3), 0, "float32", points)
    if len(widths) != 1 or not (is_tensor(points) or points.dtype.kind in "iuf"):
        raise InputError(
            f"'{name}' is to be keypoints, so it must be numbers of shape (N, K, 2), or (N, K, 3) "
            f"with scores; got {points.dtype} {shape}."
        )
    each = shape[1] // widths[0] if len(shape) == 2 else shape[1]
    points = astype(points, "float32").reshape(count, each, widths[0])
    ones = full((count, each, 3 - widths[0]), 1, "float32", points)
    return concatenate([points, ones], axis=2)


def follows_rows(name: str) -> bool:
    """Whether the array of this name in a result's file has a row for each detection."""
    return name in ROW_FIELDS or name.startswith("row.")


def follows_images(name: str) -> bool:
    return name in IMAGE_FIELDS or name.startswith("image.")
