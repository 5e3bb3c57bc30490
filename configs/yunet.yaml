# YuNet faces, with five landmarks
#
# Reads cls_S, obj_S (B, HW, 1), bbox_S (B, HW, 4) and kps_S (B, HW, 10) for each stride S,
# input_hw and image_hw.

stages:
  - dense:
      layout: rows
      strides: [8, 16, 32]
      grid_offset: 0
      scores: cls_{stride}
      objectness: obj_{stride}
      geometric_mean: true
      boxes: bbox_{stride}
      box: deltas
      keypoints: kps_{stride}
      keypoint_shape: [5, 2]
      score_threshold: 0.5
      iou_threshold: 0.3
      max_detections: null
  - rescale: {mode: letterbox_top_left}
