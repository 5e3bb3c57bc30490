// The loops of Hough voting that are compiled for each instruction set.
#pragma once

#include <vector>

#include "common/pose/voter.h"
#include "cpu/target.h"

namespace detpost::cpu {

// Adjacent pixels of one row that share a label.
struct LabelRun {
  int64_t label;
  int32_t cell, length;
};

// Votes are kept in bands of strips, with a column's cells side by side. One vector then holds a
// voter's spans in the band, or the running sums of its strips, and a band stays in the cache.
constexpr int32_t kStrips = 8;

struct alignas(4 * kStrips) BandColumn {
  int32_t strips[kStrips];
};

// A strip of one row counts votes. One of several rows counts the voters that may vote in any of
// them, which no row's votes exceed.
struct Band {
  int32_t top, strip_rows;
  hough::Range columns;

  hough::Range rows() const { return {top, top + kStrips * strip_rows}; }
};

// find_label_runs: appends an image's runs in raster order, leaving out the background.
// mark_spans: adds `weight` to `steps` where a span begins, and takes it off where it ends.
//   There is one more step than there are columns.
// sum_steps: adds their running sums to `votes`, and notes the most votes in each strip. That is
//   not returned, since GCC 12 may not align the place of a result.
DETPOST_FOR_EACH_TARGET(void find_label_runs(const hough::HoughParams& params, int32_t image,
                                             std::vector<LabelRun>& runs))
DETPOST_FOR_EACH_TARGET(void mark_spans(const Band& band, const hough::Voter* voters, size_t count,
                                        int32_t weight, BandColumn* steps))
DETPOST_FOR_EACH_TARGET(void sum_steps(const BandColumn* steps, size_t width, BandColumn* votes,
                                       BandColumn& most))

}  // namespace detpost::cpu
