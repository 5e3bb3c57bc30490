// Hough voting. detpost/backend/hough.py builds the tuples that are read here.
#include "cpu/pose/hough.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "bindings/bindings.h"
#include "cuda/pose/hough.h"

namespace detpost {
namespace {

using Located = std::tuple<uintptr_t, int, std::vector<int64_t>>;
using Inputs = std::array<Located, 5>;
using Sizes = std::array<int32_t, 5>;
using Rules = std::tuple<int32_t, int32_t, int32_t, float, bool, bool, bool>;

hough::Strided strided(const Located& located) {
  const auto& [address, dtype, strides] = located;
  hough::Strided array = {View{at<void>(address), Dtype(dtype)}};
  std::copy_n(strides.begin(), lesser<size_t>(strides.size(), 4), array.strides);
  return array;
}

hough::HoughParams params_of(const Inputs& inputs, const Sizes& sizes, const Rules& rules) {
  hough::HoughParams params = {};
  params.labels = strided(inputs[0]), params.vertices = strided(inputs[1]);
  params.extents = strided(inputs[2]), params.intrinsics = strided(inputs[3]);
  params.quaternions = strided(inputs[4]);
  params.images = sizes[0], params.height = sizes[1], params.width = sizes[2],
  params.classes = sizes[3];
  params.class_channels = sizes[4];
  std::tie(params.skip_pixels, params.min_pixels, params.min_votes, params.inlier_threshold,
           params.several, params.refine, params.rays) = rules;
  return params;
}

std::unique_ptr<Started> find_centres(const Context& context, const Inputs& inputs,
                                      const Sizes& sizes, const Rules& rules, bool padded) {
  const hough::HoughParams params = params_of(inputs, sizes, rules);
  auto started = std::make_unique<Started>(context);
  hough::Centres centres = run_in(started->context, [&](Context& own) {
    if constexpr (kWithCuda) {
      if (own.on_gpu()) return cuda::find_centres(own, params, padded);
    }
    return cpu::find_centres(own, params, padded);
  });
  started->room = centres.room;
  started->write = [write = std::move(centres.write)](Context& own, const Started::Addresses& to) {
    return write(own,
                 {at<float>(to[0]), at<float>(to[1]), at<float>(to[2]), at<int64_t>(to[3]),
                  at<int64_t>(to[4]), at<int64_t>(to[5]), at<float>(to[6]), at<int64_t>(to[7])});
  };
  return started;
}

int64_t draw_votes(Context& context, const Inputs& inputs, const Sizes& sizes, const Rules& rules,
                   uintptr_t maps) {
  const hough::HoughParams params = params_of(inputs, sizes, rules);
  return run_in(context, [&](Context&) {
    if constexpr (kWithCuda) {
      if (context.on_gpu()) return cuda::draw_votes(context, params, at<int32_t>(maps));
    }
    return cpu::draw_votes(context, params, at<int32_t>(maps));
  });
}

}  // namespace

void bind_hough(nb::module_& module) {
  module.def("find_centres", &find_centres);
  module.def("draw_votes", &draw_votes);
}

}  // namespace detpost
