# RetinaNet, with torchvision's test settings
#
# Reads, for each level L = 0, 1, ...:
#   scores_L   (B, AC, H, W) or (B, HWA, C) logits
#   deltas_L   (B, 4A, H, W) or (B, HWA, 4)
#   anchors_L  (H, W, A, 4) or (HWA, 4); or set anchor_sizes to generate them
# and image_shape (B, 2), the height and width to clip to.

stages:
  - retinanet:
      activation: sigmoid       # none if the scores are probabilities
      score_threshold: 0.05
      pre_nms_top_n: 1000       # for each level
      iou_threshold: 0.5
      max_detections: 300
      # anchor_sizes: [[32, 40, 50], [64, 80, 101], [128, 161, 203], [256, 322, 406], [512, 645, 812]]
      # anchor_ratios: [0.5, 1, 2]
      # strides: [8, 16, 32, 64, 128]    # else the array input_hw // each feature map's size

  # The boxes are in the pixels of the network's input. For the photograph's, given an array
  # image_hw or --images, add:
  # - rescale: {mode: stretch}
