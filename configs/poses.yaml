# Object centres and poses from PoseCNN's label and vertex maps, several objects to a class.
#
# Reads label_map (B, H, W), vertex_map (B, H, W, 3C), extents (C, 3) in metres, intrinsics
# (B, 3, 3), and optionally quaternions (B, C, 4).
stages:
  - hough:
      skip_pixels: 10        # every tenth pixel of a class votes
      min_pixels: 500        # a class with no more pixels than this is ignored
      inlier_threshold: 0.9  # the cosine of half the cone's angle
      vote_threshold: 100    # about 1,000 visible pixels; null gives the best object of each class
      refine: true           # sub-pixel centres, and one detection for each object
