// What lets matrix NMS pass over most pairs of a pile: a bound on the IoU of many upright boxes.
#pragma once

#include <limits>

#include "common/overlap/geometry.h"

namespace detpost {

// No other measure is bounded by IoU.
inline bool has_box_ranges(const BoxSpec& spec) {
  return spec.format < BoxFormat::kRotated &&
         (spec.measure == Measure::kIou || spec.measure == Measure::kDistanceIou);
}

// The least and the greatest value of each side, over some boxes with area.
template <class Real>
struct BoxRange {
  using G = Upright<Real>;
  using Box = typename G::Shape;

  Box low = {kInfinity, kInfinity, kInfinity, kInfinity};
  Box high = {-kInfinity, -kInfinity, -kInfinity, -kInfinity};

  DETPOST_INLINE void add(const BoxRange& other) {
    low = {lesser(low.x1, other.low.x1), lesser(low.y1, other.low.y1), lesser(low.x2, other.low.x2),
           lesser(low.y2, other.low.y2)};
    high = {greater(high.x1, other.high.x1), greater(high.y1, other.high.y1),
            greater(high.x2, other.high.x2), greater(high.y2, other.high.y2)};
  }

  // A box that is compared with many ranges.
  struct Probe {
    Box box;
    Real offset, area;
    Real margin;  // more than the rounding errors of two IoUs; 1 where those are not small

    DETPOST_INLINE Probe(const Box& box, Real offset)
        : box(box), offset(offset), area(G::area(box, offset)) {
      const bool precise =
          area > Real(1e-20) && area < Real(1e20) && box.x1 <= box.x2 && box.y1 <= box.y2;
      margin = precise ? 32 * std::numeric_limits<Real>::epsilon() : 1;
    }

    // Moving a side towards that of this box never lowers their IoU, so none of the range's boxes
    // overlaps it more than `nearest` does. That is inside out if the range has none.
    DETPOST_INLINE float most_overlap(const BoxRange& range) const {
      const Box &low = range.low, &high = range.high;
      const Box nearest = {
          greater(lesser(box.x1, high.x1), low.x1), greater(lesser(box.y1, high.y1), low.y1),
          lesser(greater(box.x2, low.x2), high.x2), lesser(greater(box.y2, low.y2), high.y2)};
      const Real common = G::intersection(nearest, box, offset);
      const Real bound = common / (G::area(nearest, offset) + area - common) + margin;
      return !(common > 0) ? 0 : bound < 1 ? float(bound) : 1;
    }
  };
};

}  // namespace detpost
