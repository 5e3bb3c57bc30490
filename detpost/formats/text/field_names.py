"""The names of fields and columns in JSON and CSV: ours, and those of other programs."""

import re

# The first name is ours, and the first that a file has counts.
ALIASES = {
    "image_id": ("image_id", "imageid", "image", "image_name", "file_name", "filename", "frame"),
    "label": ("label", "category_id", "class_id", "class", "cls", "category"),
    "class_name": ("class_name", "category_name", "name"),
    "score": ("score", "confidence", "conf", "probability", "prob"),
}
BOX_COLUMNS = (
    ("quad", ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")),
    ("xyxy", ("x1", "y1", "x2", "y2")),
    ("rotated", ("cx", "cy", "w", "h", "angle")),
    ("rotated", ("cx", "cy", "width", "height", "angle")),
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("xyxy", ("xmin", "ymin", "xmax", "ymax")),
    ("xyxy", ("x_min", "y_min", "x_max", "y_max")),
    ("xyxy", ("left", "top", "right", "bottom")),
    ("cxcywh", ("cx", "cy", "w", "h")),
    ("cxcywh", ("cx", "cy", "width", "height")),
    ("cxcywh", ("xcenter", "ycenter", "width", "height")),
    ("cxcywh", ("x_center", "y_center", "width", "height")),
    ("xywh", ("x", "y", "w", "h")),
    ("xywh", ("x", "y", "width", "height")),
    ("xywh", ("left", "top", "width", "height")),
)
ANGLE_COLUMNS = ("angle", "theta", "rotation")
POSE_COLUMNS = ("qw", "qx", "qy", "qz", "tx", "ty", "tz")
SHAPE_COLUMNS = ("image_height", "image_width")
COCO_FIELDS = ("image_id", "category_id", "bbox", "score")
RESERVED = {
    *("image_id", "label", "score", "source_index", "space", "image_shape", "pose", "has_rotation"),
    *("box", "bbox", "box_format", "angle", *ALIASES["class_name"]),
    *(*BOX_COLUMNS[0][1], *BOX_COLUMNS[2][1], *POSE_COLUMNS, *SHAPE_COLUMNS),
}
"""An extra of such a name is written as row.NAME, or it would be read back as that field."""


def own_columns(box_format: str) -> tuple[str, ...]:
    """What detpost calls the numbers of such a box."""
    return next(names for each, names in BOX_COLUMNS if each == box_format)


def field_key(name: str) -> str:
    """A field's name without its letter case and spacing."""
    return re.sub(r"[\s-]+", "_", name.strip().lstrip("#").strip().lower())


def own_name(name: str) -> str:
    """Our name for what a field of this name holds, or else the name itself."""
    key = field_key(name)
    known = key in RESERVED or any(key in keys for _, keys in BOX_COLUMNS)
    return next((own for own, keys in ALIASES.items() if key in keys), key if known else name)


def has_geometry(keys: set[str]) -> bool:
    groups = [*(columns for _, columns in BOX_COLUMNS), POSE_COLUMNS, ("box",), ("bbox",)]
    return any(keys.issuperset(group) for group in groups)
