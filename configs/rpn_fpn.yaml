# Region proposals from a feature pyramid, with torchvision's test settings
#
# Reads, for each level L = 0, 1, ...:
#   scores_L     (B, A, H, W)
#   deltas_L     (B, 4A, H, W)
#   anchors_L    (H, W, A, 4) or (HWA, 4); or one array `anchors` for all levels
# and image_shape (B, 2): height and width after resizing, before padding.

# inputs: {scores: objectness}    # would read objectness_0, objectness_1, ...

stages:
  - proposals:
      activation: none        # sigmoid if the scores are logits
      pre_nms_top_n: 1000     # for each level
      post_nms_top_n: 1000    # for each image, over all levels
      iou_threshold: 0.7      # levels do not suppress each other
      min_size: 0.001

  # The boxes are in the pixels of the resized image. For the photograph's, add:
  # - rescale: {mode: stretch}
