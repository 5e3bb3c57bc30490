# YOLO pose exports that need no NMS, such as YOLO26's
#
# Reads output0 (B, N, 6 + 17 × 3), input_hw and image_hw.

stages:
  - dense:
      layout: rows
      boxes: output0[:4]
      scores: output0[4]
      labels: output0[5]
      keypoints: output0[6:]
      keypoint_shape: [17, 3]
      box: corners
      score_threshold: 0.25
      iou_threshold: null
  - rescale: {mode: letterbox_center, round_sides: true, clip: true}
