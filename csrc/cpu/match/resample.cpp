#include "cpu/match/resample.h"

#include "cpu/simd.h"
#include "cpu/threads.h"

DETPOST_TARGET_BEGIN
namespace {

constexpr int8_t kFalseAlarm = 0, kHit = 1;

inline Floats larger(Floats a, Floats b) {
  return Floats((Ints(a) & (a > b)) | (Ints(b) & ~(a > b)));
}

inline Floats as_floats(Ints counts) { return __builtin_convertvector(counts, Floats); }

// How far along the recall axis `hits` reach, in units of which the axis has `steps`, or 1.
inline Floats reach(Floats hits, Floats positives, int steps) {
  if (steps == 0) return hits / positives;
  // The half keeps a recall that lies exactly on a level from being rounded below it.
  const Floats level = (hits * float(steps) + 0.5f) / positives;
  return as_floats(__builtin_convertvector(level, Ints));
}

// One curve for each lane, from its hits and false alarms. A lane's sums are its own and in a
// fixed order, so the result does not depend on the vector width.
Floats average_precision(const std::vector<int64_t>& counted, const std::vector<int64_t>& hits,
                         const int32_t* weights, Floats positives, int steps) {
  Ints seen{}, found{};
  for (const int64_t image : counted) seen += load<Ints>(weights + image);
  for (const int64_t place : hits) found += load<Ints>(weights + counted[place]);

  // Backwards, the best precision so far is the best at this recall or beyond.
  Floats best{}, area{}, right = reach(as_floats(found), positives, steps);
  int64_t row = int64_t(counted.size()) - 1;
  for (auto place = hits.rbegin(); place != hits.rend(); ++place) {
    for (; row > *place; --row) seen -= load<Ints>(weights + counted[row]);
    best = larger(best, as_floats(found) / larger(as_floats(seen), splat(1.0f)));
    found -= load<Ints>(weights + counted[row]);
    const Floats left = reach(as_floats(found), positives, steps);
    area += best * (right - left);
    right = left;
  }
  return steps == 0 ? area : (area + best) / float(steps + 1);
}

void add_class(const Resampling& params, int64_t label, float* sums) {
  std::vector<int64_t> counted, hits;  // offsets into the weights; places among the counted
  for (int64_t threshold = 0; threshold < params.thresholds; ++threshold) {
    const int8_t* outcomes = params.outcomes + threshold * params.offsets[params.classes];
    counted.clear();
    hits.clear();
    for (int64_t row = params.offsets[label]; row < params.offsets[label + 1]; ++row) {
      if (outcomes[row] == kHit) hits.push_back(int64_t(counted.size()));
      if (outcomes[row] == kHit || outcomes[row] == kFalseAlarm) {
        counted.push_back(params.images[row] * params.resamples);
      }
    }
    if (hits.empty()) continue;
    counted.resize(hits.back() + 1);
    for (int64_t lane = 0; lane < params.resamples; lane += kLanes) {
      const int64_t cell = label * params.resamples + lane;
      const Floats positives = larger(load<Floats>(params.positives + cell), splat(1.0f));
      const Floats value =
          average_precision(counted, hits, params.weights + lane, positives, params.steps);
      store(load<Floats>(sums + cell) + value, sums + cell);
    }
  }
}

}  // namespace

void resampled_precision(const Resampling& params, int threads, float* sums) {
  constexpr double kNanosecondsPerOutcome = 0.1;
  const double outcomes =
      double(params.offsets[params.classes]) * params.thresholds * params.resamples;
  parallel_for(params.classes,
               threads_for(threads, params.classes, outcomes * kNanosecondsPerOutcome),
               [&](int64_t label, int) { add_class(params, label, sums); });
}

DETPOST_TARGET_END
