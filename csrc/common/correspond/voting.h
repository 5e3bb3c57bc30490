// Keypoints from direction fields, in which each pixel of an object points at each keypoint.
//
// A keypoint is first the crossing of two pixels' rays at which most pixels point (Peng and others,
// PVNet, 2019). It is then fitted to the angles by which the pixels miss it.
#pragma once

#include "common/correspond/regions.h"

namespace detpost::correspond {

constexpr int kMostInstances = 64;

// Written for each of a region's `max_instances` objects. One that is absent has no samples.
struct Instance {
  int32_t first, samples;  // among the region's
  float box[4];
};

struct Keypoint {
  float x, y;
  float score;          // the share of the object's pixels that point at it; 0 if not found
  float covariance[3];  // xx, xy, yy
};

struct VotingParams {
  LabelMap map;
  Strided field;           // (image, y, x, channel)
  int64_t class_channels;  // from one class's channels to the next, or 0 if they are shared
  int32_t keypoint_count, centre_keypoint;
  int32_t max_instances, min_pixels, iterations;
  float inlier_threshold;  // a cosine
  float chance;            // the share of all directions that pass it
  bool y_first;
  uint64_t seed;

  const Region* regions;
  int32_t* cells;       // for each pixel of a region
  int32_t* sampled;     // for each sample
  int32_t* owned;       // for each sample: the cells again, object by object
  float* planes;        // for each sample and keypoint, 4
  Instance* instances;  // (region, instance)
  Keypoint* keypoints;  // (region, instance, keypoint)
};

// A pixel and its unit direction, which is zero if it has none.
struct Ray {
  float x, y, along_x, along_y;

  DETPOST_INLINE bool points_at(float to_x, float to_y, float cosine) const {
    const float dx = to_x - x, dy = to_y - y, ahead = along_x * dx + along_y * dy;
    return (ahead > 0) & (ahead * ahead > cosine * cosine * (dx * dx + dy * dy));
  }
};

DETPOST_INLINE Ray ray_of(const VotingParams& params, const Region& region, int32_t cell,
                          int32_t keypoint) {
  const int32_t y = cell / params.map.width, x = cell - y * params.map.width;
  const int64_t step = params.field.strides[3];
  const int64_t channel = region.label * params.class_channels + 2 * keypoint;
  float given[2];
  params.field.values.load<2>(params.field.offset(region.image, y, x) + channel * step, step,
                              given);
  const float u = params.y_first ? given[1] : given[0], v = params.y_first ? given[0] : given[1];
  const float squared = u * u + v * v;
  if (!(squared > 1e-30f && is_finite(squared))) return {float(x), float(y), 0, 0};
  const float scale = 1 / sqrtf(squared);
  return {float(x), float(y), u * scale, v * scale};
}

// Rays as four arrays, one after the other.
struct Rays {
  float* planes;
  int64_t count;

