# Region proposals from one feature map, as in Faster R-CNN
#
# Reads, for B images and A anchors in each cell of an H × W map:
#   scores       (B, A, H, W)                also as cls_prob
#   deltas       (B, 4A, H, W)               also as bbox_deltas
#   anchors      (H, W, A, 4) or (HWA, 4)    may come from --with anchors.npz
#   image_shape  (B, 2) height and width after resizing, before padding; also as im_shape

# inputs: {scores: rpn_cls_prob}    # if your arrays have other names

stages:
  - proposals:
      activation: none        # sigmoid if the scores are logits
      pre_nms_top_n: 6000     # anchors decoded for each image; null for all
      post_nms_top_n: 1000    # proposals kept for each image
      iou_threshold: 0.7      # a box goes when it overlaps a better one by more than this
      min_size: 1             # of either side, in pixels
      pixel_offset: false     # true where a width is x2 - x1 + 1, as in Caffe's Faster R-CNN

  # The boxes are in the pixels of the resized image. For the photograph's, add:
  # - rescale: {mode: stretch}
