# The second stage of Faster R-CNN, with torchvision's test settings
#
# Reads, with a batch axis or flat with image_index (N,):
#   proposals    (B, N, 4) corners in pixels
#   scores       (B, N, C) logits, background included
#   deltas       (B, N, 4C)
# and image_shape (B, 2), the height and width to clip to.

stages:
  - box_head:
      activation: softmax       # none if the scores are probabilities
      background: first         # last for detectron2
      variances: [0.1, 0.1, 0.2, 0.2]    # 1 / the box coder's weights
      score_threshold: 0.05
      iou_threshold: 0.5
      max_detections: 100

  # The boxes are in the pixels of the network's input. For the photograph's, given an array
  # image_hw or --images, add:
  # - rescale: {mode: stretch}
