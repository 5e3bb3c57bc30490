"""The stages by name. Stage `soft_nms` is the class `SoftNms` of `detpost.ops.soft_nms`."""

from importlib import import_module

from detpost.errors import ConfigError
from detpost.ops.options import suggest
from detpost.ops.stage import Stage

STAGES = (
    "nms",
    "proposals",
    "ssd",
    "yolo",
    "retinanet",
    "fcos",
    "box_head",
    "detr",
    "hough",
    "filter",
    "rescale",
    "relabel",
    "soft_nms",
    "matrix_nms",
    "fuse",
    "merge_tiles",
)


def stage_class(name: str) -> type[Stage]:
    """Imports that stage alone."""
    if name not in STAGES:
        raise ConfigError(f"unknown stage '{name}'. {suggest(name, STAGES)}")
    found: type[Stage] = getattr(
        import_module(f"detpost.ops.{name}"), name.title().replace("_", "")
    )
    return found
