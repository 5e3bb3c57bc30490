# YOLO exports with oriented boxes
#
# Reads pred (B, 4 + C + 1, N), or a file's only array: cx, cy, w, h, the classes, and an angle in
# clockwise radians. The result's boxes are rotated, in clockwise degrees.

stages:
  - yolo:
      variant: obb
      score_threshold: 0.25
      iou_threshold: 0.45
      overlap: iou              # exact; Ultralytics uses probiou
      max_detections: 300

  # The boxes are in the pixels of the network's input. For the photograph's, given an array
  # image_hw or --images, add:
  # - rescale: {mode: letterbox_center, input_hw: [1024, 1024]}
