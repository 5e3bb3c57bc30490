// The vote map of one class in one image.
#pragma once

#include <vector>

#include "common/pose/peak.h"
#include "cpu/pose/simd.h"

namespace detpost::cpu {

class VoteMap {
 public:
  // Casts the votes. Without `keep`, only `best` may be asked for.
  VoteMap(const hough::HoughParams& params, const std::vector<hough::Voter>& voters, int threads,
          bool keep);

  // Takes back the votes of some of those voters.
  void withdraw(const std::vector<hough::Voter>& voters) { add_cones(voters, -1); }

  hough::Best best() const;

  // No cell outside these has a vote.
  hough::Range rows() const { return rows_; }
  hough::Range columns() const { return columns_; }

  int32_t at(int32_t x, int32_t y) const {
    const bool stored =
        x >= columns_.begin && x < columns_.end && y >= rows_.begin && y < rows_.end;
    return stored ? votes_[column_index(x, y)].rows[y % kBandRows] : 0;
  }

 private:
  size_t width() const { return columns_.end - columns_.begin; }
  size_t column_index(int32_t x, int32_t y) const {
    return (y - rows_.begin) / kBandRows * width() + (x - columns_.begin);
  }

  void add_cones(const std::vector<hough::Voter>& voters, int32_t weight);
  void sweep(const hough::Voter* voters, size_t count, hough::Range rows, int32_t weight);
  void note_best(const Band& band, const BandColumn& most);
  void add_rays(const std::vector<hough::Voter>& voters);

  const hough::HoughParams& params_;
  int threads_;
  hough::Range rows_, columns_;  // the rows begin with a band
  std::vector<BandColumn> votes_;
  std::vector<hough::Best> band_bests_;
};

}  // namespace detpost::cpu
