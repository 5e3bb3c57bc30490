# 6D poses from a map of model coordinates, as Pix2Pose and CDPN give it: one for each class.
#
# Reads label_map (B, H, W), coordinate_map (B, H, W, 3) in metres, intrinsics (B, 3, 3), and
# optionally distortion.
stages:
  - pnp:
      max_error: 8      # pixels; about three times the map's noise, as the camera sees it
      iterations: 128   # enough if a third of the pixels are right
      max_points: 4096  # null uses every pixel
  - correct_depth:
      optional: true    # only if there is a depth_map (B, H, W)
      depth_scale: 1    # metres; 0.001 for millimetres
