# MediaPipe's full-range BlazeFace, with six keypoints
#
# Reads regressors (B, N, 16), logits (B, N, 1), input_hw and image_hw.

stages:
  - dense:
      layout: rows
      strides: [4]              # the short-range model: [8, 16], and anchors_per_cell: [2, 6]
      scores: logits
      activation: sigmoid
      boxes: regressors[:4]
      box: centre_size
      box_unit: pixel
      keypoints: regressors[4:]
      keypoint_shape: [6, 2]
      score_threshold: 0.5
      iou_threshold: null
      max_detections: null
  - weighted_nms: {iou_threshold: 0.3}
  - rescale: {mode: stretch}
