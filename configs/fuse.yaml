# Weighted boxes fusion of several models, or of test-time augmentations
#
#   detpost run --config fuse first.json second.json -o fused.json
#
# Each input is one model's result, or the arrays that nms reads. Images are matched by id, and the
# boxes must be in one frame: undo resizing and flips first.

stages:
  - fuse:
      weights: null            # one for each model, such as [2, 1]; null weighs them alike
      iou_threshold: 0.55      # a box joins the fused box that it overlaps most, if by more than this
      score_threshold: null    # boxes under this take no part
      scoring: avg             # or max, box_and_model_avg, absent_model_aware_avg
      max_detections: null     # for each image
