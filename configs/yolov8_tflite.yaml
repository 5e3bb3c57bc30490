# YOLOv8 and later as TensorFlow Lite exports them, with boxes in 0..1
#
# Reads output0 (B, 4 + C, N), perhaps with output0_scale and output0_zero_point, input_hw and
# image_hw.

stages:
  - dense:
      layout: columns
      boxes: output0[:4]
      scores: output0[4:]
      box: centre_size
      space: unit
      score_threshold: 0.25
      iou_threshold: 0.7
  - rescale: {mode: letterbox_center, round_sides: true, clip: true}