  DETPOST_INLINE Ray operator[](int64_t i) const {
    return {planes[i], planes[count + i], planes[2 * count + i], planes[3 * count + i]};
  }
  DETPOST_INLINE void set(int64_t i, const Ray& ray) const {
    planes[i] = ray.x, planes[count + i] = ray.y;
    planes[2 * count + i] = ray.along_x, planes[3 * count + i] = ray.along_y;
  }
};

// The cosine of twice the inliers' angle, up to 80 degrees. The fit looks this far.
DETPOST_INLINE float wider_cosine(float cosine) { return greater(2 * cosine * cosine - 1, 0.17f); }

// Where two of the rays, drawn for this hypothesis, cross ahead of both.
DETPOST_INLINE bool propose_crossing(const Rays& rays, uint64_t seed, int32_t hypothesis,
                                     Keypoint& point) {
  const Ray a = rays[random_below(seed, 2 * uint64_t(hypothesis), rays.count)];
  const Ray b = rays[random_below(seed, 2 * uint64_t(hypothesis) + 1, rays.count)];
  const float sine = a.along_x * b.along_y - a.along_y * b.along_x;
  if (!(magnitude(sine) > 1e-3f)) return false;
  const float dx = b.x - a.x, dy = b.y - a.y;
  const float along_a = (dx * b.along_y - dy * b.along_x) / sine;
  const float along_b = (dx * a.along_y - dy * a.along_x) / sine;
  point.x = a.x + along_a * a.along_x, point.y = a.y + along_a * a.along_y;
  return along_a > 0 && along_b > 0;
}

// Gauss-Newton on the sines of the misses, with Tukey's weights. Least squares on the distances
// to the rays would be biased towards the pixels, since their errors grow with the distance.
template <class Team>
DETPOST_INLINE Keypoint fit_angles(Team& team, const Rays& rays, float cosine, Keypoint point) {
  constexpr int kMostSteps = 12;
  constexpr float kNear = 10;  // pixels. Closer ones would dominate, and are least to be trusted.
  const float wide = wider_cosine(cosine), per_cut_off = 1 / (1 - wide * wide);
  bool settled = false;
  for (int step = 0;; ++step) {
    const float to_x = point.x, to_y = point.y;
    const Sums<8> sums = team.sum(rays.count, [=](int32_t i) {
      const Ray ray = rays[i];
      const float dx = to_x - ray.x, dy = to_y - ray.y, squared = dx * dx + dy * dy;
      const float ahead = ray.along_x * dx + ray.along_y * dy;
      const float miss = ray.along_x * dy - ray.along_y * dx, inverse = 1 / (squared + 1e-12f);
      const float sine_squared = miss * miss * inverse;
      const float close = ahead > 0 ? closeness(sine_squared * per_cut_off) : 0;
      const float weight = close * close, damped = weight / (squared + kNear * kNear);
      const float curvature = damped * inverse, pull = damped * miss * sqrtf(inverse);
      return Sums<8>{{curvature * dy * dy, -curvature * dx * dy, curvature * dx * dx, pull * dy,
                      -pull * dx, weight, weight * sine_squared,
                      ray.points_at(to_x, to_y, cosine) ? 1.0f : 0.0f}};
    });
    const double xx = sums[0], xy = sums[1], yy = sums[2], determinant = xx * yy - xy * xy;
    if (!(determinant > 1e-6 * (xx + yy) * (xx + yy))) return {};  // the rays are parallel
    if (settled || step == kMostSteps) {
      const double variance = greater(double(sums[6]) / sums[5], 1e-8) / determinant;
      return {point.x,
              point.y,
              sums[7] / float(rays.count),
              {float(variance * yy), float(-variance * xy), float(variance * xx)}};
    }
    const double dx = (yy * sums[3] - xy * sums[4]) / determinant;
    const double dy = (xx * sums[4] - xy * sums[3]) / determinant;
    const double length = sqrt(dx * dx + dy * dy), distance = sqrt(sums[5] / (xx + yy));
    const double share = length > distance / 2 ? distance / 2 / length : 1;
    point.x += float(share * dx), point.y += float(share * dy);
    settled = length < 1e-4 * distance;
  }
}

// Hypotheses are compared on `kJudges` of the rays, which `judges` has room for.
template <int kJudges, class Team>
DETPOST_INLINE Keypoint locate_keypoint(Team& team, const VotingParams& params, const Rays& rays,
                                        int32_t hypotheses, float* judges) {
  if (rays.count < 2) return {};
  const Rays sample = {judges, kJudges};
  const int32_t used = lesser<int64_t>(kJudges, rays.count);
  team.each(kJudges, [&](int32_t i) {
    sample.set(i, i < used ? rays[spread_pick(params.seed, i, used, rays.count)] : Ray{});
  });
  const float cosine = params.inlier_threshold;
  const uint64_t best = team.least(hypotheses, [&](int32_t hypothesis) {
    Keypoint point;
    if (!propose_crossing(rays, params.seed, hypothesis, point)) return ~uint64_t(0);
    int32_t votes = 0;
    for (int32_t i = 0; i < kJudges; ++i) votes += sample[i].points_at(point.x, point.y, cosine);
    return uint64_t(kJudges - votes) << 32 | uint32_t(hypothesis);
  });
  if (best == ~uint64_t(0)) return {};
  Keypoint point = {};
  propose_crossing(rays, params.seed, int32_t(uint32_t(best)), point);
  return fit_angles(team, rays, cosine, point);
}

// For each region: samples its pixels, and shares them out among its objects.
struct FindInstances {
  using Params = VotingParams;
  static constexpr int kJudges = 1024;
  struct Shared {
    float judges[4 * kJudges];
    float centres[kMostInstances][2];
  };

  template <class Team>
  static DETPOST_INLINE void run(Team& team, Shared& shared, const Params& params, int64_t task) {
    const Region region = params.regions[task];
    int32_t *cells = params.cells + region.first_pixel, *owned = params.owned + region.first_sample;
    Instance* instances = params.instances + task * params.max_instances;
    if (params.max_instances == 1) {
      sample_region(team, params.map, region, params.seed, cells, owned);
      return team.each(1, [&](int32_t) { instances[0] = {0, region.samples, {}}; });
    }
    int32_t* sampled = params.sampled + region.first_sample;
    sample_region(team, params.map, region, params.seed, cells, sampled);
    const int32_t found = find_centres(team, shared, params, region, sampled, owned);

    int32_t* owners = cells;
    team.each(region.samples, [&](int32_t i) {
      owners[i] =
          owner(shared, found, params, ray_of(params, region, sampled[i], params.centre_keypoint));
    });
    for (int32_t instance = 0, first = 0; instance < params.max_instances; ++instance) {
      const int32_t count = team.select(
          instance < found, region.samples,
          [&](int32_t, int32_t i) { return owners[i] == instance; },
          [&](int32_t rank, int32_t, int32_t i) { owned[first + rank] = sampled[i]; });
      team.each(1, [&](int32_t) { instances[instance] = {first, count, {}}; });
      first += count;
    }
  }

