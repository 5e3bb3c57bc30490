// Choosing the voters. A pixel's place among those of its class decides whether it votes, so the
// image is cut into segments: a warp counts each one's classes, the counts are summed along the
// image, and the warp goes over its segment again.
#pragma once

#include "common/pose/voter.h"
#include "cuda/launch.cuh"
#include "cuda/pose/team.cuh"

namespace detpost::cuda::voting {

using namespace hough;

enum HostCounter { kGroupsWord, kVotersWord, kRefusedWord, kPeaksWord };

// One class that takes part in one image.
struct Group {
  Subject subject;
  int32_t count, radius;  // of its voters
  int64_t first;
};

struct Electorate {
  Group* groups;  // ordered by image and class
  Voter* voters;
  int64_t group_count, voter_count;
  unsigned long long* counter;  // starts at 0, for whoever looks for the peaks
  // If the host does not wait, its counters lie here. Every class of every image is then a group,
  // with or without voters, and `voter_count` is a bound.
  int64_t* counts;

  __device__ Voters voters_of(const Group& group) const {
    return {voters + group.first, group.count, group.radius};
  }
};

constexpr int kPixelsPerLane = 8, kChunk = kPixelsPerLane * kWarp, kSegmentsPerBlock = 4;

struct Census {
  // A segment has at least as many pixels as there are classes, so `pixels` is no larger than the
  // label map. The background is not counted: its place marks a label that is no class.
  int32_t chunks_per_segment, segments;
  int32_t* pixels;    // (image, class, segment + 1): counts, and then their running sums
  int32_t* group_of;  // (image, class), or -1
  uint32_t* arrivals;

  __device__ int32_t* pixels_of(int64_t pair) const { return pixels + pair * (segments + 1); }
};

struct Segment {
  int32_t image, index;

  __device__ explicit Segment(const Census& census) {
    const int64_t warp = int64_t(blockIdx.x) * kSegmentsPerBlock + warp_index();
    image = int32_t(warp / census.segments), index = int32_t(warp % census.segments);
  }
};

// For each class in each chunk of the segment, calls `visit(label, first_cell, members, count)`.
// Bit l of members[i] stands for the cell first_cell + 32 i + l. False if a label is not a class.
template <class Visit>
__device__ bool for_each_class(const HoughParams& params, const Census& census, Segment segment,
                               Visit visit) {
  bool sound = true;
  for (int32_t chunk = 0; chunk < census.chunks_per_segment; ++chunk) {
    const int64_t first = (int64_t(segment.index) * census.chunks_per_segment + chunk) * kChunk;
    if (first >= params.cells()) break;
    int64_t read[kPixelsPerLane];
    for (int i = 0; i < kPixelsPerLane; ++i) {
      const uint32_t cell = uint32_t(first) + i * kWarp + lane_index(), width = params.width;
      const int64_t offset = params.labels.offset(segment.image, cell / width, cell % width);
      read[i] = cell < uint32_t(params.cells()) ? params.labels.values.integer(offset) : 0;
    }
    int32_t labels[kPixelsPerLane];  // 0 once visited
    for (int i = 0; i < kPixelsPerLane; ++i) {
      const bool known = params.is_class(read[i]);
      labels[i] = known ? int32_t(read[i]) : 0;
      sound &= known;
    }
    while (true) {
      int32_t label = 0;
      for (int i = 0; i < kPixelsPerLane; ++i) label = greater(label, labels[i]);
      const uint32_t waiting = __ballot_sync(kAllLanes, label != 0);
      if (!waiting) break;
      label = __shfl_sync(kAllLanes, label, __ffs(waiting) - 1);
      uint32_t members[kPixelsPerLane];
      int32_t count = 0;
      for (int i = 0; i < kPixelsPerLane; ++i) {
        members[i] = __ballot_sync(kAllLanes, labels[i] == label);
        count += __popc(members[i]);
        if (labels[i] == label) labels[i] = 0;
      }
      visit(label, int32_t(first), members, count);
    }
  }
  return sound;
}

static __global__ void count_pixels(const __grid_constant__ HoughParams params, Census census) {
  const Segment segment(census);
  if (segment.image >= params.images) return;
  if (blockIdx.x == 0 && threadIdx.x == 0) *census.arrivals = 0;
  const auto pixels = [&](int32_t label) -> int32_t& {
    return census.pixels_of(int64_t(segment.image) * params.classes + label)[segment.index];
  };
  for (int32_t label = lane_index(); label < params.classes; label += kWarp) pixels(label) = 0;
  __syncwarp();
  const bool sound = for_each_class(params, census, segment,
                                    [&](int32_t label, int32_t, uint32_t*, int32_t count) {
                                      if (lane_index() == 0) atomicAdd(&pixels(label), count);
                                    });
  if (__any_sync(kAllLanes, !sound) && lane_index() == 0) pixels(0) = 1;
}

// Each block sums some classes' counts along their image. The last to finish lists the groups.
static __global__ void __launch_bounds__(1024)
    form_groups(const __grid_constant__ HoughParams params, Census census, Electorate all,
                int64_t* counters) {
  const int64_t pairs = int64_t(params.images) * params.classes;
  for (int64_t pair = blockIdx.x; pair < pairs; pair += gridDim.x) {
    int32_t* pixels = census.pixels_of(pair);
    running_sums(census.segments, pixels, [&](int64_t i) { return pixels[i]; });
  }
  if (!arrives_last(census.arrivals)) return;

  int64_t group_count = 0, voter_count = 0;
  bool refused = false;
  for (int64_t first = 0; first < pairs; first += blockDim.x) {
    const int64_t pair = first + threadIdx.x;
    const int32_t pixels = pair < pairs ? census.pixels_of(pair)[census.segments] : 0;
    refused |= pixels > 0 && pair % params.classes == 0;
    const int32_t voters = params.takes_part(pixels) ? params.voters_among(pixels) : 0;
    const bool listed = voters > 0 || (all.counts && pair < pairs);
    const Prefix<int32_t> group = block_prefix(int32_t(listed));
    const Prefix<int64_t> voter = block_prefix(int64_t(voters));
    if (pair < pairs) census.group_of[pair] = voters ? int32_t(group_count + group.before) : -1;
    if (listed) {
      const Subject subject = subject_of(params, pair / params.classes, pair % params.classes);
      refused |= voters && !subject.usable();
      all.groups[group_count + group.before] = {subject, voters, 0, voter_count + voter.before};
    }
    group_count += group.total, voter_count += voter.total;
  }
  refused = __syncthreads_or(refused);
  for (int64_t pair = threadIdx.x; refused && all.counts && pair < pairs; pair += blockDim.x)
    census.group_of[pair] = -1, all.groups[pair].count = 0;
  if (threadIdx.x != 0) return;
  *all.counter = 0;
  counters[kGroupsWord] = group_count, counters[kVotersWord] = voter_count,
  counters[kRefusedWord] = refused;
}

struct Radius {
  int32_t most = 0;

