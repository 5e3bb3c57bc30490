// Which cells a pixel votes for.
//
// The offsets whose cosine with the pixel's direction exceeds the threshold lie between two edges.
// The test is written on those edges, as dx against slope * dy. Rounding then cannot break up a
// row's cells, and `span_in_row` gives exactly the cells that `votes_for` accepts.
#pragma once

#include "common/math.h"
#include "common/pose/hough.h"

namespace detpost::hough {

struct Range {
  int32_t begin, end;

  DETPOST_INLINE bool meets(Range other) const { return begin < other.end && other.begin < end; }
};

// Aligned, and grouped by use, so that a GPU loads only the 16-byte parts that it needs.
struct alignas(16) Voter {
  Range rows;  // of the image; no vote falls outside them
  Point place;

  float slopes[2];  // dx / dy along each edge of the cone
  float sides[2];   // +infinity if the cone lies to the right of that edge, else -infinity

  float reach, depth;
  float u, v;  // a unit vector

  // The largest whole offset at which it votes, or -1.
  DETPOST_INLINE int32_t radius(const HoughParams& params) const {
    return int32_t(ceilf(lesser(reach, float(params.longer_side())))) - 1;
  }
  DETPOST_INLINE void silence() { rows = {0, 0}, reach = 0; }
};

// `positive ? value : -value`, without a branch that a CPU would mispredict.
DETPOST_INLINE float with_sign(bool positive, float value) {
  return float(2 * int(positive) - 1) * value;
}

// How many rows down a cone goes within `radius`. It errs upwards.
DETPOST_INLINE int32_t rows_covered(double u, double v, double cosine, double sine, int radius) {
  // Along the lower edge. `across` is not positive where the cone holds the vertical.
  const double down = cosine * v + sine * magnitude(u), across = cosine * magnitude(u) - sine * v;
  const double share = clamp((down + 1e-20) / greater(across, 1e-20), 0.0, 1.0);
  return lesser(int32_t(share * radius * 1.000001) + 1, radius);
}

DETPOST_INLINE Point point_of(const HoughParams& params, int32_t cell) {
  return {float(cell % params.width), float(cell / params.width)};
}

DETPOST_INLINE int64_t field_offset(const HoughParams& params, const Subject& subject,
                                    int32_t cell) {
  return params.vertices.offset(subject.image, cell / params.width, cell % params.width) +
         int64_t(subject.label) * params.class_channels * params.vertices.strides[3];
}

// A pixel that casts no vote gives a silent voter, which keeps its place in raster order.
DETPOST_INLINE Voter voter_at(const HoughParams& params, const Subject& subject, int32_t cell) {
  Voter voter = {};
  voter.place = point_of(params, cell);
  float field[3];
  params.vertices.values.load<3>(field_offset(params, subject, cell), params.vertices.strides[3],
                                 field);
  const double length = sqrt(double(field[0]) * field[0] + double(field[1]) * field[1]);
  const float depth = exponential(field[2]);
  if (!(length > 0 && is_finite(length) && depth > 0 && is_finite(depth))) return voter;
  if (!params.rays && !subject.fits_at(depth)) return voter;

  const double u = field[0] / length, v = field[1] / length;
  voter.u = float(u), voter.v = float(v), voter.depth = depth;
  voter.reach = params.rays ? kInfinity : 0.6f * subject.longer_side_at(depth);

  const double cosine = params.inlier_threshold, sine = sqrt(1 - cosine * cosine);
  const double inward_x[2] = {sine * u - cosine * v, sine * u + cosine * v};
  const double inward_y[2] = {sine * v + cosine * u, sine * v - cosine * u};
  // A level edge takes the side opposite to the other edge's, which leaves its own row empty.
  const bool first_right = inward_x[0] == 0 ? inward_x[1] < 0 : inward_x[0] > 0;
  const bool right[2] = {first_right, inward_x[1] == 0 ? !first_right : inward_x[1] > 0};
  for (int edge = 0; edge < 2; ++edge) {
    const float slope = float(inward_y[edge] / greater(magnitude(inward_x[edge]), 1e-20));
    voter.slopes[edge] = with_sign(!right[edge], slope);
    voter.sides[edge] = with_sign(right[edge], kInfinity);
  }
  const int32_t y = cell / params.width, radius = voter.radius(params);
  voter.rows = {greater(y - rows_covered(u, -v, cosine, sine, radius), 0),
                lesser(y + rows_covered(u, v, cosine, sine, radius) + 1, params.height)};
  return voter;
}

// The offsets along x that lie inside a cone, at some dy. The ends are left out.
struct Opening {
  float low, high;
};

DETPOST_INLINE Opening opening_at(const Voter& voter, float dy, float reach) {
  Opening opening = {-reach, magnitude(dy) < reach ? reach : -reach};
  for (int edge = 0; edge < 2; ++edge) {
    const float bound = voter.slopes[edge] * dy;
    opening.low = greater(opening.low, lesser(bound, voter.sides[edge]));
    opening.high = lesser(opening.high, greater(bound, voter.sides[edge]));
  }
  return opening;
}

// The vote test. It is strict, so a voter never votes for its own cell.
DETPOST_INLINE bool votes_for(const Voter& voter, Point point, float reach_factor = 1) {
  const Opening opening = opening_at(voter, point.y - voter.place.y, voter.reach * reach_factor);
  const float dx = point.x - voter.place.x;
  return (dx > opening.low) & (dx < opening.high);
}

// Those of `columns` that lie in an opening. Both ends lie in [begin, end] of `columns`, and are
// equal if there are none. Free of branches, so that loops are vectorised.
DETPOST_INLINE Range span_of(const Voter& voter, Opening opening, Range columns) {
  const float left = float(columns.begin), right = float(columns.end);
  const float begin = clamp(floorf(opening.low) + (voter.place.x + 1), left, right);
  return {int32_t(begin), int32_t(clamp(ceilf(opening.high) + voter.place.x, begin, right))};
}

// The columns that the voter votes for in row y.
DETPOST_INLINE Range span_in_row(const Voter& voter, int32_t y, Range columns) {
  return span_of(voter, opening_at(voter, float(y) - voter.place.y, voter.reach), columns);
}

// Holds the voter's span in each of `rows`. A rounded product is monotonic, so each edge lies
// farthest out in the first row or the last.
DETPOST_INLINE Range span_in_rows(const Voter& voter, Range rows, Range columns) {
  const float first = float(greater(rows.begin, voter.rows.begin)) - voter.place.y;
  const float last = float(lesser(rows.end, voter.rows.end) - 1) - voter.place.y;
  Opening opening = {-voter.reach, first <= last ? voter.reach : -voter.reach};
  for (int edge = 0; edge < 2; ++edge) {
    const float above = voter.slopes[edge] * first, below = voter.slopes[edge] * last;
    opening.low = greater(opening.low, lesser(lesser(above, below), voter.sides[edge]));
    opening.high = lesser(opening.high, greater(greater(above, below), voter.sides[edge]));
  }
  return span_of(voter, opening, columns);
}

// The ray variant: calls `vote(x, y)` for each column that the voter's direction crosses.
template <class Vote>
DETPOST_INLINE void walk_ray(const HoughParams& params, const Voter& voter, Vote vote) {
  if (voter.u == 0) return;
  const int32_t x = int32_t(voter.place.x), step = voter.u > 0 ? 1 : -1;
  const int32_t steps = step > 0 ? params.width - 1 - x : x;
  const float slope = voter.v / magnitude(voter.u), top = voter.place.y,
              height = float(params.height);
  for (int32_t taken = 1; taken <= steps; ++taken) {
    const float y = top + float(taken) * slope;
    if (!(y > -1 && y < height)) return;  // truncation takes (-1, 0) to row 0
    vote(x + taken * step, int32_t(y));
  }
}

// The voters of one class in one image, in raster order.
struct Voters {
  Voter* items;
  int32_t count;
  int32_t radius;  // the largest of theirs

  // Holds every voter within `margin` rows of `rows`.
  DETPOST_INLINE Range near(Range rows, int32_t margin) const {
    constexpr int32_t kWorthASearch = 4096;  // on a GPU, its steps wait for each other's loads
    if (count < kWorthASearch) return {0, count};
    const float top = float(rows.begin - margin), bottom = float(rows.end + margin);
    Range range = {0, 0};
    for (int32_t step = 1 << 30; step; step /= 2) {  // both searches at once
      if (step > count) continue;
      const int32_t begin = int32_t(lesser<uint32_t>(uint32_t(range.begin) + step, count));
      const int32_t end = int32_t(lesser<uint32_t>(uint32_t(range.end) + step, count));
      range = {items[begin - 1].place.y < top ? begin : range.begin,
               items[end - 1].place.y < bottom ? end : range.end};
    }
    return range;
  }
};

}  // namespace detpost::hough
