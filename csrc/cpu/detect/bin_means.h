// Distances from bins, a vector of sides at a time and once for each row that is examined. They go
// into a table, from which the plan then decodes as from a head without bins.
#pragma once

#include <algorithm>
#include <utility>

#include "common/detect/engine.h"
#include "cpu/buffer.h"
#include "cpu/simd.h"

DETPOST_TARGET_BEGIN

class BinMeans {
 public:
  // The plan to decode this image with. `given` must outlive its use.
  const PlanSpec& restart(const PlanSpec& given, int64_t image) {
    const Head& head = given.head;
    const bool suits =
        head.decoder == Decoder::kDense && head.dense.bins > 1 && head.dense.bins <= kMostBins;
    head_ = suits ? &head : nullptr;
    if (!suits) return given;
    image_ = image;
    table_ = means_.room(4 * head.rows);
    std::fill_n(known_.room(head.rows / 32 + 1), head.rows / 32 + 1, 0);
    plan_ = given;
    plan_.head.dense.bins = 1;
    for (int i = 0; i < head.level_count; ++i) {
      Level& level = plan_.head.levels[i];
      level.coordinates = {table_ + 4 * int64_t(level.first_row),
                           Dtype::kFloat32,
                           0,
                           4 * int64_t(level.anchors_per_cell),
                           4,
                           1};
    }
    return plan_;
  }

  // Call before decoding these candidates.
  void prepare(const Key* keys, size_t count) {
    if (!head_) return;
    uint32_t rows[kRows];
    int waiting = 0;
    for (size_t i = 0; i < count; ++i) {
      const uint32_t row = rows[waiting] = position_of(keys[i]) / head_->classes;
      uint32_t& known = known_.data()[row / 32];
      waiting += ~known >> row % 32 & 1;
      known |= 1u << row % 32;
      if (waiting == kRows) fill(rows, std::exchange(waiting, 0));
    }
    if (waiting) fill(rows, waiting);
  }

 private:
  static constexpr int kMostBins = 32, kRows = 16, kSides = 4 * kRows;

  // The arithmetic is that of `mean_bins`, in its order.
  void fill(const uint32_t* rows, int count) {
    const int bins = head_->dense.bins, sides = int(divide_up(4 * count, kLanes)) * kLanes;
    alignas(64) float raw[kMostBins][kSides];
    for (int i = 0; i < sides / 4; ++i) {
      const uint32_t row = rows[std::min(i, count - 1)];
      const Level& level = head_->level_of(row);
      const View& view = level.coordinates;
      int64_t offset = place_of(level, image_, row - level.first_row).in(view), step = view.column;
      float widened[4 * kMostBins];
      const float* values = view.dtype == Dtype::kFloat32
                                ? view.as<float>() + offset
                                : read_run(view, offset, std::exchange(step, 1), 4 * bins, widened);
      const int64_t side = bins * step;
      for (int bin = 0; bin < bins; ++bin, values += step)
        store(Four{values[0], values[side], values[2 * side], values[3 * side]}, raw[bin] + 4 * i);
    }
    alignas(64) float totals[kSides] = {}, sums[kSides] = {};
    for (int i = 0; i < sides; i += kLanes) {
      Floats peak = splat(-kInfinity);
      for (int bin = 0; bin < bins; ++bin) peak = higher(load<Floats>(raw[bin] + i), peak);
      for (int bin = 0; bin < bins; ++bin)
        store(higher(splat(kLowestExponent), load<Floats>(raw[bin] + i) - peak), raw[bin] + i);
    }
    for (int bin = 0; bin < bins; ++bin) {
#pragma omp simd
      for (int i = 0; i < sides; ++i) {
        const float term = exponential_in_range(raw[bin][i]);
        totals[i] += term, sums[i] += float(bin) * term;
      }
    }
    for (int i = 0; i < count; ++i)
      store(load<Four>(sums + 4 * i) / load<Four>(totals + 4 * i), table_ + 4 * int64_t(rows[i]));
  }

  const Head* head_ = nullptr;  // with its bins; null if the table is not in use
  int64_t image_ = 0;
  PlanSpec plan_;
  float* table_ = nullptr;
  Buffer<float> means_;
  Buffer<uint32_t> known_;  // a bit for each row
};

DETPOST_TARGET_END
