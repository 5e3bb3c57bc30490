# YOLOv8 and YOLO11 as undecoded maps, quantised or not, as edge accelerators give them
#
# Reads head_L (B, 64 + C, H, W) for levels 0 to 2, and image_hw.

stages:
  - dense:
      layout: nchw
      strides: [8, 16, 32]
      boxes: head_{level}[:64]
      scores: head_{level}[64:]
      box: bins
      activation: sigmoid
      score_threshold: 0.25
      iou_threshold: 0.7
  - rescale: {mode: letterbox_center, round_sides: true, clip: true}
