// Poses from keypoints, or from a map of model points.
#pragma once

#include "common/correspond/camera.h"
#include "common/correspond/pose_fit.h"
#include "common/correspond/regions.h"

namespace detpost::correspond {

// All zero but `pairs` if there is no pose.
struct PoseRow {
  float pose[7];  // quaternion w, x, y, z with w >= 0, then translation
  float error;    // the inliers' root mean square, in pixels without distortion
  float box[4];   // of the inliers of a map
  int32_t inliers, pairs;
};

// Shepperd's method: the largest component is found first, and the others from it.
DETPOST_INLINE void write_pose(const Pose& pose, float* out) {
  const Matrix& r = pose.rotation;
  const double trace = r.x.x + r.y.y + r.z.z;
  const Vector axis = {r.z.y - r.y.z, r.x.z - r.z.x, r.y.x - r.x.y};
  const int i = largest_of(r.x.x, r.y.y, r.z.z);
  double w = 1 + trace;
  Vector rest = axis;
  if (r[i][i] > trace) {
    const Vector along = {double(i == 0), double(i == 1), double(i == 2)};
    w = axis[i], rest = r[i] + transposed(r)[i] + (1 - trace) * along;
  }
  const double scale = (w < 0 ? -1 : 1) / sqrt(w * w + squared(rest));
  const Vector translation = pose.centre - r * pose.pivot;
  out[0] = float(scale * w);
  DETPOST_UNROLL
  for (int j = 0; j < 3; ++j)
    out[1 + j] = float(scale * rest[j]), out[4 + j] = float(translation[j]);
}

struct PnpRules {
  int32_t iterations, min_inliers;
  float max_error;  // in pixels
  uint64_t seed;
};

// False if the pixel has no ray, or the point is not finite.
DETPOST_INLINE bool make_pair(const Camera& camera, const PnpRules& rules, float column, float row,
                              const float* point, Pair& pair) {
  Vector ray;
  const bool has_ray = camera.ray_through(column, row, ray);
  pair = {float(ray.x),
          float(ray.y),
          point[0],
          point[1],
          point[2],
          float(camera.fx / rules.max_error),
          float(camera.skew / rules.max_error),
          float(camera.fy / rules.max_error)};
  return has_ray && is_finite(point[0]) && is_finite(point[1]) && is_finite(point[2]);
}

// Fills `pairs` with those of `count` items for which load(i, pair) is true, and `items` with them.
template <class Team, class Load>
DETPOST_INLINE Pairs gather_pairs(Team& team, float* planes, int32_t count, int32_t* items,
                                  Load load) {
  Pairs pairs = {planes, count, 0};
  pairs.count = team.select(
      1, count,
      [&](int32_t, int32_t i) {
        Pair pair;
        return load(i, pair);
      },
      [&](int32_t rank, int32_t, int32_t i) { items[rank] = i; });
  team.each(pairs.count, [&](int32_t rank) {
    Pair pair;
    load(items[rank], pair);
    pairs.set(rank, pair);
  });
  return pairs;
}

template <class Team>
DETPOST_INLINE PoseRow measure_fit(Team& team, const Pairs& pairs, const PnpRules& rules,
                                   const Fit& fit, double depth) {
  PoseRow row = {};
  row.pairs = pairs.count;
  if (!is_finite(fit.loss)) return row;
  const Placement place(fit.pose, depth);
  const Sums<2> sums = team.sum(pairs.count, [=](int32_t i) {
    const float squared = place(pairs[i]).squared;
    return Sums<2>{{squared < 1 ? 1.0f : 0.0f, squared < 1 ? squared : 0.0f}};
  });
  if (sums[0] < float(rules.min_inliers)) return row;
  write_pose(fit.pose, row.pose);
  row.inliers = int32_t(sums[0]);
  row.error = sqrtf(sums[1] / sums[0]) * rules.max_error;
  return row;
}

// For each row of keypoints. The arrays are dense.
struct PosesFromKeypoints {
  struct Params {
    PnpRules rules;
    int32_t keypoint_count;
    const Camera* cameras;  // (row)
    const float* points;  // (row, keypoint, 8): x, y, the model's point, and covariance xx, xy, yy
    int32_t* items;       // (row, keypoint)
    float* planes;        // (row, 2, keypoint, Pairs::kPlanes)
    PoseRow* rows;
  };
  using Shared = FitScratch;

