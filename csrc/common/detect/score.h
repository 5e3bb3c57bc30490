// From a network's raw value to a candidate's score.
//
// A row's best class is the one with the highest raw value, the lowest on a tie; NaN never is.
#pragma once

#include "common/detect/head.h"
#include "common/math.h"

namespace detpost {

// What the scores of one row share.
struct RowTerms {
  float weight = 1;  // objectness
  float peak = 0;    // for softmax: the highest raw value, background included,
  float total = 1;   // and the sum of softmax_term over the classes in their order
};

template <bool kMayBeQuantised = true>
DETPOST_INLINE float row_weight(const Head& head, const Level& level, const Place& place) {
  if (!level.objectness) return 1;
  const int64_t offset = place.in(level.objectness);
  const float raw =
      kMayBeQuantised ? level.objectness.value(offset) : level.objectness.number(offset);
  return head.activation == Activation::kNone ? raw : sigmoid(raw);
}

DETPOST_INLINE float softmax_term(float raw, float peak) { return exponential(raw - peak); }

DETPOST_INLINE float class_score(Activation activation, bool geometric_mean, float raw,
                                 const RowTerms& row) {
  float score = raw;
  if (activation == Activation::kSigmoid) score = sigmoid(raw);
  if (activation == Activation::kSoftmax) score = softmax_term(raw, row.peak) / row.total;
  score *= row.weight;
  return geometric_mean ? sqrtf(score) : score;
}

DETPOST_INLINE float class_score(const Head& head, float raw, const RowTerms& row) {
  return class_score(head.activation, head.geometric_mean, raw, row);
}

// Whether no class can pass, given the score of the highest raw value. Rounding may lift a lower
// raw value a few ulp above it, and a negative weight turns the order round.
DETPOST_INLINE bool none_can_pass(float best_score, const RowTerms& row, float threshold) {
  return best_score * 1.0001f + 1e-18f < threshold && best_score >= 0 && row.weight >= 0;
}

// Whether no cell next to this one has a higher raw value in its class.
DETPOST_INLINE bool is_peak(const Level& level, const Place& place, uint32_t category) {
  const View& view = level.scores;
  const int64_t own = place.in(view) + category * view.column, width = level.grid_width;
  const int64_t column = uint32_t(place.cell) % level.grid_width;
  const float raw = view.value(own);
  DETPOST_ROLLED_LOOP
  for (int i = 0; i < 9; ++i) {
    const int64_t x = column + i % 3 - 1, away = (i / 3 - 1) * width + i % 3 - 1;
    const bool exists = x >= 0 && x < width && uint64_t(place.cell + away) < uint64_t(level.cells);
    if (exists && view.value(own + away * view.cell) > raw) return false;
  }
  return true;
}

// No raw value below this reaches the threshold. It only saves work, so it errs on the low side.
inline float raw_floor(const Head& head, float threshold) {
  if (head.activation == Activation::kSigmoid && threshold > 1e-15f) {
    const double wanted = head.geometric_mean ? double(threshold) * threshold : threshold;
    const double probability = lesser(wanted, 1.0) * 0.999;
    return float(std::log(probability / (1 - probability)));
  }
  const bool as_given = head.activation == Activation::kNone && !head.levels[0].objectness;
  return as_given && !head.geometric_mean ? threshold : -kInfinity;
}

}  // namespace detpost
