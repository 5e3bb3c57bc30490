# YOLO exports of oriented boxes that need no NMS, such as YOLO26's
#
# Reads output0 (B, N, 7): cx, cy, w, h, score, label and angle; input_hw and image_hw.

stages:
  - dense:
      layout: rows
      boxes: output0[:4]
      scores: output0[4]
      labels: output0[5]
      angles: output0[6]
      angle: cw_radians
      box: centre_size
      score_threshold: 0.25
      iou_threshold: null
  - rescale: {mode: letterbox_center, round_sides: true}
