// Keypoint voting and PnP. detpost/backend/correspond.py makes the arrays that are read here.
#include "cpu/correspond/correspond.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>

#include "bindings/bindings.h"
#include "cuda/correspond/correspond.h"

namespace detpost {
namespace {

using namespace correspond;

using Located = std::tuple<uintptr_t, int, std::array<int64_t, 4>>;
// The label map; its images, height, width and classes; and the address of its census.
using Counted = std::tuple<Located, std::array<int32_t, 4>, uintptr_t>;
// The address of the regions' places in the census, their number, and the most samples of each.
using Chosen = std::tuple<uintptr_t, int64_t, int64_t>;
using VotingRules =
    std::tuple<int32_t, int32_t, int32_t, int32_t, int32_t, float, float, bool, uint64_t>;
using PoseRules = std::tuple<int32_t, int32_t, float, uint64_t>;

Strided strided(const Located& located) {
  const auto& [address, dtype, s] = located;
  return {View{at<void>(address), Dtype(dtype)}, {s[0], s[1], s[2], s[3]}};
}

CensusCall census_of(const Counted& counted) {
  const auto& [labels, sizes, census] = counted;
  return {{strided(labels), sizes[1], sizes[2]}, sizes[0], sizes[3], at<Census>(census)};
}

Regions regions_of(const Counted& counted, const Chosen& chosen) {
  const auto& [places, count, most_samples] = chosen;
  return {census_of(counted), at<int64_t>(places), count, most_samples};
}

PnpRules rules_of(const PoseRules& rules) {
  const auto& [iterations, min_inliers, max_error, seed] = rules;
  return {iterations, min_inliers, max_error, seed};
}

template <class Call>
void run(Context& context, const Call& call) {
  run_in(context, [&](Context&) {
    if constexpr (kWithCuda) {
      if (context.on_gpu()) return cuda::run_correspond(context, call);
    }
    DETPOST_DISPATCH(run_correspond<Call>)(context, call);
  });
}

void take_census(Context& context, const Counted& counted) { run(context, census_of(counted)); }

void vote_keypoints(Context& context, const Counted& counted, const Chosen& chosen,
                    const Located& field, int64_t class_channels, const VotingRules& rules,
                    uintptr_t instances, uintptr_t keypoints) {
  VotingParams params = {};
  params.map = census_of(counted).map, params.field = strided(field);
  params.class_channels = class_channels;
  std::tie(params.keypoint_count, params.centre_keypoint, params.max_instances, params.min_pixels,
           params.iterations, params.inlier_threshold, params.chance, params.y_first, params.seed) =
      rules;
  params.instances = at<Instance>(instances), params.keypoints = at<Keypoint>(keypoints);
  run(context, VotingCall{params, regions_of(counted, chosen)});
}

void poses_from_keypoints(Context& context, uintptr_t points, int64_t count, int32_t keypoints,
                          uintptr_t cameras, const PoseRules& rules, uintptr_t rows) {
  PosesFromKeypoints::Params params = {};
  params.rules = rules_of(rules), params.keypoint_count = keypoints;
  params.cameras = at<Camera>(cameras), params.points = at<float>(points);
  params.rows = at<PoseRow>(rows);
  run(context, KeypointPoseCall{params, count});
}

void poses_from_map(Context& context, const Counted& counted, const Chosen& chosen,
                    const Located& coordinates, uintptr_t cameras, const PoseRules& rules,
                    uintptr_t rows) {
  PosesFromMap::Params params = {};
  params.rules = rules_of(rules), params.map = census_of(counted).map;
  params.coordinates = strided(coordinates), params.cameras = at<Camera>(cameras);
  params.rows = at<PoseRow>(rows);
  run(context, MapPoseCall{params, regions_of(counted, chosen)});
}

}  // namespace

void bind_correspond(nb::module_& module) {
  module.attr("MOST_INSTANCES") = kMostInstances;
  module.def("take_census", &take_census);
  module.def("vote_keypoints", &vote_keypoints);
  module.def("poses_from_keypoints", &poses_from_keypoints);
  module.def("poses_from_map", &poses_from_map);
}

}  // namespace detpost
