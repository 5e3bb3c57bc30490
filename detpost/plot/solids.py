"""3D boxes as flat ones: from above, or as the boxes on the image that KITTI's files also have."""

import numpy as np

from detpost.base.arrays import Array
from detpost.base.errors import InputError
from detpost.detections import Detections
from detpost.formats.labels.kitti import IMAGE_BOX


def from_above(detections: Detections) -> Detections:
    """Footprints as rotated boxes, with x pointing up the picture and y to its left."""
    detections = detections.take((detections.boxes[:, 3:5] > 0).all(axis=1))  # not DontCare
    x, y, _, length, width, _, yaw = detections.boxes.T
    return detections.replace(
        boxes=np.column_stack([-y, -x, length, width, -90 - np.degrees(yaw)]),
        image_shape=None,
        keypoints=None,
        masks=None,
        space="unknown",
        image_extras={n: a for n, a in detections.image_extras.items() if n != "image_hw"},
    )


def on_image(detections: Detections) -> Detections:
    if IMAGE_BOX not in detections.row_extras:
        raise InputError("3D boxes can only be drawn from above. Leave out --images.")
    return detections.replace(boxes=detections.row_extras[IMAGE_BOX], space="image")


def heading(footprint: Array) -> Array:
    """(2, 2) a line from a footprint's centre to its front."""
    x, y, length, _, degrees = footprint
    angle = np.radians(degrees)
    return np.array([[x, y], [x + length / 2 * np.cos(angle), y + length / 2 * np.sin(angle)]])
