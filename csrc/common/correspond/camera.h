// From pixels to rays, through a pinhole camera and OpenCV's model of a lens.
#pragma once

#include "common/correspond/p3p.h"

namespace detpost::correspond {

struct Camera {
  double fx, skew, px, fy, py;
  double k1, k2, p1, p2, k3, k4, k5, k6;

  DETPOST_INLINE bool distorts() const {
    return k1 != 0 || k2 != 0 || p1 != 0 || p2 != 0 || k3 != 0 || k4 != 0 || k5 != 0 || k6 != 0;
  }

  DETPOST_INLINE Vector distorted(double x, double y) const {
    const double r2 = x * x + y * y;
    const double radial =
        (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)));
    return {x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
            y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y), 1};
  }

  // The ray through a pixel, at z = 1. False where Newton's method cannot undo the lens.
  DETPOST_INLINE bool ray_through(double column, double row, Vector& ray) const {
    const double y = (row - py) / fy;
    const Vector seen = ray = {(column - px - skew * y) / fx, y, 1};
    if (!distorts()) return is_finite(float(squared(ray)));
    constexpr double kStep = 1e-7;
    for (int round = 0; round < 20; ++round) {
      const Vector here = distorted(ray.x, ray.y), error = seen - here;
      if (squared(error) < 1e-16) return true;
      const Vector across = 1 / kStep * (distorted(ray.x + kStep, ray.y) - here);
      const Vector down = 1 / kStep * (distorted(ray.x, ray.y + kStep) - here);
      const double determinant = across.x * down.y - across.y * down.x;
      if (!(determinant > 0)) return false;  // the lens folds the image over
      ray.x += (error.x * down.y - error.y * down.x) / determinant;
      ray.y += (error.y * across.x - error.x * across.y) / determinant;
    }
    return false;
  }
};

}  // namespace detpost::correspond
