# Top-down pose networks such as HRNet: heat maps for each person's box become keypoints
#
# Reads boxes ([B,] N, 4) in the photograph's pixels, scores, and heat_maps ([B,] N, 17, h, w).

stages:
  - nms: {iou_threshold: null}
  - keypoints:
      padding: 1.25
      keep_aspect: true
      alignment: origin         # corners for networks trained with unbiased data processing
      refine: gaussian
  - keypoint_nms: {iou_threshold: 0.9}
