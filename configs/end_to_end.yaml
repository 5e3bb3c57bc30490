# Exports that end in their own NMS, or need none: YOLOv10 and later, or TensorRT's EfficientNMS.
#
# Reads one array (B, N, 6) of x1, y1, x2, y2, score and label, padded with zeros; or boxes
# (B, N, 4), scores, labels and num_dets. For YOLOv7's end-to-end export, set
# columns: [image, x1, y1, x2, y2, label, score].
stages:
  - end_to_end:
      score_threshold: 0.25  # an export without NMS gives a fixed number of rows, however weak