  __device__ void merge(Radius other) { most = greater(most, other.most); }
};

// Uses up `census.pixels`: a segment's running sum moves on past each chunk.
static __global__ void read_voters(const __grid_constant__ HoughParams params, Census census,
                                   Electorate all) {
  __shared__ int32_t chosen_cells[kSegmentsPerBlock][kChunk];
  int32_t* chosen = chosen_cells[warp_index()];
  const Segment segment(census);
  if (segment.image >= params.images) return;
  for_each_class(params, census, segment,
                 [&](int32_t label, int32_t cell, uint32_t* members, int count) {
                   const int64_t pair = int64_t(segment.image) * params.classes + label;
                   int32_t earlier = 0;
                   if (lane_index() == 0)
                     earlier = atomicAdd(census.pixels_of(pair) + segment.index, count);
                   const int32_t index = census.group_of[pair];
                   if (index < 0) return;
                   const Group group = all.groups[index];  // its radius only grows
                   earlier = __shfl_sync(kAllLanes, earlier, 0);
                   const int32_t first = params.voters_among(earlier),
                                 end = params.voters_among(earlier + count);
                   Voter* voters = all.voters + group.first + first;

                   // Gathered first, so that the lanes make their voters side by side.
                   for (int i = 0; i < kPixelsPerLane; ++i) {
                     const int32_t place = earlier + __popc(members[i] & lanes_before());
                     if ((members[i] >> lane_index() & 1) && place % params.skip_pixels == 0) {
                       chosen[place / params.skip_pixels - first] = cell + i * kWarp + lane_index();
                     }
                     earlier += __popc(members[i]);
                   }
                   __syncwarp();
                   Radius radius;
                   for (int32_t i = lane_index(); i < end - first; i += kWarp) {
                     const Voter voter = voter_at(params, group.subject, chosen[i]);
                     voters[i] = voter;
                     radius.merge({voter.radius(params)});
                   }
                   radius = merge_warp(radius);
                   if (lane_index() == 0 && radius.most > group.radius)
                     atomicMax(&all.groups[index].radius, radius.most);
                   __syncwarp();
                 });
}

// Unless `padded`, the host waits for the counts, and gets false if the input is refused.
inline bool find_voters(Context& context, const HoughParams& params, bool padded, Electorate& all) {
  constexpr int64_t kMostBlocks = 4096;
  all = {};
  if (params.images == 0 || params.cells() == 0) return true;
  const int64_t pairs = int64_t(params.images) * params.classes;
  Census census;
  census.chunks_per_segment = int32_t(divide_up(params.classes, kChunk));
  census.segments = int32_t(divide_up(params.cells(), int64_t(census.chunks_per_segment) * kChunk));
  census.pixels = context.take<int32_t>(pairs * (census.segments + 1));
  census.group_of = context.take<int32_t>(pairs);
  census.arrivals = context.take<uint32_t>(1);
  all.counter = context.take<unsigned long long>(1);
  all.groups = context.take<Group>(
      padded ? pairs : params.images * int64_t(lesser(params.classes, params.cells())));

  const Grid by_segment = {
      uint32_t(divide_up(int64_t(params.images) * census.segments, kSegmentsPerBlock)),
      kSegmentsPerBlock * kWarp};
  const Grid by_pair = {uint32_t(lesser(pairs, kMostBlocks)), census.segments > 256 ? 1024 : 256};
  int64_t* counters =
      padded ? all.counts = context.take<int64_t>(kHostCounters) : host_counters(context);
  if (!padded) counters[kGroupsWord] = counters[kVotersWord] = counters[kRefusedWord] = kNotCounted;
  launch(context, by_segment, count_pixels, params, census);
  launch(context, by_pair, form_groups, params, census, all, counters);
  if (padded) {
    all.group_count = pairs;
    all.voter_count = int64_t(params.images) * params.voters_among(params.cells()) + pairs;
  } else {
    all.group_count = await_count(context, kGroupsWord);
    all.voter_count = await_count(context, kVotersWord);
    if (await_count(context, kRefusedWord)) return false;
  }
  if (all.group_count == 0) return true;
  all.voters = context.take<Voter>(all.voter_count);
  launch(context, by_segment, read_voters, params, census, all);
  return true;
}

}  // namespace detpost::cuda::voting
