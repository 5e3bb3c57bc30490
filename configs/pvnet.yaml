# 6D poses from PVNet's direction fields: keypoints by voting, then PnP weighted by their spread.
#
# Reads label_map (B, H, W), vertex_map (B, H, W, 2K) with a direction x, y to each keypoint,
# model_keypoints (C, K, 3) in metres, intrinsics (B, 3, 3), and optionally distortion.
stages:
  - keypoint_voting:
      inlier_threshold: 0.99  # the cosine of the angle within which a pixel points at a keypoint
      max_instances: 1        # objects of one class; centre_keypoint tells them apart
  - pnp:
      max_error: 8            # pixels
  - correct_depth:
      optional: true          # only if there is a depth_map (B, H, W); it needs points (C, N, 3)
      depth_scale: 1          # metres; 0.001 for millimetres
