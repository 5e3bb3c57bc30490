// filter, rescale and relabel, as the last steps of writing a row. They give the bytes that
// detpost/ops/transforms gives.
#pragma once

#include <cmath>

#include "common/detect/decode.h"

namespace detpost {

// What becomes of a label, through all of a pipeline's steps.
struct LabelRule {
  int64_t label;
  int64_t shift;       // added to it
  float lowest_score;  // NaN drops every row
  int32_t refused;     // a relabel has no id for it
};

struct SizeLimits {
  bool present = false;
  double min_side = 0, max_side = 0, min_area = 0, max_area = 0;

  // For corners, or for a centre, sides and an angle.
  template <int kColumns, class Real>
  DETPOST_INLINE bool admit(const Real* box) const {
    if (!present) return true;
    const Real width = kColumns == 4 ? box[2] - box[0] : box[2];
    const Real height = kColumns == 4 ? box[3] - box[1] : box[3];
    const Real product = width * height, area = width < 0 || height < 0 ? 0 : product;
    return product == product && lesser(width, height) >= Real(min_side) &&
           greater(width, height) <= Real(max_side) && area >= Real(min_area) &&
           area <= Real(max_area);
  }
};

// The order is that of FITS in detpost/backend/steps.py.
enum class Fit : int32_t { kNone, kStretch, kTopLeft, kCentre, kRatio };

// For one image, as y and x: photograph = box * scale + shift.
struct Transform {
  double photograph[2], scale[2], shift[2];
  bool valid;
};

struct Rescale {
  Fit fit = Fit::kNone;
  bool unit = false;  // boxes are fractions of the network's input
  bool clip = false;
  bool rounded = false;  // a letterbox's sides were rounded, so each axis has its own gain
  View photograph;
  View input;      // its height and width or, for kRatio, the scale; absent if it plays no part
  View others[2];  // sizes that play no part, but must be valid

  DETPOST_INLINE explicit operator bool() const { return fit != Fit::kNone; }

  DETPOST_INLINE Transform of(int64_t image) const {
    Transform to = {{}, {}, {}, true};
    const auto size = [&](const View& view, int axis) {
      const double value = view ? view.real(image * view.image + axis * view.column) : 1;
      to.valid &= value > 0 && is_finite(value);
      return value;
    };
    double sides[2];
    for (int axis = 0; axis < 2; ++axis) {
      to.photograph[axis] = size(photograph, axis), sides[axis] = size(input, axis);
      size(others[0], axis), size(others[1], axis);
    }
    const double ratio = fit == Fit::kRatio
                             ? sides[0]
                             : lesser(sides[0] / to.photograph[0], sides[1] / to.photograph[1]);
    for (int axis = 0; axis < 2; ++axis) {
      const double resized = rint(to.photograph[axis] * ratio);
      const double gain = rounded ? greater(resized, 1.0) / to.photograph[axis] : ratio;
      to.scale[axis] = fit == Fit::kStretch ? to.photograph[axis] / sides[axis]
                                            : (unit ? sides[axis] : 1) / gain;
      if (fit == Fit::kCentre) to.shift[axis] = -floor((sides[axis] - resized) / 2) / gain;
    }
    return to;
  }

  // A rotated box is scaled evenly. Sizes that are not valid give NaN.
  template <int kColumns, class Real>
  DETPOST_INLINE void move(const Transform& to, Real* box) const {
    for (int i = 0; i < kColumns / 2 * 2; ++i) {
      const int axis = 1 - i % 2;
      double value = double(box[i]) * to.scale[axis];
      if (kColumns != 5 || i < 2) value += to.shift[axis];
      if (clip) value = lesser(value > 0 ? value : 0, to.photograph[axis]);
      box[i] = to.valid ? one_nan(Real(value)) : Real(__builtin_nanf(""));
    }
  }

  // For x, y and a score. Three zeros are an absent point, which stays so.
  DETPOST_INLINE void move_keypoint(const Transform& to, float* point) const {
    const bool absent = point[0] == 0 && point[1] == 0 && point[2] == 0;
    for (int i = 0; i < 2; ++i) {
      double value = double(point[i]) * to.scale[1 - i] + to.shift[1 - i];
      if (clip) value = lesser(value <= 0 ? 0 : value, to.photograph[1 - i]);
      point[i] = absent ? 0 : float(value);
    }
  }
};

enum class Fate { kKept, kDropped, kRefused };

struct Steps {
  SizeLimits before, after;  // the rescale
  Rescale rescale;
  const LabelRule* rules = nullptr;  // by ascending label
  int32_t rule_count = 0;
  LabelRule other_labels = {0, 0, -kInfinity, false};
  bool drops = false;  // whether any row can be dropped or refused, or lie beyond the cap
  int64_t cap = INT64_MAX;

  DETPOST_INLINE const LabelRule& rule_of(int64_t label) const {
    int32_t low = 0, high = rule_count;
    if (label >= 0 && label < rule_count && rules[label].label == label) return rules[label];
    while (low < high) {
      const int32_t middle = (low + high) / 2;
      if (rules[middle].label == label) return rules[middle];
      rules[middle].label < label ? low = middle + 1 : high = middle;
    }
    return other_labels;
  }

  DETPOST_INLINE Transform transform_of(int64_t image) const {
    return rescale ? rescale.of(image) : Transform{{}, {}, {}, true};
  }

  // Leaves the row's box, in the result's type, and its label.
  template <class G, class Real>
  DETPOST_INLINE Fate apply(const Transform& transform, const Decoded<G>& decoded, float score,
                            Real* box, int64_t& label) const {
    for (int i = 0; i < G::kColumns; ++i) box[i] = Real(decoded.box[i]);
    bool kept = before.admit<G::kColumns>(box);
    if (rescale) rescale.move<G::kColumns>(transform, box);
    const LabelRule& rule = rule_of(decoded.label);
    label = int64_t(uint64_t(decoded.label) + uint64_t(rule.shift));
    kept = kept && after.admit<G::kColumns>(box) && score >= rule.lowest_score;
    return rule.refused ? Fate::kRefused : kept ? Fate::kKept : Fate::kDropped;
  }

  template <class G>
  DETPOST_INLINE Fate fate_of(const Head& head, const Transform& transform, int64_t image,
                              Key key) const {
    Decoded<G> decoded = {};
    decode<G>(head, image, key, decoded);
    double wide[G::kColumns];
    float narrow[G::kColumns];
    int64_t label;
    return head.spec.wide ? apply(transform, decoded, score_of(key), wide, label)
                          : apply(transform, decoded, score_of(key), narrow, label);
  }
};

}  // namespace detpost
