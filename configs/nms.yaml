# Non-maximum suppression of upright boxes
#
# Reads a result in any format, or:
#   boxes        (N, 4) or (B, N, 4)
#   scores       (N,) or (B, N), or with a last axis of classes; without it, the order is the rank
#   labels       optional; boxes suppress only those of their own label
#   image_index  optional, for the boxes of several images in one flat array

# inputs: {boxes: bboxes}    # if your arrays have other names
# extras: {track_id: row}    # if an array's length fits both the rows and the images

stages:
  - nms:
      box_format: xyxy         # or xywh, cxcywh
      score_threshold: null    # keeps score >= threshold; null keeps all
      iou_threshold: 0.5       # a box goes when it overlaps a better one by more than this
      class_agnostic: false    # true lets boxes of different labels suppress each other
      max_detections: null     # for each image
