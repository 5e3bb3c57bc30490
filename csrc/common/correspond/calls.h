// The calls on correspondences, written once for both devices. Maps are read where they lie; the
// other arrays, and all results, are small and are the host's.
//
// A `Device` offers
//   scratch<T>(count)            memory for the kernels alone
//   input(host, count)           the values, where kernels can read them
//   output(host, count)          where kernels write what `fetch` then brings to `host`
//   run<Kernel>(params, tasks)   Kernel::run(team, shared, params, task) for each task
#pragma once

#include <vector>

#include "common/correspond/pnp.h"
#include "common/correspond/voting.h"

namespace detpost::correspond {

struct CensusCall {
  LabelMap map;
  int32_t images, classes;
  Census* census;  // (image, class)
};

struct Regions {
  std::vector<Region> list;
  int64_t pixels = 0, samples = 0;

  // `chosen` are places in the census.
  Regions(const CensusCall& counted, const int64_t* chosen, int64_t count, int64_t most_samples) {
    for (int64_t i = 0; i < count; ++i) {
      const Census& seen = counted.census[chosen[i]];
      const int32_t used = lesser<int64_t>(seen.pixels, most_samples);
      list.push_back({int32_t(chosen[i] / counted.classes), int32_t(chosen[i] % counted.classes),
                      seen.pixels, counted.map.width - seen.from_right,
                      counted.map.height - seen.from_bottom, seen.from_left, seen.from_top, used,
                      pixels, samples});
      pixels += seen.pixels, samples += used;
    }
  }
};

// In these, the pointers to inputs and results are the host's, and the others are not yet set.
struct VotingCall {
  VotingParams params;
  const Regions& regions;
};
struct KeypointPoseCall {
  PosesFromKeypoints::Params params;
  int64_t rows;
};
struct MapPoseCall {
  PosesFromMap::Params params;
  const Regions& regions;
};

template <class Device>
void perform(Device& device, const VotingCall& call) {
  const int64_t regions = call.regions.list.size(), samples = call.regions.samples;
  VotingParams params = call.params;
  const int64_t objects = regions * params.max_instances, points = objects * params.keypoint_count;
  params.regions = device.input(call.regions.list.data(), regions);
  params.cells = device.template scratch<int32_t>(call.regions.pixels);
  params.sampled = device.template scratch<int32_t>(samples);
  params.owned = device.template scratch<int32_t>(samples);
  params.planes = device.template scratch<float>(4 * samples * params.keypoint_count);
  params.instances = device.output(call.params.instances, objects);
  params.keypoints = device.output(call.params.keypoints, points);
  device.template run<FindInstances>(params, regions);
  device.template run<VoteKeypoints>(params, points);
  device.template run<EncloseVoters>(params, objects);
  device.fetch(call.params.instances, params.instances, objects);
  device.fetch(call.params.keypoints, params.keypoints, points);
}

template <class Device>
void perform(Device& device, const KeypointPoseCall& call) {
  PosesFromKeypoints::Params params = call.params;
  const int64_t points = call.rows * params.keypoint_count;
  params.cameras = device.input(call.params.cameras, call.rows);
  params.points = device.input(call.params.points, 8 * points);
  params.items = device.template scratch<int32_t>(points);
  params.planes = device.template scratch<float>(2 * Pairs::kPlanes * points);
  params.rows = device.output(call.params.rows, call.rows);
  device.template run<PosesFromKeypoints>(params, call.rows);
  device.fetch(call.params.rows, params.rows, call.rows);
}

template <class Device>
void perform(Device& device, const MapPoseCall& call) {
  const int64_t regions = call.regions.list.size();
  PosesFromMap::Params params = call.params;
  params.regions = device.input(call.regions.list.data(), regions);
  params.cameras = device.input(call.params.cameras, regions);
  params.cells = device.template scratch<int32_t>(call.regions.pixels);
  params.sampled = device.template scratch<int32_t>(call.regions.samples);
  params.planes = device.template scratch<float>(Pairs::kPlanes * call.regions.samples);
  params.rows = device.output(call.params.rows, regions);
  device.template run<PosesFromMap>(params, regions);
  device.fetch(call.params.rows, params.rows, regions);
}

}  // namespace detpost::correspond
