# CenterPoint, for lidar: 3D boxes and their velocities, from one task head
#
# Reads heatmap (B, C, H, W) logits, reg, rot and vel (B, 2, H, W), height (B, 1, H, W) and
# dim (B, 3, H, W). Columns run along x. The numbers are for a nuScenes grid of 128 × 128 cells.

stages:
  - dense:
      layout: nchw
      strides: [0.8]             # voxel_size times out_size_factor, in metres
      origin: [-51.2, -51.2]     # the first two of point_cloud_range
      grid_offset: 0
      scores: heatmap
      boxes: reg
      elevations: height
      sizes: dim
      angles: rot
      cosine_first: false        # true for OpenPCDet
      box: deltas                # dim holds logarithms; else centre_size
      carry: {velocity: vel}     # null if the model has none
      activation: sigmoid
      multi_label: true
      score_threshold: 0.1
      pre_nms_top_n: 500
      compare: footprint         # for circle NMS: distance, with radius the root of min_radius
      iou_threshold: 0.2
      class_agnostic: true
      max_detections: 83
  - filter:
      centre_range: [-61.2, -61.2, -10, 61.2, 61.2, 10]
