"""The names of fields and columns in JSON and CSV: ours, and those of other programs."""

import re

from detpost.detections.fields import POSE_COLUMNS

FRAMES = ("frame", "frame_id", "frame_index", "frame_idx", "frame_number", "frame_no", "frame_num")
PATHS = ("file_path", "path", "file")
"""Beside a frame, these are more likely its video."""
SEQUENCES = (
    *("video", "video_id", "video_name", "video_path", "sequence", "sequence_id", "sequence_name"),
    *("seq", "seq_id", "clip", "clip_id", "camera", "camera_id", "scene", "scene_name"),
)

# The first name is ours, and the first that a file has counts.
ALIASES = {
    "image_id": (
        *("image_id", "image", "image_name", "file_name", "image_path", "image_file"),
        *("image_file_name", "img_id", "im_id", "img", "img_name", "img_path", *FRAMES, *PATHS),
    ),
    "label": (
        *("label", "category_id", "class_id", "class", "cls", "category"),
        *("label_id", "cls_id", "cat_id", "class_idx", "class_index"),
    ),
    "class_name": ("class_name", "category_name", "name", "label_name", "cls_name"),
    "score": ("score", "confidence", "conf", "probability", "prob", "confidence_score"),
}
_QUAD = ("x1", "y1", "x2", "y2", "x3", "y3", "x4", "y4")
_ROTATED = ("cx", "cy", "w", "h", "angle")
_CENTRES = (("cx", "cy"), ("x_center", "y_center"), ("center_x", "center_y"), ("xc", "yc"))
_CORNERS = (("x", "y"), ("left", "top"), ("x_min", "y_min"), ("bb_left", "bb_top"))
_SIDES = (("w", "h"), ("width", "height"), ("bb_width", "bb_height"))
BOX_COLUMNS = (
    ("quad", _QUAD),
    ("quad", ("x0", "y0", *_QUAD[:6])),
    ("xyxy", _QUAD[:4]),
    ("box3d", ("cx", "cy", "cz", "length", "width", "height", "yaw")),
    ("box3d", ("x", "y", "z", "length", "width", "height", "yaw")),
    ("box3d", ("x", "y", "z", "l", "w", "h", "yaw")),
    ("box3d", ("x", "y", "z", "dx", "dy", "dz", "heading")),
    *(("rotated", (*centre, *sides, "angle")) for centre in _CENTRES for sides in _SIDES[:2]),
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("xyxy", ("x_min", "y_min", "x_max", "y_max")),
    ("xyxy", ("left", "top", "right", "bottom")),
    *(("cxcywh", (*centre, *sides)) for centre in _CENTRES for sides in _SIDES[:2]),
    *(("xywh", (*corner, *sides)) for corner in _CORNERS for sides in _SIDES),
)
BOX_LISTS = {
    **dict.fromkeys(("box", "bbox", "bounding_box", "bndbox"), ""),
    "xyxy": "xyxy",
    "bbox_xyxy": "xyxy",
    "bbox_xywh": "xywh",
    **dict.fromkeys(("poly", "polygon", "quad", "xyxyxyxy"), "quad"),
    **dict.fromkeys(("rbox", "rotated_box", "xywhr"), "rotated"),
}
"""Fields that hold a whole box, with its format if the name tells it. The first counts."""
ANGLE_COLUMN = re.compile(r"(angle|theta|rot|rotation|yaw|heading)[_(]*(deg\w*|rad\w*|[yz])?\)?")
SHAPE_COLUMNS = ("image_height", "image_width")
COCO_FIELDS = ("image_id", "category_id", "bbox", "score")
RESERVED = {
    *("image_id", "label", "score", "source_index", "space", "image_shape", "pose", "has_rotation"),
    *("box", "bbox", "box_format", "class_name", "category_name", "name", "numbered"),
    *(*_QUAD, *_ROTATED, *POSE_COLUMNS, *SHAPE_COLUMNS),
}
"""An extra of such a name is written as row.NAME, or it would be read back as that field."""

_KNOWN = {
    key.replace("_", ""): key
    for keys in (*ALIASES.values(), *(keys for _, keys in BOX_COLUMNS), BOX_LISTS, RESERVED)
    for key in (*keys, *SEQUENCES, "scene_id")
}


def own_columns(box_format: str) -> tuple[str, ...]:
    """What detpost calls the numbers of such a box."""
    return next(names for each, names in BOX_COLUMNS if each == box_format)


def field_key(name: str) -> str:
    """A field's name without its letter case and spacing."""
    return re.sub(r"[\s-]+", "_", name.strip().lstrip("#").strip().lower())


def known_key(name: str) -> str:
    """`field_key`, in the spelling of this module's lists: ImagePath is image_path."""
    key = field_key(name)
    return _KNOWN.get(key.replace("_", ""), key)


def own_name(name: str) -> str:
    """Our name for what a field of this name holds, or else the name itself."""
    key = known_key(name)
    own = (own for own, keys in ALIASES.items() if key in keys)
    return next(own, key if key.replace("_", "") in _KNOWN else name)


def has_geometry(names: set[str]) -> bool:
    keys = set(map(known_key, names))
    groups = [*(columns for _, columns in BOX_COLUMNS), POSE_COLUMNS]
    return not keys.isdisjoint(BOX_LISTS) or any(keys.issuperset(group) for group in groups)
