#include "cpu/match/pose_errors.h"

#include <nanobind/stl/array.h>

#include "bindings/bindings.h"
#include "cpu/match/depth.h"

namespace detpost {
namespace {

// The addresses of a struct's arrays, and then its sizes.
template <size_t N>
using Fields = std::array<uintptr_t, N>;

cpu::PosePairs pairs_of(const Fields<5>& f) {
  return {at<double>(f[0]), at<double>(f[1]), at<double>(f[2]), int64_t(f[3]), int64_t(f[4])};
}

cpu::Mesh mesh_of(const Fields<4>& f) {
  return {at<double>(f[0]), at<int64_t>(f[1]), int64_t(f[2]), int64_t(f[3])};
}

}  // namespace

void bind_pose_errors(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> released;
  module.def(
      "mean_distances",
      [](Fields<5> pairs, int threads, uintptr_t errors) {
        DETPOST_DISPATCH(mean_distances)(pairs_of(pairs), threads, at<double>(errors));
      },
      released);
  module.def(
      "largest_distances",
      [](Fields<5> pairs, uintptr_t symmetries, int64_t count, bool projected, int threads,
         uintptr_t errors) {
        const auto measure = DETPOST_DISPATCH(largest_distances);
        measure(pairs_of(pairs), at<double>(symmetries), count, projected, threads,
                at<double>(errors));
      },
      released);
  module.def(
      "nearest_distances",
      [](Fields<5> pairs, uintptr_t limits, int threads, uintptr_t errors) {
        const auto measure = DETPOST_DISPATCH(nearest_distances);
        measure(pairs_of(pairs), at<double>(limits), threads, at<double>(errors));
      },
      released);
  module.def(
      "render_depth",
      [](Fields<4> mesh, uintptr_t projection, int64_t height, int64_t width, uintptr_t depths) {
        const cpu::DepthWindow window(mesh_of(mesh), at<double>(projection), height, width);
        for (int64_t y = window.top; y < window.bottom; ++y) {
          for (int64_t x = window.left; x < window.right; ++x)
            at<float>(depths)[y * width + x] = window.at(x, y);
        }
      },
      released);
  module.def(
      "surface_discrepancies",
      [](Fields<4> mesh, uintptr_t estimated, uintptr_t truth, Fields<4> f, double margin,
         uintptr_t tolerances, int64_t count, uintptr_t errors) {
        const cpu::DepthImage image{at<float>(f[0]), at<double>(f[1]), int64_t(f[2]),
                                    int64_t(f[3])};
        auto render = [&](uintptr_t projection) {
          return cpu::DepthWindow(mesh_of(mesh), at<double>(projection), image.height, image.width);
        };
        cpu::surface_discrepancies(render(estimated), render(truth), image, margin,
                                   at<double>(tolerances), count, at<double>(errors));
      },
      released);
}

}  // namespace detpost
