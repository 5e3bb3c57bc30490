# SSD-MobileNet trained on COCO, to COCO ids in the photograph's pixels
#
# Reads cls_prob (B, 91, A), loc_pred (B, 4A) and anchors (A, 4). The photographs' sizes come from
# an array image_hw (B, 2), or from --images.

stages:
  - ssd:
      activation: none         # the scores are probabilities
      score_threshold: 0.1
      iou_threshold: 0.6
      multi_label: false       # true lets an anchor propose every class over the threshold
      clip: true
      max_detections: 100      # as many as COCO's metrics count
  - rescale: {mode: stretch}   # the network saw the whole photograph, squeezed to a square
  - relabel: {offset: 1}       # ssd leaves out the background, and the class index is COCO's id