  // The nearest of the centres that the ray points at, generously judged; else -1.
  static DETPOST_INLINE int32_t owner(const Shared& shared, int32_t found, const Params& params,
                                      const Ray& ray) {
    const float cosine = wider_cosine(params.inlier_threshold);
    int32_t nearest = -1;
    float least = kInfinity;
    for (int32_t i = 0; i < found; ++i) {
      const float x = shared.centres[i][0], y = shared.centres[i][1];
      const float squared = (x - ray.x) * (x - ray.x) + (y - ray.y) * (y - ray.y);
      if (ray.points_at(x, y, cosine) && squared < least) nearest = i, least = squared;
    }
    return nearest;
  }

  // One at a time, each among the pixels that point at no earlier one.
  template <class Team>
  static DETPOST_INLINE int32_t find_centres(Team& team, Shared& shared, const Params& params,
                                             const Region& region, const int32_t* sampled,
                                             int32_t* left) {
    const auto to_centre = [&](int32_t cell) {
      return ray_of(params, region, cell, params.centre_keypoint);
    };
    int32_t found = 0;
    for (; found < params.max_instances; ++found) {
      const int32_t count = team.select(
          1, region.samples,
          [&](int32_t, int32_t i) {
            return owner(shared, found, params, to_centre(sampled[i])) < 0;
          },
          [&](int32_t rank, int32_t, int32_t i) { left[rank] = sampled[i]; });
      const Rays rays = {params.planes + 4 * params.keypoint_count * region.first_sample, count};
      team.each(count, [&](int32_t i) { rays.set(i, to_centre(left[i])); });
      const Keypoint centre =
          locate_keypoint<kJudges>(team, params, rays, 4 * params.iterations, shared.judges);
      // Outliers meet somewhere too. An object needs clearly more votes than they would give.
      const double by_chance = lesser(1.5 * params.chance, 0.5) * count;
      const double beyond = double(centre.score) * count - by_chance;
      if (beyond <= 4 * sqrt(by_chance)) break;
      if (found && beyond * region.pixels <= double(params.min_pixels) * region.samples) break;
      team.each(1, [&](int32_t) {
        shared.centres[found][0] = centre.x, shared.centres[found][1] = centre.y;
      });
    }
    return found;
  }
};

DETPOST_INLINE Rays rays_of(const VotingParams& params, const Region& region,
                            const Instance& instance, int32_t keypoint) {
  const int64_t before = (region.first_sample + instance.first) * params.keypoint_count;
  return {params.planes + 4 * (before + int64_t(keypoint) * instance.samples), instance.samples};
}

// For each keypoint of each object.
struct VoteKeypoints {
  using Params = VotingParams;
  static constexpr int kJudges = 256;
  struct Shared {
    float judges[4 * kJudges];
  };

  template <class Team>
  static DETPOST_INLINE void run(Team& team, Shared& shared, const Params& params, int64_t task) {
    const int64_t object = task / params.keypoint_count;
    const int32_t keypoint = task % params.keypoint_count;
    const Region region = params.regions[object / params.max_instances];
    const Instance instance = params.instances[object];
    const int32_t* cells = params.owned + region.first_sample + instance.first;
    const Rays rays = rays_of(params, region, instance, keypoint);
    team.each(instance.samples,
              [&](int32_t i) { rays.set(i, ray_of(params, region, cells[i], keypoint)); });
    const Keypoint point =
        locate_keypoint<kJudges>(team, params, rays, params.iterations, shared.judges);
    team.each(1, [&](int32_t) { params.keypoints[task] = point; });
  }
};

// For each object: the box of the pixels that point at most of the keypoints that were found.
struct EncloseVoters {
  using Params = VotingParams;
  struct Shared {};

  template <class Team>
  static DETPOST_INLINE void run(Team& team, Shared&, const Params& params, int64_t object) {
    const Region region = params.regions[object / params.max_instances];
    Instance instance = params.instances[object];
    int32_t* cells = params.owned + region.first_sample + instance.first;
    const Keypoint* points = params.keypoints + object * params.keypoint_count;
    const float cosine = wider_cosine(params.inlier_threshold);
    team.each(instance.samples, [&](int32_t i) {
      int32_t found = 0, agreed = 0;
      for (int32_t k = 0; k < params.keypoint_count; ++k) {
        const Ray ray = rays_of(params, region, instance, k)[i];
        found += points[k].score > 0;
        agreed += (points[k].score > 0) & ray.points_at(points[k].x, points[k].y, cosine);
      }
      if (3 * agreed < 2 * found || !found) cells[i] = -1;
    });
    const auto cell_of = [&](int32_t i) { return cells[i]; };
    if (!enclose_cells(team, instance.samples, params.map.width, cell_of, instance.box))
      instance.samples = 0;
    team.each(1, [&](int32_t) { params.instances[object] = instance; });
  }
};

}  // namespace detpost::correspond
