#include "cpu/match/precision.h"

#include <numeric>

#include "common/detect/rank.h"
#include "cpu/threads.h"

namespace detpost::cpu {
namespace {

// Sorts by the high half. The low halves ascend to begin with.
void sort_keys(uint64_t* keys, int64_t count, std::vector<uint64_t>& spare) {
  if (count < 256) return std::sort(keys, keys + count);
  spare.resize(count);
  uint64_t *from = keys, *to = spare.data();
  for (int shift = 32; shift < 64; shift += 8, std::swap(from, to)) {
    int64_t starts[257] = {};
    for (int64_t i = 0; i < count; ++i) ++starts[(from[i] >> shift & 255) + 1];
    std::partial_sum(starts, starts + 257, starts);
    for (int64_t i = 0; i < count; ++i) to[starts[from[i] >> shift & 255]++] = from[i];
  }
}

// `precisions` has the precision at each true positive.
double area_under(std::vector<double>& precisions, int64_t positives, const double* levels,
                  int level_count) {
  const int64_t found = int64_t(precisions.size());
  for (int64_t i = found - 2; i >= 0; --i)
    precisions[i] = greater(precisions[i], precisions[i + 1]);
  if (level_count == 0) {
    return std::accumulate(precisions.begin(), precisions.end(), 0.0) / double(positives);
  }
  double sum = 0;
  int64_t at = 0;
  for (int level = 0; level < level_count; ++level) {
    while (at < found && double(at + 1) / double(positives) < levels[level]) ++at;
    if (at < found) sum += precisions[at];
  }
  return sum / level_count;
}

}  // namespace

void rank_by_class(const float* scores, const int32_t* classes, int64_t count, int64_t class_count,
                   int64_t* order, int64_t* offsets, int threads) {
  std::fill_n(offsets, class_count + 1, 0);
  for (int64_t row = 0; row < count; ++row) offsets[classes[row] + 1] += classes[row] >= 0;
  std::partial_sum(offsets, offsets + class_count + 1, offsets);
  std::vector<int64_t> next(offsets, offsets + class_count);
  uint64_t* keys = reinterpret_cast<uint64_t*>(order);
  for (int64_t row = 0; row < count; ++row) {
    if (classes[row] >= 0) keys[next[classes[row]]++] = make_key(scores[row], uint32_t(row));
  }
  threads = threads_for(threads, class_count, count * 10.0);
  std::vector<std::vector<uint64_t>> spares(threads);
  parallel_for(class_count, threads, [&](int64_t label, int worker) {
    sort_keys(keys + offsets[label], offsets[label + 1] - offsets[label], spares[worker]);
    for (int64_t i = offsets[label]; i < offsets[label + 1]; ++i) keys[i] = position_of(keys[i]);
  });
}

void average_precision(const Curves& curves, const int64_t* positives, const double* levels,
                       int level_count, double* precision, int64_t* found, int threads) {
  threads = threads_for(threads, curves.class_count, curves.offsets[curves.class_count] * 5.0);
  parallel_for(curves.class_count, threads, [&](int64_t label, int) {
    std::vector<double> precisions[kMostThresholds];
    int64_t seen = 0, skipped[kMostThresholds] = {};
    for (int64_t row = curves.offsets[label]; row < curves.offsets[label + 1]; ++row) {
      const Lanes ignored = curves.ignored_at(row);
      if (ignored == curves.all()) continue;
      ++seen;
      for (Lanes lanes = ignored; lanes; lanes &= lanes - 1) ++skipped[__builtin_ctzll(lanes)];
      for (Lanes lanes = curves.true_positive_at(row); lanes; lanes &= lanes - 1) {
        const int t = __builtin_ctzll(lanes);
        precisions[t].push_back(double(precisions[t].size() + 1) / double(seen - skipped[t]));
      }
    }
    for (int t = 0; t < curves.thresholds; ++t) {
      const int64_t cell = label * curves.thresholds + t;
      found[cell] = int64_t(precisions[t].size());
      precision[cell] =
          positives[label] ? area_under(precisions[t], positives[label], levels, level_count) : 0;
    }
  });
}

}  // namespace detpost::cpu
