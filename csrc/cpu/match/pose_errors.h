// Distances between a model's points at two poses. A pose is a row-major 3 × 4 matrix [R | t].
#pragma once

#include <cstdint>

#include "cpu/target.h"

namespace detpost::cpu {

// P pairs of poses of one model. True rotations need not be orthonormal, but estimated ones must.
struct PosePairs {
  const double* points;     // (N, 3), with N > 0
  const double* estimated;  // (P, 3, 4)
  const double* truth;      // (P, 3, 4)
  int64_t point_count, count;
};

DETPOST_FOR_EACH_TARGET(
    // ADD: the mean distance between a point's two places.
    void mean_distances(const PosePairs& pairs, int threads, double* errors);

    // MSSD: the largest such distance, at the best of `symmetries` (S, 3, 4). With `projected`, the
    // poses include the camera matrix, and this is MSPD, in pixels.
    void largest_distances(const PosePairs& pairs, const double* symmetries, int64_t symmetry_count,
                           bool projected, int threads, double* errors);

    // ADD-S: the mean distance from each true point to the nearest estimated one. A pair that is
    // surely under or over its entry of `limits` may get a rough error, on the same side. A limit
    // of NaN asks for the exact error.
    void nearest_distances(const PosePairs& pairs, const double* limits, int threads,
                           double* errors))

}  // namespace detpost::cpu
