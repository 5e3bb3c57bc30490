# Matrix NMS: overlapping boxes lose score, all at once
#
# Reads a result in any format, or the arrays that nms reads: boxes, scores and optional labels.
# After a detector's stage, give that stage `iou_threshold: null` and `max_detections: null`.

stages:
  - matrix_nms:
      method: gaussian         # or linear
      sigma: 0.5               # for gaussian; Paddle's gaussian_sigma is 1 / sigma
      score_threshold: 0.001   # a box goes when its score is, or falls, below this
      class_agnostic: false    # true lets boxes of different labels lower each other
      max_detections: null     # for each image
