// Prepared boxes whose geometry is chosen at run time, so that a kernel is compiled only once.
#pragma once

#include "common/overlap/geometry.h"

#ifdef __CUDACC__
#define DETPOST_OUTLINED __host__ __device__ __noinline__
#else
#define DETPOST_OUTLINED __attribute__((noinline))
#endif

namespace detpost {

constexpr int kMostColumns = Quad::kColumns;

DETPOST_INLINE int columns_of(const BoxSpec& spec) {
  if (spec.format == BoxFormat::kBox3d) return Prism::kColumns;
  return spec.format == BoxFormat::kQuad ? 8 : spec.format == BoxFormat::kRotated ? 5 : 4;
}

// Numbered slots that each hold one shape. Upright float32 boxes, the common case, are inlined.
struct Shapes {
  struct alignas(16) Unit {
    char bytes[16];
  };

  BoxSpec spec;
  float inset;  // of the inner bounds; see geometry.h
  Unit* units;

  static int64_t units_for(const BoxSpec& spec, int64_t slots) {
    with_geometry(spec, [&](auto geometry) {
      slots *= sizeof(typename decltype(geometry)::Shape) / sizeof(Unit);
    });
    return slots;
  }

  // Fills a slot from a row of a table, and returns the shape's inner bounds.
  DETPOST_INLINE Bounds read(int64_t slot, const View& boxes, int64_t row) const {
    return plain() ? read_as<Upright<float>>(slot, boxes, row)
                   : read_other(*this, slot, boxes, row);
  }

  DETPOST_INLINE Bounds set(int64_t slot, const double* box) const {
    return read(slot, View{box, Dtype::kFloat64, 0, 0, 0, 1}, 0);
  }

  // Exactly `overlap` of geometry.h: a float32 value, unless the boxes are wide.
  DETPOST_INLINE double overlap(int64_t a, int64_t b) const {
    return plain() ? overlap_as<Upright<float>>(a, b) : overlap_other(*this, a, b);
  }

 private:
  DETPOST_INLINE bool plain() const { return spec.format < BoxFormat::kRotated && !spec.wide; }

  template <class G>
  DETPOST_INLINE typename G::Shape& at(int64_t slot) const {
    return reinterpret_cast<typename G::Shape*>(units)[slot];
  }

  template <class G>
  DETPOST_INLINE Bounds read_as(int64_t slot, const View& boxes, int64_t row) const {
    return G::inner_bounds(at<G>(slot) = read_shape<G>(spec, boxes, row), spec.offset, inset);
  }

  template <class G>
  DETPOST_INLINE double overlap_as(int64_t a, int64_t b) const {
    return detpost::overlap<G>(spec, at<G>(a), at<G>(b));
  }

  // By value: a kernel's parameters would be copied to local memory if their address were taken.
  DETPOST_OUTLINED static Bounds read_other(Shapes all, int64_t slot, View boxes, int64_t row) {
    if (all.spec.format == BoxFormat::kBox3d) return all.read_as<Prism>(slot, boxes, row);
    if (all.spec.format == BoxFormat::kQuad) return all.read_as<Quad>(slot, boxes, row);
    if (all.spec.format == BoxFormat::kRotated) return all.read_as<Rotated>(slot, boxes, row);
    return all.read_as<Upright<double>>(slot, boxes, row);
  }

  DETPOST_OUTLINED static double overlap_other(Shapes all, int64_t a, int64_t b) {
    if (all.spec.format == BoxFormat::kBox3d) return all.overlap_as<Prism>(a, b);
    if (all.spec.format == BoxFormat::kQuad) return all.overlap_as<Quad>(a, b);
    if (all.spec.format == BoxFormat::kRotated) return all.overlap_as<Rotated>(a, b);
    return all.overlap_as<Upright<double>>(a, b);
  }
};

}  // namespace detpost
