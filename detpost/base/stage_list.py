"""Where the class of each shipped stage is. Exports, operators and the reference follow from it."""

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
    "keypoint_voting": "detpost.ops.poses.keypoint_voting:KeypointVoting",
    "pnp": "detpost.ops.poses.pnp:Pnp",
    "correct_depth": "detpost.ops.poses.correct_depth:CorrectDepth",
    "filter": "detpost.ops.transforms.filter:Filter",
    "rescale": "detpost.ops.transforms.rescale:Rescale",
    "relabel": "detpost.ops.transforms.relabel:Relabel",
    "soft_nms": "detpost.ops.suppression.decay:SoftNms",
    "matrix_nms": "detpost.ops.suppression.decay:MatrixNms",
    "fuse": "detpost.ops.suppression.fuse:Fuse",
    "merge_tiles": "detpost.ops.suppression.merge_tiles:MergeTiles",
}
