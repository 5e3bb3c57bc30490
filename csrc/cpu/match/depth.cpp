#include "cpu/match/depth.h"

#include <algorithm>
#include <cmath>

namespace detpost::cpu {
namespace {

struct Vector {
  double x, y, z;
};

Vector cross(const Vector& a, const Vector& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

double dot(const Vector& a, const Vector& b) { return a.x * b.x + a.y * b.y + a.z * b.z; }

// The first column and row whose samples are not before a vertex. A triangle's pixels run from
// the least of its corners' up to the greatest.
struct Cell {
  int32_t x, y;
};

constexpr int32_t kBehind = -1;

int32_t first_sample(double position, int64_t size) {
  const double sample = std::min(std::max(0.0, position - 0.5), double(size));  // NaN gives 0
  const int32_t whole = int32_t(sample);
  return whole + (whole < sample);
}

}  // namespace

// Edge functions in homogeneous coordinates need no clipping at the camera's plane, and two
// triangles compute the same value on their common edge, so no pixel falls between them.
DepthWindow::DepthWindow(const Mesh& mesh, const double* m, int64_t height, int64_t width)
    : left(width), top(height), right(0), bottom(0) {
  std::vector<Vector> places(mesh.vertex_count);
  std::vector<Cell> cells(mesh.vertex_count);
  int64_t behind = 0;
  for (int64_t i = 0; i < mesh.vertex_count; ++i) {
    const Vector point{mesh.vertices[3 * i], mesh.vertices[3 * i + 1], mesh.vertices[3 * i + 2]};
    auto row = [&](int r) { return dot({m[r], m[r + 1], m[r + 2]}, point) + m[r + 3]; };
    const Vector p = places[i] = {row(0), row(4), row(8)};
    if (p.z > 0) {
      const Cell cell =
          cells[i] = {first_sample(p.x / p.z, width), first_sample(p.y / p.z, height)};
      left = std::min<int64_t>(left, cell.x), right = std::max<int64_t>(right, cell.x);
      top = std::min<int64_t>(top, cell.y), bottom = std::max<int64_t>(bottom, cell.y);
    } else {
      cells[i] = {kBehind, kBehind};
      ++behind;
    }
  }
  if (behind == mesh.vertex_count) return;
  if (behind) left = top = 0, right = width, bottom = height;
  depths_.resize((right - left) * (bottom - top));

  for (const int64_t* t = mesh.triangles; t < mesh.triangles + 3 * mesh.triangle_count; t += 3) {
    const Cell ca = cells[t[0]], cb = cells[t[1]], cc = cells[t[2]];
    int64_t x1 = std::min(std::min(ca.x, cb.x), cc.x), x2 = std::max(std::max(ca.x, cb.x), cc.x);
    int64_t y1 = std::min(std::min(ca.y, cb.y), cc.y), y2 = std::max(std::max(ca.y, cb.y), cc.y);
    if ((x1 == x2) | (y1 == y2)) continue;
    if (x1 == kBehind) x1 = left, x2 = right, y1 = top, y2 = bottom;

    const Vector &a = places[t[0]], &b = places[t[1]], &c = places[t[2]];
    const Vector edges[3] = {cross(b, c), cross(c, a), cross(a, b)};
    const double volume = dot(a, edges[0]), side = std::copysign(1.0, volume);
    for (int64_t y = y1; y < y2; ++y) {
      for (int64_t x = x1; x < x2; ++x) {
        const Vector ray{(x + 0.5) * side, (y + 0.5) * side, side};
        const double u = dot(edges[0], ray), v = dot(edges[1], ray), w = dot(edges[2], ray);
        const float z = std::abs(volume) / (u + v + w);
        float& depth = depths_[(y - top) * (right - left) + x - left];
        const bool inside = (u >= 0) & (v >= 0) & (w >= 0) & (z > 0) & (z < INFINITY);
        depth = inside & ((depth == 0) | (z < depth)) ? z : depth;
      }
    }
  }
}

void surface_discrepancies(const DepthWindow& estimated, const DepthWindow& truth,
                           const DepthImage& image, double margin, const double* tolerances,
                           int64_t count, double* errors) {
  const double* k = image.intrinsics;
  std::vector<int64_t> agreeing(count);
  int64_t visible = 0;
  const int64_t left = std::min(estimated.left, truth.left),
                right = std::max(estimated.right, truth.right);
  for (int64_t y = std::min(estimated.top, truth.top); y < std::max(estimated.bottom, truth.bottom);
       ++y) {
    for (int64_t x = left; x < right; ++x) {
      const double own = estimated.at(x, y), real = truth.at(x, y);
      if (own == 0 && real == 0) continue;
      const Vector ray{(x - k[2]) / k[0], (y - k[5]) / k[4], 1};
      const double length = std::sqrt(dot(ray, ray)), measured = image.depths[y * image.width + x];
      auto is_seen = [&](double z) {
        return z > 0 && (measured == 0 || (z - measured) * length <= margin);
      };
      const bool real_is_seen = is_seen(real);
      visible += real_is_seen || is_seen(own);
      if (!real_is_seen || own == 0) continue;
      for (int64_t i = 0; i < count; ++i)
        agreeing[i] += std::abs(own - real) * length < tolerances[i];
    }
  }
  for (int64_t i = 0; i < count; ++i)
    errors[i] = visible ? double(visible - agreeing[i]) / visible : 1;
}

}  // namespace detpost::cpu
