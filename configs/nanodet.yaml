# NanoDet, with its scores after the sigmoid
#
# Reads scores_L (B, HW, C) and bins_L (B, HW, 32) for levels 0 to 2, input_hw and image_hw.

stages:
  - dense:
      layout: rows
      strides: [8, 16, 32]
      scores: scores_{level}
      boxes: bins_{level}
      box: bins
      clip: true
      multi_label: true
      score_threshold: 0.05
      iou_threshold: 0.6
      max_detections: 100
  - rescale: {mode: stretch}
