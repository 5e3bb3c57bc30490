# YOLOX trained on COCO, to COCO ids in the photograph's pixels
#
# Reads pred (B, N, 85), or a file's only array: the undecoded output, with its sigmoids applied.
# The photographs' sizes come from an array image_hw (B, 2), or from --images. The network's input
# is taken to be square, unless there is an array input_hw.

stages:
  - yolo:
      variant: yolox
      strides: [8, 16, 32]
      score_threshold: 0.001    # for AP; about 0.3 for boxes to look at
      iou_threshold: 0.65
      multi_label: false        # true lets a cell propose every class over the threshold
      max_detections: 100       # as many as COCO's metrics count
  - rescale: {mode: letterbox_top_left}    # YOLOX pads to the right and below
  - relabel: {mapping: coco80_to_91}
