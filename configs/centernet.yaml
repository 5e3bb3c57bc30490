# CenterNet ("Objects as Points"): the peaks of a heat map, without NMS
#
# Reads hm (B, C, H, W) as logits, reg and wh (B, 2, H, W) in cells, and image_hw.

stages:
  - dense:
      layout: nchw
      strides: [4]
      grid_offset: 0
      scores: hm
      activation: sigmoid
      peaks: true
      multi_label: true
      boxes: reg
      sizes: wh
      box: centre_size
      score_threshold: 0.1      # 0.001 for AP
      iou_threshold: null
      max_detections: 100
  - rescale: {mode: letterbox_center}
