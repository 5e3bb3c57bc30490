// Quadrilaterals in either winding, in float64. See geometry.h for what a geometry provides.
#pragma once

#include "common/overlap/upright.h"

namespace detpost {

struct Quad {
  using Real = double;
  static constexpr int kColumns = 8;

  struct alignas(16) Shape {
    double x[4], y[4];
  };

  DETPOST_INLINE static Shape shape(const double* box) {
    return {{box[0], box[2], box[4], box[6]}, {box[1], box[3], box[5], box[7]}};
  }

  DETPOST_INLINE static Upright<double>::Shape hull(const Shape& box) {
    Upright<double>::Shape hull = {box.x[0], box.y[0], box.x[0], box.y[0]};
    for (int i = 1; i < 4; ++i) {
      hull = {lesser(hull.x1, box.x[i]), lesser(hull.y1, box.y[i]), greater(hull.x2, box.x[i]),
              greater(hull.y2, box.y[i])};
    }
    return hull;
  }

  DETPOST_INLINE static double area(const Shape& box, double) {
    const double* x = box.x;
    const double* y = box.y;
    return magnitude((x[2] - x[0]) * (y[3] - y[1]) - (x[3] - x[1]) * (y[2] - y[0])) / 2;
  }

  // The whole hull: a quadrilateral's area may all lie near one edge of it.
  DETPOST_INLINE static Bounds inner_bounds(const Shape& box, double, double) {
    if (!(area(box, 0) > 0)) return Bounds::nowhere();
    const auto outer = hull(box);
    return Bounds::of(outer.x1, outer.y1, outer.x2, outer.y2);
  }

  DETPOST_INLINE static double intersection(const Shape& a, const Shape& b, double) {
    const double smaller = lesser(area(a, 0), area(b, 0));
    if (!(smaller > 0)) return 0;
    // A fixed order makes the result symmetric: the last coordinate that differs decides it.
    // Written as a sum, since with a chain of ?: GCC 12 chose other orders in some callers.
    int order = 0;
    for (int i = 3; i >= 0; --i) {
      order = 2 * order + (a.y[i] < b.y[i]) - (a.y[i] > b.y[i]);
      order = 2 * order + (a.x[i] < b.x[i]) - (a.x[i] > b.x[i]);
    }
    if (order == 0) return smaller;
    const Shape first = order > 0 ? a : b, second = order > 0 ? b : a;
    return lesser(common_area(first, second), smaller);
  }

 private:
  struct Edge {
    double left, right, height, slope, sign;  // `height` is y at x = left

    DETPOST_INLINE double at(double x) const { return height + slope * (x - left); }
  };

  DETPOST_INLINE static Edge edge(const Shape& box, int i, double origin) {
    const int next = (i + 1) % 4;
    const double run = box.x[next] - box.x[i], slope = (box.y[next] - box.y[i]) / (run ? run : 1);
    return run > 0 ? Edge{box.x[i], box.x[next], box.y[i] - origin, slope, 1}
                   : Edge{box.x[next], box.x[i], box.y[next] - origin, slope, -1};
  }

  // Two intervals [a, b] and [c, d] share (|a - d| + |b - c| - |a - c| - |b - d|) / 2. Integrating
  // that over x gives a signed sum of the areas between each edge of one outline and each of the
  // other. It needs no convexity, so a slightly dented label gets the right answer too.
  DETPOST_INLINE static double common_area(const Shape& a, const Shape& b) {
    Edge others[4];
    for (int j = 0; j < 4; ++j) others[j] = edge(b, j, a.y[0]);
    double sum = 0, scale = 0;
    for (int i = 0; i < 4; ++i) {
      const Edge own = edge(a, i, a.y[0]);
      for (const Edge& other : others) {
        const double from = greater(own.left, other.left), to = lesser(own.right, other.right);
        if (!(from < to)) continue;
        const double p = own.at(from) - other.at(from), q = own.at(to) - other.at(to);
        const double ends = magnitude(p) + magnitude(q);
        const double between = (to - from) * ((p < 0) == (q < 0) ? ends : (p * p + q * q) / ends);
        sum += own.sign * other.sign * between;
        scale += between;
      }
    }
    // For outlines that are apart the terms cancel, but for their rounding errors.
    return magnitude(sum) > 1e-12 * scale ? magnitude(sum) / 4 : 0;
  }
};

}  // namespace detpost
