# SCRFD faces, with five landmarks
#
# Reads score_S ([B,] 2 HW, 1), bbox_S ([B,] 2 HW, 4) and kps_S ([B,] 2 HW, 10) for each stride S,
# input_hw and image_hw. For a model without landmarks, remove the two options for keypoints.

stages:
  - dense:
      layout: rows
      strides: [8, 16, 32]
      grid_offset: 0
      anchors_per_cell: 2
      scores: score_{stride}
      boxes: bbox_{stride}
      box: distances
      keypoints: kps_{stride}
      keypoint_shape: [5, 2]
      score_threshold: 0.5
      iou_threshold: 0.4
      max_detections: null
  - rescale: {mode: letterbox_top_left}
