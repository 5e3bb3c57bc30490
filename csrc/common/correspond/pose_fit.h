// The pose that fits pairs of a ray and a model point, of which many may be wrong: RANSAC on
// triangles, then Levenberg-Marquardt with Tukey's weights.
#pragma once

#include "common/correspond/p3p.h"

namespace detpost::correspond {

struct Pair {
  float u, v;        // the ray, at z = 1
  float x, y, z;     // the model's point
  float uu, uv, vv;  // an upper triangular matrix that scales errors, so that 1 is the cut-off
};

// Pairs as eight arrays, each `stride` after the last.
struct Pairs {
  static constexpr int kPlanes = 8;
  float* planes;
  int64_t stride;
  int32_t count;

  DETPOST_INLINE Pair operator[](int64_t i) const {
    const float* at = planes + i;
    return {at[0],          at[stride],     at[2 * stride], at[3 * stride],
            at[4 * stride], at[5 * stride], at[6 * stride], at[7 * stride]};
  }
  DETPOST_INLINE void set(int64_t i, const Pair& pair) const {
    const float values[] = {pair.u, pair.v, pair.x, pair.y, pair.z, pair.uu, pair.uv, pair.vv};
    for (int plane = 0; plane < kPlanes; ++plane) planes[plane * stride + i] = values[plane];
  }
};

// A pair under a pose.
struct Placed {
  float x, y, z;         // the point's offset from the centre, along the camera's axes
  float u, v, nearness;  // the ray that the error is measured from, and 1 / depth
  float first, second;   // the scaled error
  float squared;         // its squared length; infinite behind the camera
};

// A pose in float32. Keypoints err in the image, so their error is the reprojection's. A map of
// model points errs in the model, where the pixel is exact. Its error is the point's distance from
// the ray, as seen at `depth`: reprojection would shrink the noisy cloud, by moving it away.
struct Placement {
  float rotation[9], pivot[3], centre[3];
  float fixed_depth, in_image;  // `depth` and 0, or 0 and 1; factors, so that loops are vectorised

  Placement() = default;
  DETPOST_INLINE Placement(const Pose& pose, double depth)
      : fixed_depth(depth), in_image(depth == 0) {
    DETPOST_UNROLL
    for (int i = 0; i < 3; ++i) {
      const Vector row = pose.rotation[i];
      rotation[3 * i] = row.x, rotation[3 * i + 1] = row.y, rotation[3 * i + 2] = row.z;
      pivot[i] = pose.pivot[i], centre[i] = pose.centre[i];
    }
  }

  DETPOST_INLINE Placed operator()(const Pair& pair) const {
    const float dx = pair.x - pivot[0], dy = pair.y - pivot[1], dz = pair.z - pivot[2];
    const float x = rotation[0] * dx + rotation[1] * dy + rotation[2] * dz;
    const float y = rotation[3] * dx + rotation[4] * dy + rotation[5] * dz;
    const float z = rotation[6] * dx + rotation[7] * dy + rotation[8] * dz;
    const float depth = z + centre[2], scale = 1 / (in_image * depth + fixed_depth);
    const float du = (x + centre[0] - pair.u * depth) * scale;
    const float dv = (y + centre[1] - pair.v * depth) * scale;
    const float first = pair.uu * du + pair.uv * dv, second = pair.vv * dv;
    const float u = pair.u + in_image * du, v = pair.v + in_image * dv;
    const float behind = depth > 0 ? 0 : kInfinity;
    return {x, y, z, u, v, scale, first, second, first * first + second * second + behind};
  }
};

struct FitRules {
  int32_t iterations;
  uint64_t seed;
  bool errors_in_model;

