# YOLO segmentation exports that need no NMS, such as YOLO26's
#
# Reads output0 (B, N, 6 + 32), the prototypes output1 (B, 32, h, w), input_hw and image_hw.

inputs: {prototypes: output1}
stages:
  - dense:
      layout: rows
      boxes: output0[:4]
      scores: output0[4]
      labels: output0[5]
      mask_coefficients: output0[6:]
      box: corners
      score_threshold: 0.25
      iou_threshold: null
  - rescale: {mode: letterbox_center, round_sides: true, clip: true}
  - masks
