// Which candidates survive: thresholds, caps and the suppression test.
#pragma once

#include "common/detect/decode.h"

namespace detpost {

constexpr int64_t kNoLimit = INT64_MAX;

// The share of their summed areas that two boxes of this IoU have in common.
DETPOST_INLINE float common_share(float iou) { return iou / (1 + iou); }

// Far more than rounding changes that share, for upright boxes whose areas are precise.
constexpr float kRoundingMargin = 1e-5f;

struct Rule {
  float score_threshold = -kInfinity;
  int64_t top_n = kNoLimit;  // candidates examined
  int64_t cap = kNoLimit;    // boxes kept in an image
  bool top_n_per_level = false;
  bool suppress_per_level = false;  // implies top_n_per_level

  bool suppress = false;
  bool inclusive = false;
  bool class_agnostic = false;
  double iou_threshold = 1;
  double eta = 1;
  // Labels, in ascending order, with thresholds of their own.
  const int64_t* threshold_labels = nullptr;
  const double* thresholds = nullptr;
  int threshold_count = 0;
  double lowest_threshold = 0;  // of all of them, and however far eta takes it

  template <class Real>
  DETPOST_INLINE Real threshold_of(const BoxSpec& spec, int64_t label) const {
    const int at = count_below(threshold_labels, threshold_count, label);
    const bool listed = at < threshold_count && threshold_labels[at] == label;
    return Real(spec.rounded(listed ? thresholds[at] : iou_threshold));
  }

  // The threshold after one more box is kept.
  template <class Real>
  DETPOST_INLINE Real adapted(const BoxSpec& spec, Real threshold) const {
    return threshold > Real(0.5) ? spec.rounded(threshold * Real(spec.rounded(eta))) : threshold;
  }

  // Boxes that are apart never do, since kApart is below every threshold.
  template <class Real>
  DETPOST_INLINE bool suppresses(Real overlap, Real threshold) const {
    return inclusive ? overlap >= threshold : overlap > threshold;
  }

  // No box suppresses another at an IoU below this, with room for rounding errors.
  DETPOST_INLINE float safe_iou(const BoxSpec& spec) const {
    const bool at_most_iou = spec.measure == Measure::kIou || spec.measure == Measure::kDistanceIou;
    return at_most_iou ? greater(float(lowest_threshold) - 1e-3f, 0.f) : 0;
  }

  // Only boxes whose inner bounds touch can suppress each other, and inner bounds are far smaller
  // than boxes: 18% of each side at a threshold of 0.7.
  DETPOST_INLINE float inner_inset(const BoxSpec& spec) const {
    return common_share(safe_iou(spec));
  }
};

}  // namespace detpost
