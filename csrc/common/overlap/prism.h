// 3D boxes: a rotated footprint between two heights. See geometry.h for what a geometry provides.
//
// Two prisms' IoU by volume is at most that of their footprints. So `area`, `hull` and
// `inner_bounds`, on which searches run, are those of the footprint.
#pragma once

#include "common/overlap/rotated.h"

namespace detpost {

struct Prism {
  using Real = double;
  static constexpr int kColumns = 7;

  struct alignas(16) Shape {
    Rotated::Shape footprint;
    double bottom, top;
  };

  // From the centre's x, y and z, length, width, height, and yaw in radians from x towards y.
  DETPOST_INLINE static Shape shape(const double* box) {
    return between(box, box[2] - box[5] / 2, box[2] + box[5] / 2);
  }

  // The box's footprint at other heights.
  DETPOST_INLINE static Shape between(const double* box, double bottom, double top) {
    const double yaw = magnitude(box[6]) < 1e300 ? box[6] : 0;  // or its degrees would overflow
    const double footprint[] = {box[0], box[1], top > bottom ? box[3] : 0, box[4],
                                yaw * (180 / kPi)};
    return {Rotated::shape(footprint), bottom, top};
  }

  // A square about the box's centre, which touches those of all centres within `radius`.
  DETPOST_INLINE static Shape around_centre(const double* box, double radius) {
    const double half = box[3] > 0 && box[4] > 0 ? radius / 2 : 0;
    return {{box[0], box[1], half, half, 1, 0}, 0, 1};
  }

  DETPOST_INLINE static Upright<double>::Shape hull(const Shape& box) {
    return Rotated::hull(box.footprint);
  }

  DETPOST_INLINE static double area(const Shape& box, double) {
    return Rotated::area(box.footprint, 0);
  }

  DETPOST_INLINE static double volume(const Shape& box) {
    return area(box, 0) * (box.top - box.bottom);
  }

  DETPOST_INLINE static Bounds inner_bounds(const Shape& box, double, double inset) {
    return Rotated::inner_bounds(box.footprint, 0, inset);
  }

  // A volume.
  DETPOST_INLINE static double intersection(const Shape& a, const Shape& b, double) {
    const double height = lesser(a.top, b.top) - greater(a.bottom, b.bottom);
    return height > 0 ? Rotated::intersection(a.footprint, b.footprint, 0) * height : 0;
  }

  // Between the centres, seen from above.
  DETPOST_INLINE static double distance(const Shape& a, const Shape& b) {
    const double dx = a.footprint.x - b.footprint.x, dy = a.footprint.y - b.footprint.y;
    return sqrt(dx * dx + dy * dy);
  }
};

}  // namespace detpost
