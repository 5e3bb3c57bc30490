"""The arrays that a result may have, and how each moves when its image is moved."""

from typing import Literal

Kind = Literal["box", "points", "mask", "pose", "plain"]

ROW_FIELDS: dict[str, Kind] = {
    "boxes": "box",
    "scores": "plain",
    "labels": "plain",
    "image_index": "plain",
    "source_index": "plain",
    "poses": "pose",
    "keypoints": "points",
    "masks": "mask",
}
"""The fields with a row for each detection. Extras are plain."""
IMAGE_FIELDS = ("image_ids", "image_shape")

BOX_FORMATS = {4: "xyxy", 5: "rotated", 8: "quad"}
"""The boxes that lie on an image, by their columns."""
ALL_BOX_FORMATS = BOX_FORMATS | {7: "box3d"}
SPACES = ("image", "network", "unit", "unknown")

RECORD = "__record__"
"""A row extra that ties a row to its line in a text file. Never saved."""


def follows_rows(name: str) -> bool:
    """Whether the array of this name in a result's file has a row for each detection."""
    return name in ROW_FIELDS or name.startswith("row.")


def follows_images(name: str) -> bool:
    return name in IMAGE_FIELDS or name.startswith("image.")
