// How much two boxes overlap, for every kind of box.
//
// A geometry (Upright, Rotated, Quad, Prism) provides:
//   Real, kColumns   the type of its arithmetic, and the columns of a box
//   shape(box)       the box made ready for the functions below
//   area, intersection, hull
//   inner bounds(shape, offset, inset)
//                    bounds that cut off at most the share `inset` of the area at each side.
//                    Two boxes whose inner bounds do not touch have at most `inset` of their summed
//                    areas in common, so their IoU is at most inset / (1 - inset).
#pragma once

#include "common/overlap/prism.h"
#include "common/overlap/quad.h"
#include "common/overlap/rotated.h"
#include "common/overlap/upright.h"
#include "common/view.h"

namespace detpost {

// The orders are those of BOX_FORMATS and MEASURES in detpost/backend/boxes.py.
enum class BoxFormat : int32_t { kXyxy, kXywh, kCxcywh, kRotated, kQuad, kBox3d };
enum class Measure : int32_t { kIou, kOverSmaller, kDistanceIou, kOverFirst, kCloseness, kProbIou };

// How a row of numbers is read as a box, and how two are compared.
struct BoxSpec {
  BoxFormat format = BoxFormat::kXyxy;
  bool wide = false;            // boxes and overlaps are float64, else float32
  float offset = 0;             // 1 with pixel_offset
  double degrees_per_unit = 1;  // takes an angle to clockwise degrees
  Measure measure = Measure::kIou;
  bool footprints = false;  // 3D boxes are compared as seen from above
  double radius = 0;        // their closeness falls from 1 to 0 as their centres get this far apart

  template <class Real>
  DETPOST_INLINE Real rounded(Real value) const {
    return wide ? value : Real(float(value));
  }
};

// The overlap of boxes that do not intersect: below every threshold and every measure's range.
constexpr float kApart = -2;

template <class G>
constexpr bool kIsSolid = G::kColumns == Prism::kColumns;

// What an intersection is a part of: the box's area or, in 3D, its volume.
template <class G>
DETPOST_INLINE typename G::Real content(const typename G::Shape& box, typename G::Real offset) {
  if constexpr (kIsSolid<G>) {
    return G::volume(box);
  } else {
    return G::area(box, offset);
  }
}

// The squared distance between the centres of two hulls, over their joint squared diagonal.
template <class G>
DETPOST_INLINE typename G::Real distance_penalty(const BoxSpec& spec, const typename G::Shape& one,
                                                 const typename G::Shape& other) {
  using Real = typename G::Real;
  const auto a = G::hull(one), b = G::hull(other);
  const Real offset = spec.offset;
  const Real dx = ((a.x1 + a.x2) - (b.x1 + b.x2)) / 2, dy = ((a.y1 + a.y2) - (b.y1 + b.y2)) / 2;
  const Real width = greater(a.x2, b.x2) - lesser(a.x1, b.x1) + offset;
  const Real height = greater(a.y2, b.y2) - lesser(a.y1, b.y1) + offset;
  Real distance = dx * dx + dy * dy, diagonal = width * width + height * height;
  if constexpr (kIsSolid<G>) {
    const Real dz = ((one.bottom + one.top) - (other.bottom + other.top)) / 2;
    const Real rise = greater(one.top, other.top) - lesser(one.bottom, other.bottom);
    if (!spec.footprints) distance += dz * dz, diagonal += rise * rise;
  }
  return distance / diagonal;
}

template <class G>
DETPOST_INLINE typename G::Real overlap(const BoxSpec& spec, const typename G::Shape& a,
                                        const typename G::Shape& b) {
  using Real = typename G::Real;
  const Real offset = spec.offset;
  if constexpr (kIsSolid<G>) {
    if (spec.measure == Measure::kCloseness) {
      const Real distance = G::distance(a, b);
      const bool near = distance <= spec.radius && G::area(a, 0) > 0 && G::area(b, 0) > 0;
      return near ? spec.rounded(1 - distance / spec.radius) : Real(kApart);
    }
  }
  const Real common = G::intersection(a, b, offset);
  if constexpr (G::kColumns == Rotated::kColumns) {
    if (spec.measure == Measure::kProbIou) {
      const Real value = common > 0 ? G::prob_iou(a, b) : Real(kApart);
      return value == value ? spec.rounded(value) : Real(kApart);
    }
  }
  const Real size_a = content<G>(a, offset), size_b = content<G>(b, offset);
  const Real whole = spec.measure == Measure::kOverSmaller ? lesser(size_a, size_b)
                     : spec.measure == Measure::kOverFirst ? size_a
                                                           : size_a + size_b - common;
  Real value = common / whole;
  if (spec.measure == Measure::kDistanceIou) value -= distance_penalty<G>(spec, a, b);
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
  if (spec.format == BoxFormat::kBox3d) return work(Prism{});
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

// The shape of a finite box in the geometry's own form, as `spec` compares it.
template <class G>
DETPOST_INLINE typename G::Shape shape_of(const BoxSpec& spec, const typename G::Real* box) {
  if constexpr (kIsSolid<G>) {
    if (spec.measure == Measure::kCloseness) return G::around_centre(box, spec.radius);
    if (spec.footprints) return G::between(box, 0, 1);
  }
  return G::shape(box);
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
  return shape_of<G>(spec, box);
}

}  // namespace detpost
