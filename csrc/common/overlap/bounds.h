// Upright bounds, on which every spatial search runs whatever the geometry.
#pragma once

#include "common/portable.h"

namespace detpost {

// Closed intervals. Rounding never reorders two numbers, so bounds that touch before they are
// rounded to float32 still touch after.
struct alignas(16) Bounds {
  float x1, y1, x2, y2;

  DETPOST_INLINE static Bounds nowhere() { return {kInfinity, kInfinity, -kInfinity, -kInfinity}; }

  template <class Real>
  DETPOST_INLINE static Bounds of(Real x1, Real y1, Real x2, Real y2) {
    const Real far = Real(1e30f);  // keeps sizes finite
    return {float(clamp(x1, -far, far)), float(clamp(y1, -far, far)), float(clamp(x2, -far, far)),
            float(clamp(y2, -far, far))};
  }

  DETPOST_INLINE bool empty() const { return !(x1 <= x2); }

  DETPOST_INLINE bool touches(const Bounds& other) const {
    return (x1 <= other.x2) & (other.x1 <= x2) & (y1 <= other.y2) & (other.y1 <= y2);
  }

  // The longer side, but never so small that a cell of this size has an index beyond 2^20.
  DETPOST_INLINE float size() const {
    const float distance = greater(greater(-x1, x2), greater(-y1, y2));
    return greater(greater(x2 - x1, y2 - y1), greater(distance * 0x1p-20f, 1e-30f));
  }
};

// An area as searches compare it: within the range where float32 is precise.
template <class Real>
DETPOST_INLINE float search_area(Real area) {
  return float(clamp(area, Real(1e-30f), Real(1e30f)));
}

// IoU is at most the smaller area over the larger.
DETPOST_INLINE bool areas_too_unlike(float smaller, float larger, float iou) {
  return smaller < larger * iou;
}

// floor(log2(x)) + 127, for a positive normal x.
DETPOST_INLINE int biased_exponent(float x) { return int(bit_cast<uint32_t>(x) >> 23); }

// There is a grid for each exponent of a float32. Its cells have a side of 2^(level - 127).
constexpr int kGridLevels = 256;

DETPOST_INLINE float cells_per_unit(int level) {
  return bit_cast<float>(uint32_t(254 - level) << 23);
}

// Mixes a label and a segment into 32 bits. Equal groups get equal tags.
DETPOST_INLINE uint32_t group_tag(int64_t label, uint32_t segment = 0) {
  return uint32_t((uint64_t(label) * 0x9e3779b97f4a7c15) >> 32) + segment * 0x85ebca6b;
}

// Hashes a grid cell of a group. Use the high bits.
DETPOST_INLINE uint32_t cell_hash(int32_t x, int32_t y, int level, uint32_t tag) {
  const uint32_t mixed =
      uint32_t(x) * 0x9e3779b1 + uint32_t(y) * 0xc2b2ae35 + uint32_t(level) * 0x27d4eb2f + tag;
  return (mixed ^ (mixed >> 15)) * 0x2c1b3c6d;
}

}  // namespace detpost
