# DETR trained on COCO, to boxes in the photograph's pixels
#
# Reads logits (B, Q, 92) and pred_boxes (B, Q, 4). The photographs' sizes come from an array
# image_hw (B, 2), or from --images. The class index is COCO's id already.

stages:
  - detr:
      activation: softmax       # sigmoid for Deformable DETR, DINO and RT-DETR
      score_threshold: null     # for AP; about 0.7 for boxes to look at
      max_detections: 100       # as many as COCO's metrics count
  - rescale: {mode: stretch}    # the boxes are fractions of the photograph

  # For a model with 80 classes, such as RT-DETR, add:
  # - relabel: {mapping: coco80_to_91}
