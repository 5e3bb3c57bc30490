// From match records to average precision, on the data set itself and on resampled ones.
#pragma once

#include "common/match/match.h"
#include "cpu/target.h"

namespace detpost::cpu {

// Orders rows by class and then by descending score; ties keep their order. Rows of a negative
// class are left out. `offsets` (C + 1,) gets where each class begins in `order`.
void rank_by_class(const float* scores, const int32_t* classes, int64_t count, int64_t class_count,
                   int64_t* order, int64_t* offsets, int threads);

// The precision-recall curves of one size range: one for each class and threshold.
struct Curves {
  const int64_t* offsets;  // (C + 1,) where each class begins in the arrays below
  const Lanes *true_positive, *ignored;
  const int32_t* place;  // only the rows with a place under `cap` count
  int64_t class_count;
  int first_lane, thresholds;
  int32_t cap;

  Lanes all() const { return (Lanes(1) << thresholds) - 1; }
  Lanes true_positive_at(int64_t row) const { return true_positive[row] >> first_lane & all(); }
  Lanes ignored_at(int64_t row) const {
    return place[row] < cap ? ignored[row] >> first_lane & all() : all();
  }
};

// `precision` (C, T) gets the mean, over the ascending `levels` of recall, of the best precision
// at that recall or beyond; without levels, the area under that curve. `found` (C, T) gets the
// number of true positives. `positives` (C,) are the objects that count.
void average_precision(const Curves& curves, const int64_t* positives, const double* levels,
                       int level_count, double* precision, int64_t* found, int threads);

struct Resampling {
  const int32_t* images;          // of the curves' rows
  const int64_t* object_offsets;  // (C + 1,) where each class begins in `object_images`
  const int32_t* object_images;   // of the objects that count
  const float* weights;           // (B, R) how often each image occurs in each data set
  int64_t image_count, resamples;
  int steps;    // precision is sampled at the recalls 0, 1 / steps, ... 1; 0 takes the whole area
  bool recall;  // in place of precision
};

// `values` (C, R) gets the mean over the thresholds, or NaN where a class has no objects.
DETPOST_FOR_EACH_TARGET(void resample(const Curves& curves, const Resampling& params, float* values,
                                      int threads))

}  // namespace detpost::cpu
