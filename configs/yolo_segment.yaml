# YOLOv8 and later segmentation exports
#
# Reads output0 (B, 4 + C + 32, N), the prototypes output1 (B, 32, h, w), input_hw and image_hw.

inputs: {prototypes: output1}
stages:
  - dense:
      layout: columns
      boxes: output0[:4]
      box: centre_size
      scores: output0[4:-32]
      mask_coefficients: output0[-32:]
      score_threshold: 0.25
      iou_threshold: 0.7
  - rescale: {mode: letterbox_center, round_sides: true, clip: true}
  - masks
