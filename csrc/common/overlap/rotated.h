// Rotated rectangles, in float64 throughout. See geometry.h for what a geometry provides.
#pragma once

#include "common/math.h"
#include "common/overlap/upright.h"

namespace detpost {

struct Rotated {
  using Real = double;
  static constexpr int kColumns = 5;

  struct alignas(16) Shape {
    double x, y, half_width, half_height, cosine, sine;
  };

  // From cx, cy, w, h and clockwise degrees.
  DETPOST_INLINE static Shape shape(const double* box) {
    const Direction direction = direction_of(box[4]);
    return {box[0], box[1], box[2] / 2, box[3] / 2, direction.cosine, direction.sine};
  }

  DETPOST_INLINE static Upright<double>::Shape hull(const Shape& box, double scale = 1) {
    const double cosine = magnitude(box.cosine), sine = magnitude(box.sine);
    const double dx = (box.half_width * cosine + box.half_height * sine) * scale;
    const double dy = (box.half_width * sine + box.half_height * cosine) * scale;
    return {box.x - dx, box.y - dy, box.x + dx, box.y + dy};
  }

  DETPOST_INLINE static double area(const Shape& box, double) {
    return box.half_width > 0 && box.half_height > 0 ? 4 * box.half_width * box.half_height : 0;
  }

  // A rectangle's area thins out towards the edges of its hull, so a strip of the hull holds no
  // more than its share.
  DETPOST_INLINE static Bounds inner_bounds(const Shape& box, double, double inset) {
    if (!(area(box, 0) > 0)) return Bounds::nowhere();
    const auto inner = hull(box, 1 + 1e-9 - 2 * inset);
    return Bounds::of(inner.x1, inner.y1, inner.x2, inner.y2);
  }

  DETPOST_INLINE static double intersection(const Shape& a, const Shape& b, double) {
    const double area_a = area(a, 0), area_b = area(b, 0);
    if (!(area_a > 0 && area_b > 0)) return 0;
    // A fixed order makes the result symmetric. The smaller box's frame bounds the rounding error.
    bool a_first = area_a < area_b;
    if (area_a == area_b) {
      const double keys_a[] = {a.x, a.y, a.half_width, a.half_height, a.cosine, a.sine};
      const double keys_b[] = {b.x, b.y, b.half_width, b.half_height, b.cosine, b.sine};
      int order = 0;
      for (int i = 5; i >= 0; --i)
        order = keys_a[i] == keys_b[i] ? order : keys_a[i] < keys_b[i] ? 1 : -1;
      if (order == 0) return area_a;
      a_first = order > 0;
    }
    const Shape frame = a_first ? a : b, other = a_first ? b : a;
    return lesser(area_inside(frame, other), lesser(area_a, area_b));
  }

  // 1 - the Hellinger distance of two Gaussians with the boxes' means and covariances (Llerena and
  // others, 2021). The covariances here are three times the true ones.
  DETPOST_INLINE static double prob_iou(const Shape& a, const Shape& b) {
    struct Covariance {
      double xx, yy, xy;
      DETPOST_INLINE double determinant() const { return xx * yy - xy * xy; }
    };
    const auto of = [](const Shape& box) {
      const double along = box.half_width * box.half_width,
                   across = box.half_height * box.half_height;
      const double cosines = box.cosine * box.cosine, sines = box.sine * box.sine;
      return Covariance{along * cosines + across * sines, along * sines + across * cosines,
                        (along - across) * box.cosine * box.sine};
    };
    const Covariance one = of(a), other = of(b);
    const Covariance mean = {(one.xx + other.xx) / 2, (one.yy + other.yy) / 2,
                             (one.xy + other.xy) / 2};
    const double dx = a.x - b.x, dy = a.y - b.y, spread = mean.determinant();
    const double apart =
        3 * (mean.yy * dx * dx + mean.xx * dy * dy - 2 * mean.xy * dx * dy) / (8 * spread);
    // Close to 0, the root below would magnify the error of a float32.
    const double near = apart < 1e-3 ? 1 - apart + apart * apart / 2 : exponential(float(-apart));
    const double common = near * sqrt(sqrt(one.determinant() * other.determinant()) / spread);
    return 1 - sqrt(greater(1 - common, 0.0));
  }

 private:
  // Seen from `frame`, which is then upright, press the other outline into it. What lay outside
  // now runs along the frame's sides and encloses nothing. No intersection point is ever sorted
  // or compared, so the area is continuous in the corners.
  DETPOST_INLINE static double area_inside(const Shape& frame, const Shape& other) {
    const double dx = other.x - frame.x, dy = other.y - frame.y;
    const double x = dx * frame.cosine + dy * frame.sine, y = dy * frame.cosine - dx * frame.sine;
    const double cosine = other.cosine * frame.cosine + other.sine * frame.sine;
    const double sine = other.sine * frame.cosine - other.cosine * frame.sine;
    const double w = frame.half_width, h = frame.half_height;
    const double ux = other.half_width * cosine, uy = other.half_width * sine;
    const double vx = -other.half_height * sine, vy = other.half_height * cosine;

    // A separating side gives exactly 0.
    const double c = magnitude(cosine), s = magnitude(sine);
    if ((magnitude(x) >= w + magnitude(ux) + magnitude(vx)) |
        (magnitude(y) >= h + magnitude(uy) + magnitude(vy)) |
        (magnitude(x * cosine + y * sine) >= other.half_width + w * c + h * s) |
        (magnitude(y * cosine - x * sine) >= other.half_height + w * s + h * c)) {
      return 0;
    }

    const double xs[] = {x - ux - vx, x + ux - vx, x + ux + vx, x - ux + vx};
    const double ys[] = {y - uy - vy, y + uy - vy, y + uy + vy, y - uy + vy};
    const double next_xs[] = {xs[1], xs[2], xs[3], xs[0]}, next_ys[] = {ys[1], ys[2], ys[3], ys[0]};
    double areas[4];
    DETPOST_SIMD_LOOP
    for (int i = 0; i < 4; ++i) {
      const double from = clamp(xs[i], -w, w), to = clamp(next_xs[i], -w, w);
      const double slope = (next_ys[i] - ys[i]) / (from == to ? 1 : next_xs[i] - xs[i]);
      const double mean =
          mean_clamped(ys[i] + slope * (from - xs[i]), ys[i] + slope * (to - xs[i]), h);
      areas[i] = (to - from) * mean;
    }
    return magnitude(0.0 + areas[0] + areas[1] + areas[2] + areas[3]);
  }

  // The mean of clamp(y, -limit, limit) as y runs evenly from a to b.
  DETPOST_INLINE static double mean_clamped(double a, double b, double limit) {
    const double low = lesser(a, b), high = greater(a, b);
    const double from = clamp(low, -limit, limit), to = clamp(high, -limit, limit);
    const double integral = (to - from) * (from + to) / 2 + ((high - to) - (from - low)) * limit;
    return from == to ? from : integral / (high - low);
  }
};

}  // namespace detpost
