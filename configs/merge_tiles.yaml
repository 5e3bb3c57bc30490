# Detections on tiles, moved to their whole images and joined across the seams
#
# Each image of the inputs is a tile. Beside a result, or the arrays that nms reads, it needs ids
# like P0003__1.0__824___0, or these arrays (in each input, or for all tiles in --with FILE):
#   offsets      (T, 2) x and y of each tile's top left corner
#   parent_ids   optional (T,); without it, all tiles are of one image
#   tile_scales  optional (T,), if the image was resized before it was cut

stages:
  - merge_tiles:
      method: merge            # a kept box grows over those it suppresses; suppress leaves it alone
      overlap: ios             # over the smaller box, so that a piece cut off by a seam matches
      iou_threshold: 0.5
      class_agnostic: false    # true joins boxes of different labels too
      max_detections: null     # for each whole image