  DETPOST_INLINE double depth_of(const Pose& pose) const {
    return errors_in_model ? pose.centre.z : 0;
  }
};

// Solves the damped normal equations, whose lower triangle comes row by row before the gradient.
// False if some motion hardly changes the errors, as a turn about collinear points.
template <class Equations>
DETPOST_INLINE bool solve_step(const Equations& sums, double damping, double* step) {
  double lower[6][6], inverse[6];  // of L D L', with L below the diagonal and 1 / D
  DETPOST_UNROLL
  for (int i = 0; i < 6; ++i) {
    const double diagonal = sums[i * (i + 1) / 2 + i] * (1 + damping);
    double pivot = diagonal, scaled[6];
    step[i] = -sums[21 + i];
    DETPOST_UNROLL
    for (int j = 0; j < i; ++j) {
      scaled[j] = sums[i * (i + 1) / 2 + j];
      DETPOST_UNROLL
      for (int k = 0; k < j; ++k) scaled[j] -= scaled[k] * lower[j][k];
      lower[i][j] = scaled[j] * inverse[j];
      pivot -= scaled[j] * lower[i][j];
      step[i] -= lower[i][j] * step[j];
    }
    if (!(pivot > 1e-5 * diagonal)) return false;
    inverse[i] = 1 / pivot;
  }
  DETPOST_UNROLL
  for (int i = 5; i >= 0; --i) {
    step[i] *= inverse[i];
    DETPOST_UNROLL
    for (int j = i + 1; j < 6; ++j) step[i] -= lower[j][i] * step[j];
  }
  return true;
}

// A step is a turn, a shift along x and y, and a move along the ray to the centre.
DETPOST_INLINE Pose stepped(const Pose& pose, const double* step) {
  const Vector half = {step[0] / 2, step[1] / 2, step[2] / 2};
  const Matrix skew = crossing(half), same = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  const Matrix turn = same + 2 / (1 + squared(half)) * (skew + skew * skew);  // Cayley's
  const Vector shift = Vector{step[3], step[4], 0} + step[5] / pose.centre.z * pose.centre;
  return {turn * pose.rotation, pose.pivot, pose.centre + shift};
}

// The normal equations, then Tukey's loss.
template <class Team>
DETPOST_INLINE Sums<28> linearise(Team& team, const Pairs& pairs, const Placement& place) {
  const float u0 = place.centre[0] / place.centre[2], v0 = place.centre[1] / place.centre[2];
  return team.sum(pairs.count, [=](int32_t i) {
    const Pair pair = pairs[i];
    const Placed at = place(pair);
    const float close = closeness(at.squared), weight = close * at.nearness;
    const float du[6] = {-at.u * at.y, at.z + at.u * at.x, -at.y, 1, 0, u0 - at.u};
    const float dv[6] = {-at.z - at.v * at.y, at.v * at.x, at.x, 0, 1, v0 - at.v};
    const bool counts = close > 0;  // or else its values may be anything
    float first[7], second[7];
    DETPOST_UNROLL
    for (int j = 0; j < 6; ++j) {
      first[j] = counts ? weight * (pair.uu * du[j] + pair.uv * dv[j]) : 0;
      second[j] = counts ? weight * (pair.vv * dv[j]) : 0;
    }
    first[6] = counts ? close * at.first : 0, second[6] = counts ? close * at.second : 0;
    Sums<28> terms;
    DETPOST_UNROLL
    for (int j = 0; j < 7; ++j) {
      DETPOST_UNROLL
      for (int k = 0; k <= j; ++k)
        terms[j * (j + 1) / 2 + k] = first[j] * first[k] + second[j] * second[k];
    }
    terms[27] = counts ? at.squared * (1 + close + close * close) : 1;
    return terms;
  });
}

struct Fit {
  Pose pose;
  float loss;  // infinite if the pairs do not fix a pose
};

template <class Team>
DETPOST_INLINE Fit refine_pose(Team& team, const Pairs& pairs, const FitRules& rules, Pose pose) {
  constexpr int kMostSteps = 20;
  const double depth = rules.depth_of(pose);
  Fit best = {pose, kInfinity};
  Sums<28> equations = {};
  double damping = 0, step[6];
  for (int round = 0; round < kMostSteps; ++round) {
    const Sums<28> sums = linearise(team, pairs, Placement(pose, depth));
    if (round == 0 || sums[27] < best.loss) {
      best = {pose, sums[27]}, equations = sums, damping *= 0.1;
    } else {
      damping = greater(damping * 10, 1e-2);
    }
    if (!solve_step(equations, damping, step)) return {best.pose, kInfinity};
    double gain = 0;
    DETPOST_UNROLL
    for (int i = 0; i < 6; ++i) gain -= step[i] * equations[21 + i];
    pose = stepped(best.pose, step);
    // A loss is a float32 sum, which shows no smaller gain.
    if (gain < 1e-6 * best.loss + 1e-12) return {pose, best.loss};
  }
  return best;
}

// The corners of a triangle. If there are no more triangles than iterations, each is tried once.
DETPOST_INLINE void draw_triangle(const FitRules& rules, bool all, int32_t count,
                                  int32_t hypothesis, int32_t& a, int32_t& b, int32_t& c) {
  if (all) {
    for (c = 2; hypothesis >= c * (c - 1) / 2; ++c) hypothesis -= c * (c - 1) / 2;
    for (b = 1; hypothesis >= b; ++b) hypothesis -= b;
    a = hypothesis;
    return;
  }
  a = random_below(rules.seed, 3 * uint64_t(hypothesis), count);
  b = random_below(rules.seed, 3 * uint64_t(hypothesis) + 1, count);
  c = random_below(rules.seed, 3 * uint64_t(hypothesis) + 2, count);
}

// A squared error, capped at 1, in 2^22 steps. On the bits, GCC vectorises it; NaN's are large.
DETPOST_INLINE int32_t whole_loss(float squared) {
  constexpr uint32_t kTwo = 0x40000000, kSteps = 1 << 22;
  return lesser(bit_cast<uint32_t>(squared + 2) - kTwo, kSteps);
}

struct FitScratch {
  static constexpr int kJudges = 256;
  float judges[Pairs::kPlanes * kJudges];  // the pairs on which hypotheses are compared
  struct Hypothesis {
    int32_t loss, number;  // the hypothesis times kMostSolutions, plus its solution
    float rows[6];         // the first two of its rotation
  } best_of_lane[kLanes];
};

// Returns how many `poses` one hypothesis gives.
DETPOST_INLINE int propose_poses(const Pairs& pairs, const FitRules& rules, bool all,
                                 int32_t hypothesis, Pose* poses) {
  int32_t i, j, k;
  draw_triangle(rules, all, pairs.count, hypothesis, i, j, k);
  const Pair a = pairs[i], b = pairs[j], c = pairs[k];
  const Matrix rays = {{a.u, a.v, 1}, {b.u, b.v, 1}, {c.u, c.v, 1}};
  if (!(squared(rays.x - rays.y) + squared(rays.x - rays.z) > 1e-10)) return 0;  // one pixel
  return solve_p3p(rays, {{a.x, a.y, a.z}, {b.x, b.y, b.z}, {c.x, c.y, c.z}}, poses);
}

// The best pose on a sample of the pairs. A flat or distant object fits two poses almost equally,
// so the best hypothesis is refined, and then the best one that is turned well away from it.
template <class Team>
DETPOST_INLINE Fit search_pose(Team& team, FitScratch& scratch, const Pairs& pairs,
                               const FitRules& rules) {
  constexpr int32_t kNone = INT32_MAX;
  constexpr float kAlike = 1.98f;  // the cosines of two axes after a turn of about 10 degrees
  Fit best = {{}, kInfinity};
  if (pairs.count < 4) return best;
  const Pairs judges = {scratch.judges, FitScratch::kJudges,
                        lesser(pairs.count, FitScratch::kJudges)};
  team.each(judges.count, [&](int32_t i) {
    judges.set(i, pairs[spread_pick(rules.seed, i, judges.count, pairs.count)]);
  });
  const double triangles = double(pairs.count) * (pairs.count - 1) * (pairs.count - 2) / 6;
  const bool all = triangles <= rules.iterations;
  const int32_t hypotheses = all ? int32_t(triangles) : rules.iterations;
  const int32_t lanes = lesser(hypotheses, kLanes);
  team.each(lanes, [&](int32_t lane) {
    FitScratch::Hypothesis& kept = scratch.best_of_lane[lane];
    kept.loss = kNone;
    for (int32_t number = lane; number < hypotheses; number += kLanes) {
      Pose poses[kMostSolutions];
      const int solutions = propose_poses(pairs, rules, all, number, poses);
      for (int solution = 0; solution < solutions; ++solution) {
        const Placement place(poses[solution], rules.depth_of(poses[solution]));
        int32_t loss = 0;  // whole numbers, which add up alike in any order
        for (int32_t i = 0; i < judges.count; ++i) loss += whole_loss(place(judges[i]).squared);
        if (loss >= kept.loss) continue;
        kept.loss = loss, kept.number = kMostSolutions * number + solution;
        for (int i = 0; i < 6; ++i) kept.rows[i] = place.rotation[i];
      }
    }
  });

  Placement first = {};  // a zero matrix is like no rotation
  for (int attempt = 0; attempt < 2; ++attempt) {
    const uint64_t least = team.least(lanes, [&](int32_t lane) {
      const FitScratch::Hypothesis& kept = scratch.best_of_lane[lane];
      if (kept.loss == kNone) return ~uint64_t(0);
      float cosines = 0;
      DETPOST_UNROLL
      for (int i = 0; i < 6; ++i) cosines += kept.rows[i] * first.rotation[i];
      return cosines > kAlike ? ~uint64_t(0) : uint64_t(kept.loss) << 32 | uint32_t(lane);
    });
    if (least == ~uint64_t(0)) break;
    const int32_t chosen = scratch.best_of_lane[uint32_t(least)].number;
    Pose poses[kMostSolutions];
    propose_poses(pairs, rules, all, chosen / kMostSolutions, poses);
    const Fit fit = refine_pose(team, judges, rules, poses[chosen % kMostSolutions]);
    if (fit.loss < best.loss) best = fit;
    first = Placement(fit.pose, 0);
  }
  return best;
}

}  // namespace detpost::correspond
