// A vector's lanes are resampled data sets. A lane's sums are its own and in a fixed order, so the
// result does not depend on the vector width.
#include <cmath>

#include "cpu/buffer.h"
#include "cpu/match/precision.h"
#include "cpu/simd.h"
#include "cpu/threads.h"

DETPOST_TARGET_BEGIN
namespace {

inline Floats as_floats(Ints counts) { return __builtin_convertvector(counts, Floats); }

// How far along the recall axis `found` objects reach, in units of which it has `steps`, or 1.
inline Floats reach(Ints found, Floats positives, int steps) {
  if (steps == 0) return as_floats(found) / positives;
  // The half keeps a recall that lies exactly on a level from being rounded below it.
  const Floats level = (as_floats(found) * float(steps) + 0.5f) / positives;
  return as_floats(__builtin_convertvector(level, Ints));
}

// A class's curves, so that the work for each data set has no branch. Most rows are false positives
// at every threshold, and one running total of the rows serves all thresholds.
struct ClassCurves {
  struct Row {
    int32_t image, slot;  // the running total is stored in the slot, where the last row stays
  };
  struct TruePositive {
    int32_t image, slot;
    int32_t ignored_before;
  };

  std::vector<Row> rows;  // those that count at some threshold, up to the last true positive
  std::vector<TruePositive> true_positives[kMostThresholds];
  std::vector<int32_t> ignored[kMostThresholds];  // the images of the rows that it leaves out
  int32_t slots = 0;

  void read(const Curves& curves, const int32_t* images, int64_t label) {
    size_t needed = 0;
    for (int64_t row = curves.offsets[label]; row < curves.offsets[label + 1]; ++row) {
      const Lanes left_out = curves.ignored_at(row), matched = curves.true_positive_at(row);
      if (left_out == curves.all()) continue;
      rows.push_back({images[row], slots});
      for (Lanes lanes = left_out; lanes; lanes &= lanes - 1) {
        ignored[__builtin_ctzll(lanes)].push_back(images[row]);
      }
      for (Lanes lanes = matched; lanes; lanes &= lanes - 1) {
        const int t = __builtin_ctzll(lanes);
        true_positives[t].push_back({images[row], slots, int32_t(ignored[t].size())});
      }
      if (matched) ++slots, needed = rows.size();
    }
    rows.resize(needed);
  }
};

struct Scratch {
  Buffer<Ints> weights, seen, skipped;
};

Floats curve_area(const ClassCurves& curves, int t, Scratch& scratch, Floats positives,
                  const Resampling& params) {
  const Ints *weights = scratch.weights.data(), *seen = scratch.seen.data();
  const auto& true_positives = curves.true_positives[t];
  Ints found{};
  for (const auto& row : true_positives) found += weights[row.image];
  if (params.recall) return as_floats(found) / positives;

  Ints* skipped = scratch.skipped.room(curves.ignored[t].size() + 1);
  skipped[0] = Ints{};
  for (size_t i = 0; i < curves.ignored[t].size(); ++i) {
    skipped[i + 1] = skipped[i] + weights[curves.ignored[t][i]];
  }
  // Backwards, the best precision so far is the best at this recall or beyond.
  Floats best{}, area{}, right = reach(found, positives, params.steps);
  for (auto row = true_positives.rbegin(); row != true_positives.rend(); ++row) {
    const Floats counted = as_floats(seen[row->slot] - skipped[row->ignored_before]);
    best = higher(best, as_floats(found) / higher(counted, splat(1.0f)));
    found -= weights[row->image];
    const Floats left = reach(found, positives, params.steps);
    area += best * (right - left);
    right = left;
  }
  return params.steps == 0 ? area : (area + best) / float(params.steps + 1);
}

void resample_lanes(const std::vector<ClassCurves>& classes, int thresholds,
                    const Resampling& params, int64_t first, Scratch& scratch, float* values) {
  // Side by side, these data sets' weights stay in the cache.
  const int lanes = int(std::min<int64_t>(kLanes, params.resamples - first));
  Ints* weights = scratch.weights.room(params.image_count);
  for (int64_t image = 0; image < params.image_count; ++image) {
    Floats own{};
    memcpy(&own, params.weights + image * params.resamples + first, lanes * sizeof(float));
    weights[image] = __builtin_convertvector(own, Ints);
  }
  for (size_t label = 0; label < classes.size(); ++label) {
    const ClassCurves& curves = classes[label];
    Ints positives{}, total{};
    for (int64_t i = params.object_offsets[label]; i < params.object_offsets[label + 1]; ++i) {
      positives += weights[params.object_images[i]];
    }
    Ints* seen = scratch.seen.room(curves.slots);
    for (const auto& row : curves.rows) seen[row.slot] = total += weights[row.image];
    Floats sum{};
    for (int t = 0; t < thresholds; ++t) {
      sum += curve_area(curves, t, scratch, higher(as_floats(positives), splat(1.0f)), params);
    }
    for (int lane = 0; lane < lanes; ++lane) {
      values[label * params.resamples + first + lane] =
          positives[lane] ? sum[lane] / float(thresholds) : NAN;
    }
  }
}

}  // namespace

void resample(const Curves& curves, const Resampling& params, float* values, int threads) {
  const double rows = double(curves.offsets[curves.class_count]);
  std::vector<ClassCurves> classes(curves.class_count);
  parallel_for(curves.class_count, threads_for(threads, curves.class_count, rows * 10),
               [&](int64_t label, int) { classes[label].read(curves, params.images, label); });

  const int64_t tasks = divide_up(params.resamples, kLanes);
  threads = threads_for(threads, tasks, rows * tasks * 2);
  std::vector<Scratch> scratch(threads);
  parallel_for(tasks, threads, [&](int64_t task, int worker) {
    resample_lanes(classes, curves.thresholds, params, task * kLanes, scratch[worker], values);
  });
}

DETPOST_TARGET_END
