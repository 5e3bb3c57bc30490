# A TensorFlow Lite SSD, cut before its last operator
#
# Reads scores (B, A, 1 + C), deltas (B, A, 4) and anchors (A, 4), each perhaps with NAME_scale and
# NAME_zero_point, and image_hw.

stages:
  - dense:
      layout: rows
      y_first: true
      scores: scores
      background: first
      boxes: deltas
      box: deltas
      variances: [0.1, 0.1, 0.2, 0.2]
      anchors: anchors
      anchor_format: cxcywh
      space: unit
      score_threshold: null
      class_agnostic: true
      iou_threshold: 0.6
      max_detections: 40
  - rescale: {mode: stretch}
