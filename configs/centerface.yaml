# CenterFace, with five landmarks
#
# Reads heatmap (B, 1, H, W), offset and log_size (B, 2, H, W), landmarks (B, 10, H, W) and image_hw.

stages:
  - dense:
      layout: nchw
      strides: [4]
      y_first: true
      scores: heatmap
      boxes: offset
      sizes: log_size
      box: deltas
      keypoints: landmarks
      keypoint_shape: [5, 2]
      keypoint_origin: box
      score_threshold: 0.2
      iou_threshold: 0.3
      inclusive: true
      max_detections: null
  - rescale: {mode: stretch}
