// Upright boxes. See geometry.h for what a geometry provides.
#pragma once

#include "common/overlap/bounds.h"

namespace detpost {

template <class T>
struct Upright {
  using Real = T;
  static constexpr int kColumns = 4;

  struct alignas(16) Shape {
    T x1, y1, x2, y2;
  };

  DETPOST_INLINE static Shape shape(const T* box) { return {box[0], box[1], box[2], box[3]}; }

  DETPOST_INLINE static Shape hull(const Shape& box) { return box; }

  DETPOST_INLINE static T area(const Shape& box, T offset) {
    const T width = box.x2 - box.x1 + offset, height = box.y2 - box.y1 + offset;
    return (width > 0) & (height > 0) ? width * height : T(0);
  }

  DETPOST_INLINE static T intersection(const Shape& a, const Shape& b, T offset) {
    const Shape common = {greater(a.x1, b.x1), greater(a.y1, b.y1), lesser(a.x2, b.x2),
                          lesser(a.y2, b.y2)};
    return area(common, offset);
  }

  // Otherwise the IoU of a box of this area is too coarse for a search to rely on.
  DETPOST_INLINE static bool is_precise(T area) { return (area > T(1e-30)) & (area < T(1e38)); }

  // Free of branches, so that loops over it are vectorised.
  DETPOST_INLINE static Bounds inner_bounds(const Shape& box, T offset, T inset) {
    const T size = area(box, offset);
    const T slack = offset * T(1e-6);  // adding the offset rounds a thin box's side
    const bool precise = is_precise(size);
    const T dx = (precise ? inset * (box.x2 - box.x1 + offset) : 0) - slack;
    const T dy = (precise ? inset * (box.y2 - box.y1 + offset) : 0) - slack;
    const Bounds inner =
        Bounds::of(box.x1 + dx, box.y1 + dy, box.x2 + (offset - dx), box.y2 + (offset - dy));
    const Bounds none = Bounds::nowhere();
    const bool real = size > 0;
    return {real ? inner.x1 : none.x1, real ? inner.y1 : none.y1, real ? inner.x2 : none.x2,
            real ? inner.y2 : none.y2};
  }
};

}  // namespace detpost
