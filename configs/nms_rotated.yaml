# Non-maximum suppression of rotated boxes
#
# Reads:
#   boxes   (N, 5) or (B, N, 5): cx, cy, w, h, angle
#   scores  (N,) or (B, N), or with a last axis of classes
#   labels  optional; boxes suppress only those of their own label
# The result's angles are in clockwise degrees.

stages:
  - nms:
      box_format: rotated      # quad for the 8 coordinates of four corners
      # cw_degrees: OpenCV. ccw_degrees: detectron2, torchvision. cw_radians: mmrotate, Ultralytics.
      angle: cw_degrees
      score_threshold: null    # keeps score >= threshold; null keeps all
      iou_threshold: 0.5       # a box goes when it overlaps a better one by more than this
      max_detections: null     # for each image
