# Soft NMS: overlapping boxes lose score instead of being removed
#
# Reads a result in any format, or the arrays that nms reads: boxes, scores and optional labels.
# After a detector's stage, give that stage `iou_threshold: null` and `max_detections: null`.

stages:
  - soft_nms:
      method: gaussian         # multiplies by exp(-iou^2 / sigma); linear, by 1 - iou
      sigma: 0.5               # for gaussian; smaller is harsher
      iou_threshold: 0.3       # for linear, which leaves smaller overlaps alone
      score_threshold: 0.001   # a box goes when its score is, or falls, below this
      class_agnostic: false    # true lets boxes of different labels lower each other
      max_detections: null     # for each image
