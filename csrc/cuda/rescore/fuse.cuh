// Weighted boxes fusion on the GPU: a block for each image or part of one, 32 rows at a time.
//
// Each warp finds its row's cluster as if the rows just before it were not there, and works out the
// new fused box. The rows up to the first for which those would have mattered then take effect.
#pragma once

#include "cuda/rescore/clusters.cuh"
#include "cuda/rescore/parts.cuh"

namespace detpost::cuda::rescoring {

constexpr int kFuseWarps = kWarp;  // row i of a round belongs to warp i, and to lane i of each

// The cluster that the row would join, or kNoRow, in every lane.
__device__ inline uint32_t best_cluster(const Prepared& all, const ImageClusters& clusters,
                                        uint32_t row) {
  const int64_t group = all.rows.group(row);
  uint32_t best = kNoRow;
  double most = kApart;
  clusters.search(all.inners[row], group, [&](uint32_t at) {
    const uint32_t leader = clusters.leaders[at];
    if (all.rows.group(leader) != group) return;
    const double overlap = all.shapes.overlap(leader, row);
    const bool better = is_better_match(at, overlap, best, most);
    if (better && all.rows.exceeds(overlap)) best = at, most = overlap;
  });
  uint32_t found = __ballot_sync(kAllLanes, best != kNoRow), winner = kNoRow;
  for (double winning = kApart; found;) {
    const int lane = pop_lowest(found);
    const double overlap = __shfl_sync(kAllLanes, most, lane);
    const uint32_t at = __shfl_sync(kAllLanes, best, lane);
    if (is_better_match(at, overlap, winner, winning)) winner = at, winning = overlap;
  }
  return winner;
}

static __global__ void __launch_bounds__(kFuseWarps* kWarp)
    fuse_images(FuseParams params, Prepared all, Clusters memory, Parts parts) {
  __shared__ uint32_t targets[kFuseWarps];
  __shared__ Bounds new_bounds[kFuseWarps];
  __shared__ Cluster proposals[kFuseWarps];
  __shared__ double fused[kFuseWarps][kMostColumns];
  __shared__ bool spoiled[kFuseWarps];
  __shared__ uint32_t levels[kGridLevels / 32];
  const RankedRows& rows = params.rows;
  const int warp = warp_index(), lane = lane_index();
  const int64_t spare_slots = rows.count + int64_t(blockIdx.x) * kFuseWarps;
  const uint32_t image = blockIdx.x / parts.per_image;
  uint2 stretch = {uint32_t(rows.first(image)), uint32_t(rows.end(image))};
  if (parts.lists) stretch = parts.list_own(stretch.x, stretch.y);
  const uint32_t first = stretch.x, end = stretch.y;
  const auto row_at = [&](uint32_t at) {
    return at >= end ? kNoRow : parts.lists ? parts.lists[at] : at;
  };
  ImageClusters clusters = {memory, first, end, first, levels};
  if (threadIdx.x < kGridLevels / 32) levels[threadIdx.x] = 0;
  for (uint32_t next = first; next < end;) {
    const uint32_t row = row_at(next + warp), lane_row = row_at(next + lane);
    const uint32_t best = row != kNoRow ? best_cluster(all, clusters, row) : kNoRow;
    if (lane == 0) targets[warp] = best;
    __syncthreads();

    // The arithmetic of all 32 rows is one warp's work, a lane for each.
    if (warp == 0 && lane_row != kNoRow) {
      if (targets[lane] == kNoRow) {
        proposals[lane] = Cluster::of(params, lane_row);
        new_bounds[lane] = all.inners[lane_row];
      } else {
        proposals[lane] = clusters.sums[targets[lane]];
        proposals[lane].add(params, lane_row, fused[lane]);
        new_bounds[lane] = all.shapes.set(spare_slots + lane, fused[lane]);
      }
    }
    __syncthreads();

    // Each lane asks whether its row, if earlier, changes the choice of the warp's row.
    const uint32_t target = targets[lane];
    bool matters = row == kNoRow;
    if (!matters && lane < warp) {
      const int64_t slot = target == kNoRow ? lane_row : spare_slots + lane;
      matters =
          (target != kNoRow && target == best) ||
          (new_bounds[lane].touches(all.inners[row]) && rows.group(lane_row) == rows.group(row) &&
           rows.exceeds(all.shapes.overlap(slot, row)));
    }
    matters = __any_sync(kAllLanes, matters);
    if (lane == 0) spoiled[warp] = matters;
    __syncthreads();

    // The first row is never spoiled, so each round takes at least one.
    const uint32_t stops = __ballot_sync(kAllLanes, spoiled[lane]);
    const int taken = stops ? __ffs(stops) - 1 : kFuseWarps;
    const uint32_t founders = __ballot_sync(kAllLanes, lane < taken && target == kNoRow);
    if (warp == 0 && lane < taken) {
      const uint32_t at =
          target == kNoRow ? clusters.listed + __popc(founders & lanes_before()) : target;
      clusters.sums[at] = proposals[lane];
      clusters.set_bounds(at, new_bounds[lane], lane_row, rows.group(lane_row));
      clusters.leaders[at] = proposals[lane].leader;
      if (target != kNoRow) all.shapes.set(proposals[lane].leader, fused[lane]);
      if (parts.reaches) parts.extend_reach(lane_row, new_bounds[lane]);
    }
    next += taken, clusters.listed += __popc(founders);
    __syncthreads();
  }
  for (uint32_t at = first + threadIdx.x; at < clusters.listed; at += blockDim.x) {
    clusters.sums[at].write(params);
  }
}

}  // namespace detpost::cuda::rescoring
