// The vote map of one class in one image, counted only where it is needed.
//
// Its bands form a tree: each strip of several rows is a band of the level below. Since a strip's
// count bounds the votes in its rows, a search for the best cell leaves most bands uncounted.
#pragma once

#include <vector>

#include "common/pose/peak.h"
#include "cpu/pose/simd.h"

namespace detpost::cpu {

class VoteMap {
 public:
  // The voters must outlive the map.
  VoteMap(const hough::HoughParams& params, const hough::Voters& voters, int threads);

  // The best cell, if it has the job's `min_votes`.
  hough::Best best();

  // Takes back the votes of some voters, in raster order, which have since been silenced.
  void withdraw(std::vector<hough::Voter>& voters);

  // Counts every row that may have a cell with so many votes.
  void count_from(int32_t votes);

  // No cell outside these has a vote.
  hough::Range rows() const { return rows_; }
  hough::Range columns() const { return columns_; }

  // 0 in a row that has not been counted.
  int32_t at(int32_t x, int32_t y) const {
    if (x < columns_.begin || x >= columns_.end || y < rows_.begin || y >= rows_.end) return 0;
    const Node& node = levels_[0][(y - rows_.begin) / kStrips];
    return node.counted() ? node.votes[x - columns_.begin].strips[y - node.band.top] : 0;
  }

 private:
  struct Node {
    Band band;
    std::vector<BandColumn> votes;  // one for each column
    BandColumn most;

    bool counted() const { return !votes.empty(); }
  };

  size_t width() const { return columns_.end - columns_.begin; }
  void add_cones(Node& node, const hough::Voters& voters, int32_t weight, int threads) const;
  void add_cones(const std::vector<Node*>& nodes, const hough::Voters& voters,
                 int32_t weight) const;
  void add_rays();

  const hough::HoughParams& params_;
  const hough::Voters voters_;
  const int threads_;
  hough::Range rows_, columns_;
  std::vector<std::vector<Node>> levels_;  // from strips of one row up to a single band
  hough::Best best_of_rays_;
};

}  // namespace detpost::cpu
