# YOLOv5 and YOLOv7 exports
#
# Reads pred (B, N, 5 + C), or a file's only array: cx, cy, w, h, objectness and the classes.

stages:
  - yolo:
      variant: v5
      score_threshold: 0.25     # of objectness × class; 0.001 for AP
      iou_threshold: 0.45
      multi_label: false        # true lets a row propose every class over the threshold
      max_detections: 300
      # class_count: 80         # if mask or keypoint channels follow the classes

  # The boxes are in the pixels of the network's input. For the photograph's, given an array
  # image_hw or --images, add:
  # - rescale: {mode: letterbox_center, input_hw: [640, 640]}
  # - relabel: {mapping: coco80_to_91}
