// From a cell of the vote map to a detection.
//
// `Team::fold<Total>(items, range, add)` calls `add(total, item)` for each item, and merges the
// totals of its threads. Every sum here is an integer, so no result depends on who adds what.
#pragma once

#include "common/pose/voter.h"

namespace detpost::hough {

// A cell with its votes. The larger key wins: on a tie the first in raster order, or for rays the
// first in column order.
struct Best {
  uint64_t key = 0;

  DETPOST_INLINE static Best of(const HoughParams& params, int32_t votes, int32_t x, int32_t y) {
    const uint32_t position = params.rays ? x * params.height + y : y * params.width + x;
    return {uint64_t(votes) << 32 | ~position};
  }
  DETPOST_INLINE int32_t votes() const { return int32_t(key >> 32); }
  DETPOST_INLINE int32_t cell(const HoughParams& params) const {
    const int32_t position = int32_t(~uint32_t(key));
    return params.rays ? position % params.height * params.width + position / params.height
                       : position;
  }
  DETPOST_INLINE void merge(const Best& other) { key = greater(key, other.key); }
};

// PoseCNN's rule for several instances: enough votes, and no higher cell in the 7 x 7 window.
template <class VotesAt>
DETPOST_INLINE bool tops_window(const HoughParams& params, int32_t x, int32_t y, VotesAt votes_at) {
  const int32_t votes = votes_at(x, y);
  if (votes < params.min_votes) return false;
  for (int32_t row = greater(y - 3, 0); row < lesser(y + 4, params.height); ++row) {
    for (int32_t column = greater(x - 3, 0); column < lesser(x + 4, params.width); ++column) {
      if (votes_at(column, row) > votes) return false;
    }
  }
  return true;
}

template <class T, int kCount>
struct Sums {
  T of[kCount] = {};

  DETPOST_INLINE void merge(const Sums& other) {
    for (int i = 0; i < kCount; ++i) of[i] += other.of[i];
  }
};

// Where some voters lie, and the largest of their depths and reaches.
struct Spread {
  int32_t count = 0;
  Point low = {kInfinity, kInfinity}, high = {0, 0};
  float depth = 0, reach = 0;

  DETPOST_INLINE void merge(const Spread& other) {
    count += other.count;
    low = {lesser(low.x, other.low.x), lesser(low.y, other.low.y)};
    high = {greater(high.x, other.high.x), greater(high.y, other.high.y)};
    depth = greater(depth, other.depth), reach = greater(reach, other.reach);
  }
};

// The voters of one cell.
template <class Team>
struct Supporters {
  const Voter* voters;
  Range candidates;
  Point cell;

  template <class Total, class Add>
  DETPOST_INLINE Total fold(Add add) const {
    return Team::template fold<Total>(voters, candidates, [&](Total& total, const Voter& voter) {
      if (votes_for(voter, cell)) add(total, voter);
    });
  }

  DETPOST_INLINE Spread spread() const {
    return fold<Spread>([](Spread& all, const Voter& voter) {
      all.merge({1, voter.place, voter.place, voter.depth, voter.reach});
    });
  }

  DETPOST_INLINE float mean_depth(const Spread& all) const {
    using Total = Sums<int64_t, 1>;
    const double scale = 0x1p32 / all.depth;  // under 2^31 terms of at most 2^32 fit int64
    const Total total = fold<Total>(
        [&](Total& sum, const Voter& voter) { sum.of[0] += int64_t(voter.depth * scale + 0.5); });
    return float(double(total.of[0]) / all.count / scale);
  }

  // The point nearest to their rays, by least squares on each ray's miss divided by its length:
  // an error of direction grows with distance. The lengths depend on the point, so the fit is
  // repeated. It stops at rays that are too nearly parallel, or that meet beyond `limit`.
  DETPOST_INLINE Point fit(float limit) const {
    constexpr int kRounds = 5;
    constexpr float kNear = 10;         // pixels; a shorter ray counts as this long
    constexpr float kOne = 0x1p27f;     // the fixed-point unit; no term exceeds kNear units
    constexpr double kParallel = 1e-4;  // the variance of the rays' angles: about 0.6 degrees
    using Terms = Sums<int64_t, 5>;
    Point centre = cell;
    for (int round = 0; round < kRounds; ++round) {
      const Terms terms = fold<Terms>([&](Terms& sum, const Voter& voter) {
        const float dx = centre.x - voter.place.x, dy = centre.y - voter.place.y;
        const float weight = kOne * kNear * kNear / greater(dx * dx + dy * dy, kNear * kNear);
        const float u = weight * voter.u, v = weight * voter.v, miss = voter.u * dy - voter.v * dx;
        sum.merge({{int32_t(u * voter.u), int32_t(u * voter.v), int32_t(v * voter.v),
                    int32_t(u * miss), int32_t(v * miss)}});
      });
      const double uu = double(terms.of[0]), uv = double(terms.of[1]), vv = double(terms.of[2]);
      const double u_miss = double(terms.of[3]), v_miss = double(terms.of[4]);
      const double determinant = uu * vv - uv * uv;
      if (!(determinant > kParallel * (uu + vv) * (uu + vv))) break;
      const Point next = {float(centre.x + (uu * v_miss - uv * u_miss) / determinant),
                          float(centre.y + (uv * v_miss - vv * u_miss) / determinant)};
      if (!(greater(magnitude(next.x - cell.x), magnitude(next.y - cell.y)) < limit)) break;
      centre = next;
    }
    return centre;
  }

