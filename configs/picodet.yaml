# PaddleDetection's PicoDet, exported without its post-processing
#
# Reads scores_L (B, HW, C) and bins_L (B, HW, 32) for levels 0 to 3, input_hw and image_hw.

stages:
  - dense:
      layout: rows
      strides: [8, 16, 32, 64]
      scores: scores_{level}
      boxes: bins_{level}
      box: bins
      multi_label: true
      score_threshold: 0.1
      pre_nms_top_n: 1000       # pairs of a cell and a class; PaddleDetection counts cells
      iou_threshold: 0.5
      max_detections: 100
  - rescale: {mode: stretch, clip: true}
