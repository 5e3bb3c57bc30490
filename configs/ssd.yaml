# SSD (MultiBox) detections, as boxes in 0..1
#
# Reads, for B images, C classes and A anchors:
#   scores   (B, C, A), with class 0 as background; also as cls_prob
#   deltas   (B, 4A) or (B, A, 4); also as loc_pred
#   anchors  (A, 4) corners in 0..1; may come from --with anchors.npz
# A label is the class index minus 1.

stages:
  - ssd:
      activation: none         # softmax or sigmoid if the scores are logits
      score_threshold: 0.01
      iou_threshold: 0.5       # a box goes when it overlaps a better one by more than this
      multi_label: false       # true lets an anchor propose every class over the threshold
      clip: true               # to 0..1
      max_detections: null     # for each image
      # variances: [0.1, 0.1, 0.2, 0.2]    # the default, unless the input has such an array

  # For the photograph's pixels, given an array image_hw or --images, add:
  # - rescale: {mode: stretch}
