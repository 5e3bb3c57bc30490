// Average precision on many resampled data sets at once, for bootstrap intervals.
#pragma once

#include <cstdint>

#include "cpu/target.h"

namespace detpost::cpu {

// M detections, by class and then by rank, on B images.
struct Resampling {
  const int8_t* outcomes;  // (T, M), with the codes of detpost/evaluate/precision.py
  const int64_t* images;   // (M,)
  const int64_t* offsets;  // (C + 1,) where each class begins
  const int32_t* weights;  // (B, R) how often each image occurs in each data set
  const float* positives;  // (C, R) true objects
  int64_t thresholds, classes, resamples;  // T, C and R, which is a multiple of 16
  int steps;  // precision is sampled at the recalls 0, 1 / steps, ... 1; 0 takes the whole area
};

// Adds the AP at each threshold to `sums` (C, R).
DETPOST_FOR_EACH_TARGET(void resampled_precision(const Resampling& params, int threads,
                                                 float* sums))

}  // namespace detpost::cpu
