# NanoDet as quantised maps, with channels last
#
# Reads head_L (B, H, W, C + 32) for levels 0 to 2, each with head_L_scale and head_L_zero_point,
# and image_hw.

stages:
  - dense:
      layout: nhwc
      strides: [8, 16, 32]
      scores: head_{level}[:-32]
      boxes: head_{level}[-32:]
      box: bins
      activation: sigmoid
      clip: true
      multi_label: true
      score_threshold: 0.05
      iou_threshold: 0.6
      max_detections: 100
      # quantisation: {head_0: [0.0713, 8], head_1: [0.0601, 12], head_2: [0.0555, 7]}
  - rescale: {mode: stretch}
