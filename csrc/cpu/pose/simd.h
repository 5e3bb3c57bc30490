// The two loops of Hough voting that are compiled for each instruction set.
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

// Votes are kept in bands of rows, with a column's cells side by side. One vector then holds a
// voter's spans in the band, or the running sums of its rows, and a band stays in the L1 cache.
constexpr int32_t kBandRows = 8;

struct alignas(4 * kBandRows) BandColumn {
  int32_t rows[kBandRows];
};

struct Band {
  int32_t top;
  hough::Range columns;
  BandColumn* votes;  // one for each of `columns`
  BandColumn* steps;  // scratch, with one more; all 0 before and after
};

// find_label_runs: appends an image's runs in raster order, leaving out the background.
// add_spans: adds `weight` for each vote of the voters, and returns the most votes in each row.
DETPOST_FOR_EACH_TARGET(void find_label_runs(const hough::HoughParams& params, int32_t image,
                                             std::vector<LabelRun>& runs);
                        BandColumn add_spans(const Band& band,
                                             const std::vector<const hough::Voter*>& voters,
                                             int32_t weight))

}  // namespace detpost::cpu
