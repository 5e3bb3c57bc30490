// Which cells a pixel votes for.
//
// The offsets whose cosine with the pixel's direction exceeds the threshold lie between two edges.
// The test is written on those edges, as dx against slope * dy. Rounding then cannot break up a
// row's cells, and `span_in_row` gives exactly the cells that `votes_for` accepts.
#pragma once

#include "common/hough.h"
#include "common/math.h"

namespace detpost::hough {

struct Range {
  int32_t begin, end;
};

// Aligned, and grouped by use, so that a GPU loads only the 16-byte parts that it needs.
struct alignas(16) Voter {
  int32_t x, y;
  Range rows;  // of the image; no vote falls outside them

  float slopes[2];       // dx / dy along each edge of the cone
  int32_t radius;        // the largest whole offset under `reach`
  uint32_t opens_right;  // bit i: the cone lies to the right of edge i

  float u, v;  // a unit vector
  float depth, reach;

  DETPOST_INLINE void silence() { rows = {0, 0}, radius = 0, u = v = reach = 0; }
};

// How many rows down a cone goes within `radius`. It errs upwards.
DETPOST_INLINE int32_t rows_covered(double u, double v, double cosine, double sine, int radius) {
  if (v >= cosine) return radius;
  const double down = cosine * v + sine * magnitude(u);
  const double across = greater(magnitude(cosine * magnitude(u) - sine * v), 1e-20);
  return lesser(int32_t(clamp(down / across, 0.0, 1.0) * radius * 1.000001) + 1, radius);
}

DETPOST_INLINE int64_t field_offset(const Job& job, const Subject& subject, int32_t x, int32_t y) {
  return job.vertices.offset(subject.image, y, x) +
         int64_t(subject.label) * job.class_channels * job.vertices.strides[3];
}

// A pixel that casts no vote gives a silent voter, which keeps its place in raster order.
DETPOST_INLINE Voter voter_at(const Job& job, const Subject& subject, int32_t cell) {
  Voter voter = {};
  voter.x = cell % job.width, voter.y = cell / job.width;
  float field[3];
  job.vertices.values.load<3>(field_offset(job, subject, voter.x, voter.y), job.vertices.strides[3],
                              field);
  const double length = sqrt(double(field[0]) * field[0] + double(field[1]) * field[1]);
  const float depth = exponential(field[2]);
  if (!(length > 0 && is_finite(length) && depth > 0 && is_finite(depth))) return voter;
  if (!job.rays && !subject.fits_at(depth)) return voter;

  const double u = field[0] / length, v = field[1] / length;
  voter.u = float(u), voter.v = float(v), voter.depth = depth;
  voter.reach = job.rays ? kInfinity : 0.6f * subject.longer_side_at(depth);
  voter.radius = int32_t(ceilf(lesser(voter.reach, float(job.longer_side())))) - 1;

  const double cosine = job.inlier_threshold, sine = sqrt(1 - cosine * cosine);
  const double inward_x[2] = {sine * u - cosine * v, sine * u + cosine * v};
  const double inward_y[2] = {sine * v + cosine * u, sine * v - cosine * u};
  // A level edge takes the side opposite to the other edge's, which leaves its own row empty.
  const bool first_right = inward_x[0] > 0 || (inward_x[0] == 0 && inward_x[1] < 0);
  const bool right[2] = {first_right, inward_x[1] > 0 || (inward_x[1] == 0 && !first_right)};
  for (int edge = 0; edge < 2; ++edge) {
    const float slope = float(inward_y[edge] / greater(magnitude(inward_x[edge]), 1e-20));
    voter.slopes[edge] = right[edge] ? -slope : slope;
    voter.opens_right |= uint32_t(right[edge]) << edge;
  }
  voter.rows = {greater(voter.y - rows_covered(u, -v, cosine, sine, voter.radius), 0),
                lesser(voter.y + rows_covered(u, v, cosine, sine, voter.radius) + 1, job.height)};
  return voter;
}

// The vote test. Both comparisons are strict, so a voter never votes for its own cell.
DETPOST_INLINE bool votes_for(const Voter& voter, Point point, float reach_factor = 1) {
  const float dx = point.x - float(voter.x), dy = point.y - float(voter.y);
  bool inside = greater(magnitude(dx), magnitude(dy)) < voter.reach * reach_factor;
  for (int edge = 0; edge < 2; ++edge) {
    const float bound = voter.slopes[edge] * dy;
    const bool right = voter.opens_right >> edge & 1;
    inside &= (right & (dx > bound)) | (!right & (dx < bound));
  }
  return inside;
}

// Those of `columns` that the voter votes for in row y. Both ends lie in [begin, end] of
// `columns`, and are equal if there are none. Free of branches, so that loops are vectorised.
DETPOST_INLINE Range span_in_row(const Voter& voter, int32_t y, Range columns) {
  const int32_t dy = y - voter.y, limit = voter.radius + 1;
  float low = float(-limit), high = float(limit);  // dx lies strictly between them
  for (int edge = 0; edge < 2; ++edge) {
    const float bound = voter.slopes[edge] * float(dy);
    const float unbounded = voter.opens_right >> edge & 1 ? kInfinity : -kInfinity;
    low = greater(low, lesser(bound, unbounded));
    high = lesser(high, greater(bound, unbounded));
  }
  low = lesser(low, float(limit)), high = greater(high, float(-limit));
  const int32_t first = voter.x + int32_t(low) + (float(int32_t(low)) <= low);
  const int32_t end = voter.x + int32_t(high) + (float(int32_t(high)) < high);
  const int32_t begin = clamp(first, columns.begin, columns.end);
  return {begin, clamp(end, begin, magnitude(dy) < limit ? columns.end : begin)};
}

// The ray variant: calls `vote(x, y)` for each column that the voter's direction crosses.
template <class Vote>
DETPOST_INLINE void walk_ray(const Job& job, const Voter& voter, Vote vote) {
  if (voter.u == 0) return;
  const int32_t step = voter.u > 0 ? 1 : -1, steps = step > 0 ? job.width - 1 - voter.x : voter.x;
  const float slope = voter.v / magnitude(voter.u);
  for (int32_t taken = 1; taken <= steps; ++taken) {
    const float y = float(voter.y) + float(taken) * slope;
    if (!(y > -1 && y < float(job.height))) return;  // truncation takes (-1, 0) to row 0
    vote(voter.x + taken * step, int32_t(y));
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
    return {count_above(rows.begin - margin), count_above(rows.end + margin)};
  }

  DETPOST_INLINE int32_t count_above(int32_t y) const {
    int32_t above = 0;
    for (int32_t step = 1 << 30; step; step /= 2) {
      if (step <= count - above && items[above + step - 1].y < y) above += step;
    }
    return above;
  }
};

}  // namespace detpost::hough