  template <class Team>
  static DETPOST_INLINE void run(Team& team, Shared& shared, const Params& params, int64_t task) {
    const int64_t count = params.keypoint_count;
    const Camera camera = params.cameras[task];
    const float* points = params.points + 8 * count * task;
    float* planes = params.planes + 2 * Pairs::kPlanes * count * task;
    int32_t* items = params.items + count * task;
    const Pairs pairs = gather_pairs(team, planes, count, items, [&](int32_t i, Pair& pair) {
      const float* point = points + 8 * i;
      return make_pair(camera, params.rules, point[0], point[1], point + 2, pair) &&
             determinant_of(point + 5) > 0;
    });
    const FitRules rules = {params.rules.iterations, params.rules.seed, false};
    Fit fit = search_pose(team, shared, pairs, rules);
    if (is_finite(fit.loss)) {
      const Pairs weighted = {planes + Pairs::kPlanes * count, count, pairs.count};
      weigh(team, pairs, Placement(fit.pose, 0), weighted,
            [&](int32_t i) { return points + 8 * items[i] + 5; });
      const Fit better = refine_pose(team, weighted, rules, fit.pose);
      if (is_finite(better.loss)) fit = better;  // a few very sure points may not fix a pose
    }
    const PoseRow row = measure_fit(team, pairs, params.rules, fit, 0);
    team.each(1, [&](int32_t) { params.rows[task] = row; });
  }

  // 0 unless the covariance is finite and positive definite.
  static DETPOST_INLINE double determinant_of(const float* covariance) {
    const double xx = covariance[0], xy = covariance[1], yy = covariance[2];
    const double determinant = xx * yy - xy * xy;
    return xx > 0 && determinant > 0 && is_finite(determinant) ? determinant : 0;
  }

  // Scales each inlier's error by the inverse of its covariance, and leaves out the rest. The
  // factor common to all keeps the inliers well within the cut-off, where the loss is quadratic.
  template <class Team, class CovarianceOf>
  static DETPOST_INLINE void weigh(Team& team, const Pairs& pairs, const Placement& place,
                                   const Pairs& weighted, CovarianceOf covariance_of) {
    const double surest = bit_cast<double>(team.least(pairs.count, [&](int32_t i) {
      const float* covariance = covariance_of(i);
      const double variance = determinant_of(covariance) / (double(covariance[0]) + covariance[2]);
      return place(pairs[i]).squared < 1 ? bit_cast<uint64_t>(variance) : bit_cast<uint64_t>(1e300);
    }));
    team.each(pairs.count, [&](int32_t i) {
      Pair pair = pairs[i];
      const float* covariance = covariance_of(i);
      const double scale = place(pair).squared < 1 ? sqrt(surest) / 4 : 0;
      const double uu = scale * sqrt(covariance[2] / determinant_of(covariance));
      const double uv = -uu * covariance[1] / covariance[2],
                   vv = scale / sqrt(double(covariance[2]));
      pair.uv = float(uu * pair.uv + uv * pair.vv);
      pair.uu = float(uu * pair.uu), pair.vv = float(vv * pair.vv);
      weighted.set(i, pair);
    });
  }
};

// For each region of a label map.
struct PosesFromMap {
  struct Params {
    PnpRules rules;
    LabelMap map;
    Strided coordinates;    // (image, y, x, channel)
    const Camera* cameras;  // (region)
    const Region* regions;
    int32_t* cells;    // for each pixel of a region
    int32_t* sampled;  // for each sample
    float* planes;     // for each sample, Pairs::kPlanes
    PoseRow* rows;
  };
  using Shared = FitScratch;

  template <class Team>
  static DETPOST_INLINE void run(Team& team, Shared& shared, const Params& params, int64_t task) {
    const Region region = params.regions[task];
    const Camera camera = params.cameras[task];
    int32_t *items = params.cells + region.first_pixel,
            *sampled = params.sampled + region.first_sample;
    sample_region(team, params.map, region, params.rules.seed, items, sampled);
    float* planes = params.planes + Pairs::kPlanes * region.first_sample;
    const Pairs pairs =
        gather_pairs(team, planes, region.samples, items, [&](int32_t i, Pair& pair) {
          const int32_t y = sampled[i] / params.map.width, x = sampled[i] - y * params.map.width;
          const Strided& map = params.coordinates;
          float point[3];
          map.values.load<3>(map.offset(region.image, y, x), map.strides[3], point);
          return make_pair(camera, params.rules, float(x), float(y), point, pair);
        });
    const FitRules rules = {params.rules.iterations, params.rules.seed, true};
    Fit fit = search_pose(team, shared, pairs, rules);
    if (is_finite(fit.loss)) fit = refine_pose(team, pairs, rules, fit.pose);
    PoseRow row = measure_fit(team, pairs, params.rules, fit, rules.depth_of(fit.pose));
    if (row.inliers) {
      const Placement place(fit.pose, rules.depth_of(fit.pose));
      team.each(pairs.count, [&](int32_t i) {
        items[i] = place(pairs[i]).squared < 1 ? sampled[items[i]] : -1;
      });
      enclose_cells(
          team, pairs.count, params.map.width, [&](int32_t i) { return items[i]; }, row.box);
    }
    team.each(1, [&](int32_t) { params.rows[task] = row; });
  }
};

}  // namespace detpost::correspond