  // For each axis, sorted[int(0.95 n)] of the n distances from `centre` that are at most `limit`.
  // Floats that are not negative sort as their bits do, so the answer is found bit by bit.
  DETPOST_INLINE Point most_distances(Point centre, float limit) const {
    using Counts = Sums<int32_t, 2>;
    const auto count_under = [&](uint32_t x_bits, uint32_t y_bits) {
      return fold<Counts>([&](Counts& counts, const Voter& voter) {
        counts.of[0] += bit_cast<uint32_t>(fabsf(centre.x - voter.place.x)) < x_bits;
        counts.of[1] += bit_cast<uint32_t>(fabsf(centre.y - voter.place.y)) < y_bits;
      });
    };
    const Counts within = count_under(bit_cast<uint32_t>(limit) + 1, bit_cast<uint32_t>(limit) + 1);
    uint32_t found[2] = {};
    for (uint32_t bit = 1u << 30; bit; bit /= 2) {
      const Counts under = count_under(found[0] | bit, found[1] | bit);
      for (int axis = 0; axis < 2; ++axis) {
        if (within.of[axis] && under.of[axis] <= int32_t(0.95 * within.of[axis]))
          found[axis] |= bit;
      }
    }
    return {bit_cast<float>(found[0]), bit_cast<float>(found[1])};
  }
};

// The detection at a cell. There is none with too few votes, or for rays without an inlier.
template <class Team>
DETPOST_INLINE Peak measure(const HoughParams& params, const Subject& subject, const Voters& voters,
                            Best best) {
  Peak peak = {subject.image, subject.label, 0, 0, {}, {}, 0};
  if (best.votes() < params.min_votes) return peak;
  const int32_t cell = best.cell(params), row = cell / params.width;
  const Supporters<Team> supporters = {voters.items, voters.near({row, row + 1}, voters.radius),
                                       point_of(params, cell)};
  const Spread all = supporters.spread();
  if (all.count == 0) return peak;

  peak.cell = cell, peak.votes = best.votes(), peak.depth = supporters.mean_depth(all);
  const Point centre = params.refine
                           ? supporters.fit(lesser(all.reach, float(params.longer_side())))
                           : supporters.cell;
  peak.centre = centre;
  if (params.rays) {
    const float side = subject.fits_at(peak.depth) ? subject.longer_side_at(peak.depth) : kInfinity;
    peak.half_size = supporters.most_distances(centre, side);
  } else {
    peak.half_size = {greater(centre.x - all.low.x, all.high.x - centre.x),
                      greater(centre.y - all.low.y, all.high.y - centre.y)};
  }
  return peak;
}

// The voters that a refined detection accounts for, which leave before the next one is sought:
// those that point at it from a little beyond their reach, and those of its cell.
struct Claim {
  static constexpr float kReachFactor = 1.5f;
  Point cell, centre;
  Range candidates;

  DETPOST_INLINE Claim(const HoughParams& params, const Voters& voters, const Peak& peak)
      : cell(point_of(params, peak.cell)), centre(peak.centre) {
    const Range rows = {int32_t(lesser(cell.y, centre.y)), int32_t(greater(cell.y, centre.y)) + 1};
    // A reach is at most radius + 1. The rest is room for rounding.
    candidates = voters.near(rows, int32_t(kReachFactor * float(voters.radius + 1)) + 4);
  }

  DETPOST_INLINE bool takes(const Voter& voter) const {
    return votes_for(voter, cell) || votes_for(voter, centre, kReachFactor);
  }
};

}  // namespace detpost::hough
