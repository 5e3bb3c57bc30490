# YOLOv8 and later pose exports, for COCO's 17 keypoints
#
# Reads output0 (B, 4 + C + 17 × 3, N), input_hw and image_hw.

stages:
  - dense:
      layout: columns
      boxes: output0[:4]
      box: centre_size
      scores: output0[4:-51]
      keypoints: output0[-51:]
      keypoint_shape: [17, 3]
      score_threshold: 0.25
      iou_threshold: 0.7
  - rescale: {mode: letterbox_center, round_sides: true, clip: true}
