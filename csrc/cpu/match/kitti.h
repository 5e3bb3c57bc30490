// KITTI's matching. Unlike in the other metrics, objects choose their detections, in file order,
// and they choose anew at each score threshold.
#pragma once

#include <cstdint>

namespace detpost::cpu {

constexpr int kKittiPoints = 41;

// One class at one difficulty.
struct KittiScene {
  // The pairs that overlap enough, by object and then by detection, both in file order.
  const int64_t *objects, *detections;
  const double* overlaps;
  const double* similarities;  // of their orientations
  int64_t pair_count;

  const bool* object_counts;     // else it is ignored
  const bool* detection_counts;  // else it is ignored
  const bool* is_false;          // if it counts and no object takes it
  const float* scores;
  int64_t object_count, detection_count;
};

// Each output gets kKittiPoints values: the best at that point of recall or beyond.
void kitti_precision(const KittiScene& scene, double* precision, double* similarity);

}  // namespace detpost::cpu
