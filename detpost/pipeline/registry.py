"""The stages by name."""

from importlib import import_module

from detpost.base.errors import ConfigError
from detpost.base.options import suggest
from detpost.ops.stage import Stage

STAGES = {
    "nms": "detpost.ops.suppression.nms:Nms",
    "proposals": "detpost.ops.heads.proposals:Proposals",
    "ssd": "detpost.ops.heads.ssd:Ssd",
    "yolo": "detpost.ops.heads.yolo:Yolo",
    "retinanet": "detpost.ops.heads.retinanet:Retinanet",
    "fcos": "detpost.ops.heads.fcos:Fcos",
    "box_head": "detpost.ops.heads.box_head:BoxHead",
    "detr": "detpost.ops.heads.detr:Detr",
    "end_to_end": "detpost.ops.heads.end_to_end:EndToEnd",
    "hough": "detpost.ops.poses.hough:Hough",
    "filter": "detpost.ops.transforms.filter:Filter",
    "rescale": "detpost.ops.transforms.rescale:Rescale",
    "relabel": "detpost.ops.transforms.relabel:Relabel",
    "soft_nms": "detpost.ops.suppression.decay:SoftNms",
    "matrix_nms": "detpost.ops.suppression.decay:MatrixNms",
    "fuse": "detpost.ops.suppression.fuse:Fuse",
    "merge_tiles": "detpost.ops.suppression.merge_tiles:MergeTiles",
}


def stage_class(name: str) -> type[Stage]:
    """Imports that stage alone."""
    if name not in STAGES:
        raise ConfigError(f"unknown stage '{name}'. {suggest(name, STAGES)}")
    module, _, attribute = STAGES[name].partition(":")
    stage: type[Stage] = getattr(import_module(module), attribute)
    return stage
