# RT-DETR as Ultralytics exports it
#
# Reads output0 (B, Q, 6): cx, cy, w, h in 0..1, score and label; and image_hw. For an export of
# (B, Q, 4 + C), set scores to output0[4:] and remove labels.

stages:
  - dense:
      layout: rows
      boxes: output0[:4]
      scores: output0[4]
      labels: output0[5]
      box: centre_size
      space: unit
      score_threshold: 0.25
      iou_threshold: null
  - rescale: {mode: stretch}
