// Weighted boxes fusion on the GPU: a block for each image, 32 rows at a time.
//
// Each warp finds its row's cluster as if the rows just before it were not there, and works out the
// new fused box. The rows up to the first for which those would have mattered then take effect.
#pragma once

#include "cuda/rescore/clusters.cuh"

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
    fuse_images(FuseParams params, Prepared all, Clusters memory) {
  __shared__ uint32_t targets[kFuseWarps];
  __shared__ Bounds new_bounds[kFuseWarps];
  __shared__ Cluster proposals[kFuseWarps];
  __shared__ double fused[kFuseWarps][kMostColumns];
  __shared__ bool spoiled[kFuseWarps];
  __shared__ uint32_t levels[kGridLevels / 32];
  const RankedRows& rows = params.rows;
  const int warp = warp_index(), lane = lane_index();
  const int64_t spare_slots = rows.count + int64_t(blockIdx.x) * kFuseWarps;
  const uint32_t first = uint32_t(rows.first(blockIdx.x)), end = uint32_t(rows.end(blockIdx.x));
  ImageClusters clusters = {memory, first, end, first, levels};
  if (threadIdx.x < kGridLevels / 32) levels[threadIdx.x] = 0;
  for (uint32_t next = first; next < end;) {
    const uint32_t row = next + warp;
    const uint32_t best = row < end ? best_cluster(all, clusters, row) : kNoRow;
    if (lane == 0) targets[warp] = best;
    __syncthreads();

    // The arithmetic of all 32 rows is one warp's work, a lane for each.
    if (warp == 0 && next + lane < end) {
      if (targets[lane] == kNoRow) {
        proposals[lane] = Cluster::of(params, next + lane);
        new_bounds[lane] = all.inners[next + lane];
      } else {
        proposals[lane] = clusters.sums[targets[lane]];
        proposals[lane].add(params, next + lane, fused[lane]);
        new_bounds[lane] = all.shapes.set(spare_slots + lane, fused[lane]);
      }
    }
    __syncthreads();

    // Each lane asks whether its row, if earlier, changes the choice of the warp's row.
    const uint32_t target = targets[lane];
    bool matters = row >= end;
    if (!matters && lane < warp) {
      const int64_t slot = target == kNoRow ? next + lane : spare_slots + lane;
      matters =
          (target != kNoRow && target == best) || (new_bounds[lane].touches(all.inners[row]) &&
                                                   rows.group(next + lane) == rows.group(row) &&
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
      clusters.set_bounds(at, new_bounds[lane], next + lane, rows.group(next + lane));
      clusters.leaders[at] = proposals[lane].leader;
      if (target != kNoRow) all.shapes.set(proposals[lane].leader, fused[lane]);
    }
    next += taken, clusters.listed += __popc(founders);
    __syncthreads();
  }
  for (uint32_t at = first + threadIdx.x; at < clusters.listed; at += blockDim.x) {
    clusters.sums[at].write(params);
  }
}

}  // namespace detpost::cuda::rescoring
