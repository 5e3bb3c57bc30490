// The poses at which three model points lie on three rays.
//
// The points' depths solve three quadratic equations, one for each side of the triangle. Two
// homogeneous combinations of them are conics; some mix of those is a pair of lines (Finsterwalder;
// Persson and Nordberg, Lambda Twist, 2018), and each line meets a conic twice.
#pragma once

#include <cmath>

#include "common/correspond/team.h"

namespace detpost::correspond {

struct Vector {
  double x, y, z;

  DETPOST_INLINE double operator[](int i) const { return i == 0 ? x : i == 1 ? y : z; }
};

DETPOST_INLINE Vector operator+(Vector a, Vector b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
DETPOST_INLINE Vector operator-(Vector a, Vector b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
DETPOST_INLINE Vector operator*(double k, Vector a) { return {k * a.x, k * a.y, k * a.z}; }
DETPOST_INLINE double dot(Vector a, Vector b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
DETPOST_INLINE double squared(Vector a) { return dot(a, a); }
DETPOST_INLINE Vector unit(Vector a) { return 1 / sqrt(squared(a)) * a; }
DETPOST_INLINE Vector cross(Vector a, Vector b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// By rows.
struct Matrix {
  Vector x, y, z;

  DETPOST_INLINE Vector operator[](int i) const { return i == 0 ? x : i == 1 ? y : z; }
};

DETPOST_INLINE Matrix operator+(Matrix a, Matrix b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
DETPOST_INLINE Matrix operator*(double k, Matrix a) { return {k * a.x, k * a.y, k * a.z}; }
DETPOST_INLINE Vector operator*(Matrix a, Vector v) {
  return {dot(a.x, v), dot(a.y, v), dot(a.z, v)};
}
DETPOST_INLINE Matrix transposed(Matrix a) {
  return {{a.x.x, a.y.x, a.z.x}, {a.x.y, a.y.y, a.z.y}, {a.x.z, a.y.z, a.z.z}};
}
DETPOST_INLINE Matrix operator*(Matrix a, Matrix b) {
  const Matrix columns = transposed(b);
  return {columns * a.x, columns * a.y, columns * a.z};
}
DETPOST_INLINE double dot(Matrix a, Matrix b) {
  return dot(a.x, b.x) + dot(a.y, b.y) + dot(a.z, b.z);
}
DETPOST_INLINE Matrix cofactors(Matrix a) {
  return {cross(a.y, a.z), cross(a.z, a.x), cross(a.x, a.y)};
}
// The matrix of the cross product with `v`.
DETPOST_INLINE Matrix crossing(Vector v) {
  return {{0, -v.z, v.y}, {v.z, 0, -v.x}, {-v.y, v.x, 0}};
}

DETPOST_INLINE int largest_of(double a, double b, double c) {
  return a >= b && a >= c ? 0 : b >= c ? 1 : 2;
}

// A model point X lies at rotation * (X - pivot) + centre. Turning about a point of the object
// keeps rotation and translation apart, wherever the model's origin is.
struct Pose {
  Matrix rotation;
  Vector pivot, centre;
};

// Orthonormal rows: along the first side of a triangle, across it, and normal to it.
DETPOST_INLINE Matrix frame_of(const Matrix& corners) {
  const Vector along = unit(corners.y - corners.x);
  const Vector normal = unit(cross(along, corners.z - corners.x));
  return {along, cross(normal, along), normal};
}

// Mixes two conics into a degenerate one. `other` is the one that has the smaller part in it.
DETPOST_INLINE Matrix degenerate_mix(Matrix a, Matrix b, Matrix& other) {
  const Matrix of_a = cofactors(a), of_b = cofactors(b);
  double cubic[4] = {dot(a.x, of_a.x), dot(of_a, b), dot(of_b, a), dot(b.x, of_b.x)};
  // det(a + t b) and det(t a + b) are equal at t = 1 and opposite at -1: one has a root between.
  const bool swapped = (cubic[0] + cubic[1] + cubic[2] + cubic[3] > 0) ==
                       (cubic[0] - cubic[1] + cubic[2] - cubic[3] > 0);
  const auto value = [&](double t) {
    return swapped ? cubic[3] + t * (cubic[2] + t * (cubic[1] + t * cubic[0]))
                   : cubic[0] + t * (cubic[1] + t * (cubic[2] + t * cubic[3]));
  };
  const bool rises = value(1) > 0;
  double root = 0, reach = 0.5;
  for (int halving = 0; halving < 48; ++halving, reach *= 0.5)
    root += (value(root) > 0) == rises ? -reach : reach;
  other = swapped ? a : b;
  return (swapped ? b : a) + root * other;
}

constexpr int kMostSolutions = 4;

// Returns how many `poses` it wrote. `rays` and `points` have a row for each corner. Where noise
// has made a double solution complex, it gives the nearest real one.
DETPOST_INLINE int solve_p3p(const Matrix& rays, const Matrix& points, Pose* poses) {
  const Matrix ahead = {unit(rays.x), unit(rays.y), unit(rays.z)};
  const double xy = squared(points.x - points.y), xz = squared(points.x - points.z);
  const double yz = squared(points.y - points.z), all = xy + xz + yz;
  if (!(squared(cross(points.y - points.x, points.z - points.x)) > 1e-7 * all * all)) return 0;
  const double cos_xy = dot(ahead.x, ahead.y), cos_xz = dot(ahead.x, ahead.z);
  const double cos_yz = dot(ahead.y, ahead.z);
  const Matrix side_xy = {{1, -cos_xy, 0}, {-cos_xy, 1, 0}, {}};
  const Matrix side_xz = {{1, 0, -cos_xz}, {}, {-cos_xz, 0, 1}};
  const Matrix side_yz = {{}, {0, 1, -cos_yz}, {0, -cos_yz, 1}};
  Matrix conic;
  const Matrix pair = degenerate_mix(yz / all * side_xy + -xy / all * side_yz,
                                     yz / all * side_xz + -xz / all * side_yz, conic);

  // With p where the lines l and m cross, pair + crossing(p) is the outer product of l and m.
  const Matrix minors = -1.0 * cofactors(pair);
  const int strongest = largest_of(minors.x.x, minors.y.y, minors.z.z);
  if (!(minors[strongest][strongest] > 0)) return 0;
  const Vector meeting = 1 / sqrt(minors[strongest][strongest]) * minors[strongest];
  const Matrix product = pair + crossing(meeting);
  const Matrix model_frame = frame_of(points);
  const Vector u = unit(meeting);
  int count = 0;
  for (int line = 0; line < 2; ++line) {
    const Matrix rows = line ? transposed(product) : product;
    const Vector v =
        unit(cross(u, rows[largest_of(squared(rows.x), squared(rows.y), squared(rows.z))]));
    const double a = dot(u, conic * u), b = dot(u, conic * v), c = dot(v, conic * v);
    const double root = sqrt(greater(b * b - a * c, 0.0)), q = b < 0 ? root - b : -root - b;
    for (int solution = 0; solution < (root > 0 ? 2 : 1); ++solution) {
      Vector depths =
          (root > 0 ? solution : magnitude(c) > magnitude(a)) ? c * u + q * v : q * u + a * v;
      const double scale = sqrt(all / dot(depths, (side_xy + side_xz + side_yz) * depths));
      depths = (depths.x < 0 ? -scale : scale) * depths;
      if (!(depths.x > 0 && depths.y > 0 && depths.z > 0)) continue;
      const Matrix seen = {depths.x * ahead.x, depths.y * ahead.y, depths.z * ahead.z};
      poses[count++] = {transposed(frame_of(seen)) * model_frame,
                        1.0 / 3 * (points.x + points.y + points.z),
                        1.0 / 3 * (seen.x + seen.y + seen.z)};
    }
  }
  return count;
}

}  // namespace detpost::correspond
