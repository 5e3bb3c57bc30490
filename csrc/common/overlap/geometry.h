// How much two boxes overlap, for every kind of box.
//
// A geometry (Upright, Rotated, Quad) provides:
//   Real, kColumns   the type of its arithmetic, and the columns of a box
//   shape(box)       the box made ready for the functions below
//   area, intersection, hull
//   inner bounds(shape, offset, inset)
//                    bounds that cut off at most the share `inset` of the area at each side.
//                    Two boxes whose inner bounds do not touch have at most `inset` of their summed
//                    areas in common, so their IoU is at most inset / (1 - inset).
#pragma once

#include "common/overlap/quad.h"
#include "common/overlap/rotated.h"
#include "common/overlap/upright.h"
#include "common/view.h"

namespace detpost {

// The orders are those of BOX_FORMATS and MEASURES in detpost/backend/boxes.py.
enum class BoxFormat : int32_t { kXyxy, kXywh, kCxcywh, kRotated, kQuad };
enum class Measure : int32_t { kIou, kOverSmaller, kDistanceIou };

// How a row of numbers is read as a box, and how two are compared.
struct BoxSpec {
  BoxFormat format = BoxFormat::kXyxy;
  bool wide = false;            // boxes and overlaps are float64, else float32
  float offset = 0;             // 1 with pixel_offset
  double degrees_per_unit = 1;  // takes an angle to clockwise degrees
  Measure measure = Measure::kIou;

  template <class Real>
  DETPOST_INLINE Real rounded(Real value) const {
    return wide ? value : Real(float(value));
  }
};

// The overlap of boxes that do not intersect: below every threshold and every measure's range.
constexpr float kApart = -2;

// The squared distance between the centres of two hulls, over their joint squared diagonal.
template <class Hull, class Real>
DETPOST_INLINE Real distance_penalty(const Hull& a, const Hull& b, Real offset) {
  const Real dx = ((a.x1 + a.x2) - (b.x1 + b.x2)) / 2, dy = ((a.y1 + a.y2) - (b.y1 + b.y2)) / 2;
  const Real width = greater(a.x2, b.x2) - lesser(a.x1, b.x1) + offset;
  const Real height = greater(a.y2, b.y2) - lesser(a.y1, b.y1) + offset;
  return (dx * dx + dy * dy) / (width * width + height * height);
}

template <class G>
DETPOST_INLINE typename G::Real overlap(const BoxSpec& spec, const typename G::Shape& a,
                                        const typename G::Shape& b) {
  using Real = typename G::Real;
  const Real offset = spec.offset;
  const Real common = G::intersection(a, b, offset);
  const Real area_a = G::area(a, offset), area_b = G::area(b, offset);
  const bool over_smaller = spec.measure == Measure::kOverSmaller;
  Real value = common / (over_smaller ? lesser(area_a, area_b) : area_a + area_b - common);
  if (spec.measure == Measure::kDistanceIou) {
    value -= distance_penalty(G::hull(a), G::hull(b), offset);
  }
  // Areas that overflow give NaN.
  return (common > 0) & (value == value) ? spec.rounded(lesser(value, Real(1))) : Real(kApart);
}

// The entry of an overlap matrix: 0 for boxes that are apart.
template <class G>
DETPOST_INLINE typename G::Real overlap_or_zero(const BoxSpec& spec, const typename G::Shape& a,
                                                const typename G::Shape& b) {
  const typename G::Real value = overlap<G>(spec, a, b);
  return value > kApart ? value : 0;
}

// Calls `work` with an instance of the geometry that `spec` asks for.
template <class Work>
auto with_geometry(const BoxSpec& spec, Work&& work) {
  if (spec.format == BoxFormat::kQuad) return work(Quad{});
  if (spec.format == BoxFormat::kRotated) return work(Rotated{});
  return spec.wide ? work(Upright<double>{}) : work(Upright<float>{});
}

// Turns a row of numbers into the geometry's own form, in place.
template <class G>
DETPOST_INLINE void normalise(const BoxSpec& spec, typename G::Real* box) {
  if constexpr (G::kColumns == 5) box[4] = box[4] * spec.degrees_per_unit + 0.0;  // never -0.0
  if constexpr (G::kColumns == 4) {
    if (spec.format == BoxFormat::kXyxy) return;
    const bool centred = spec.format == BoxFormat::kCxcywh;
    for (int axis = 0; axis < 2; ++axis) {
      const auto start = box[axis], size = box[axis + 2];
      box[axis] = centred ? start - size / 2 : start;
      box[axis + 2] = start + (centred ? size / 2 : size);
    }
  }
}

template <class G>
DETPOST_INLINE bool all_finite(const BoxSpec& spec, const typename G::Real* box) {
  typename G::Real zero = 0;  // or NaN, which takes only one comparison to find
  for (int i = 0; i < G::kColumns; ++i) zero *= spec.rounded(box[i]);
  return zero == 0;
}

// The shape of one row of a table of boxes. A box that is not finite gets one without area.
template <class G>
DETPOST_INLINE typename G::Shape read_shape(const BoxSpec& spec, const View& boxes, int64_t row) {
  typename G::Real box[G::kColumns];
  boxes.load<G::kColumns>(row * boxes.cell, boxes.column, box);
  normalise<G>(spec, box);
  if (!all_finite<G>(spec, box)) {
    for (int i = 0; i < G::kColumns; ++i) box[i] = G::kColumns == 4 && i < 2 ? 1 : 0;
  }
  return G::shape(box);
}

}  // namespace detpost
