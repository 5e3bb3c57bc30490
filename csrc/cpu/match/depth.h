// Depth images of a mesh, and the visible surface discrepancy between two of its poses.
#pragma once

#include <cstdint>
#include <vector>

namespace detpost::cpu {

struct Mesh {
  const double* vertices;    // (N, 3)
  const int64_t* triangles;  // (T, 3) rows of the vertices
  int64_t vertex_count, triangle_count;
};

// The part of an image that a mesh may cover. Pixel (x, y) is sampled at (x + 0.5, y + 0.5).
class DepthWindow {
 public:
  // `projection` is the row-major 3 × 4 matrix K [R | t]. Both sides of a triangle are drawn.
  DepthWindow(const Mesh& mesh, const double* projection, int64_t height, int64_t width);

  // The z of the nearest surface in front of the camera, or 0.
  float at(int64_t x, int64_t y) const {
    const bool inside = x >= left && x < right && y >= top && y < bottom;
    return inside ? depths_[(y - top) * (right - left) + x - left] : 0;
  }

  int64_t left, top, right, bottom;

 private:
  std::vector<float> depths_;
};

struct DepthImage {
  const float* depths;       // (H, W), with 0 where nothing was measured
  const double* intrinsics;  // (3, 3)
  int64_t height, width;
};

// VSD for each of `tolerances`. A surface is visible up to `margin` behind the measured one.
void surface_discrepancies(const DepthWindow& estimated, const DepthWindow& truth,
                           const DepthImage& image, double margin, const double* tolerances,
                           int64_t count, double* errors);

}  // namespace detpost::cpu
