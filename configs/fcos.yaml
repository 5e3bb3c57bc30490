# FCOS, with torchvision's test settings
#
# Reads, for each level L = 0, 1, ...:
#   scores_L      (B, C, H, W) or (B, HW, C) logits
#   deltas_L      (B, 4, H, W) or (B, HW, 4): left, top, right and bottom, in anchor sizes
#   centerness_L  (B, 1, H, W) or (B, HW, 1) logits
#   anchors_L     (H, W, 1, 4) or (HW, 4); or set anchor_sizes to generate them
# and image_shape (B, 2), the height and width to clip to.

stages:
  - fcos:
      activation: sigmoid       # none if scores and centerness are probabilities
      score_threshold: 0.2      # of the square root of class × centerness
      pre_nms_top_n: 1000       # for each level
      iou_threshold: 0.6
      max_detections: 100
      # anchor_sizes: [8, 16, 32, 64, 128]
      # strides: [8, 16, 32, 64, 128]    # else the array input_hw // each feature map's size

  # The boxes are in the pixels of the network's input. For the photograph's, given an array
  # image_hw or --images, add:
  # - rescale: {mode: stretch}
