# YOLOv5 as undecoded maps, quantised or not, as edge accelerators give them
#
# Reads head_L (B, 3 × (5 + C), H, W) for levels 0 to 2, and image_hw.

stages:
  - dense:
      layout: nchw              # nahwc for (B, 3, H, W, 5 + C)
      strides: [8, 16, 32]
      anchor_sizes:             # those for COCO; training on other data may have changed them
        - [[10, 13], [16, 30], [33, 23]]
        - [[30, 61], [62, 45], [59, 119]]
        - [[116, 90], [156, 198], [373, 326]]
      boxes: head_{level}[:4]
      objectness: head_{level}[4]
      scores: head_{level}[5:]
      box: yolov5
      activation: sigmoid
      score_threshold: 0.25
      iou_threshold: 0.45
  - rescale: {mode: letterbox_center, round_sides: true, clip: true}
