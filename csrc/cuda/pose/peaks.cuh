// Kernels that turn counted votes into peaks, and peaks into rows. A block measures a peak.
#pragma once

#include "cuda/pose/votes.cuh"

namespace detpost::cuda::voting {

constexpr int kPeakThreads = 512, kCellThreads = 256;

__device__ inline Peak measure_best(const HoughParams& params, const Poll& poll, int32_t index) {
  const Best* bests = poll.bests + int64_t(index) * poll.tiles;
  const Group group = poll.group(index);
  const Best best = WholeBlock::fold<Best>(bests, {0, poll.tiles},
                                           [](Best& all, const Best& tile) { all.merge(tile); });
  return measure<WholeBlock>(params, group.subject, poll.all.voters_of(group), best);
}

// Leaves one peak for each group, with or without votes. The last block reports how many have some.
static __global__ void __launch_bounds__(kPeakThreads)
    measure_bests(const __grid_constant__ HoughParams params, const __grid_constant__ Poll poll,
                  Peak* peaks, int64_t* counters) {
  const Peak peak = measure_best(params, poll, blockIdx.x);
  if (threadIdx.x != 0) return;
  peaks[poll.first_group + blockIdx.x] = peak;
  const unsigned long long step = 1ull << 32 | (peak.votes > 0);  // two counts in one word
  const unsigned long long counts = atomicAdd(poll.all.counter, step) + step;
  if (int64_t(counts >> 32) == poll.all.group_count) counters[kPeaksWord] = uint32_t(counts);
}

// Lists each group's best peak, if it has one, and moves the voters that it claims to `poll.left`.
static __global__ void __launch_bounds__(kPeakThreads)
    claim_bests(const __grid_constant__ HoughParams params, const __grid_constant__ Poll poll,
                Peak* peaks) {
  __shared__ Leavers leavers;
  if (threadIdx.x == 0) leavers = {0, {params.height, 0}};
  const Peak peak = measure_best(params, poll, blockIdx.x);
  if (peak.votes) {
    if (threadIdx.x == 0) peaks[atomicAdd(poll.all.counter, 1ull)] = peak;
    const Group& group = poll.group(blockIdx.x);
    const Voters voters = poll.all.voters_of(group);
    const Claim claim(params, voters, peak);
    for_each_item<4>(voters.items, claim.candidates, [&](const Voter& voter, uint32_t i) {
      if (!claim.takes(voter)) return;
      poll.left[group.first + atomicAdd(&leavers.count, 1)] = voter;
      atomicMin(&leavers.rows.begin, voter.rows.begin);
      atomicMax(&leavers.rows.end, voter.rows.end);
      voters.items[i].silence();
    });
  }
  __syncthreads();
  if (threadIdx.x == 0) poll.leavers[blockIdx.x] = leavers;
}

struct WindowTop {
  int32_t group;
  Best best;
};

// Counts the cells that top their windows, and lists them unless `tops` is null.
static __global__ void find_window_tops(const __grid_constant__ HoughParams params,
                                        const __grid_constant__ Poll poll, WindowTop* tops,
                                        unsigned long long* count) {
  const uint32_t cell = blockIdx.x * kCellThreads + threadIdx.x;
  if (cell >= uint32_t(params.cells())) return;
  const int32_t* map = poll.map(params, blockIdx.y);
  const int32_t x = cell % params.width, y = cell / params.width;
  if (!tops_window(params, x, y, [&](int32_t x, int32_t y) { return map[y * params.width + x]; }))
    return;
  const unsigned long long place = atomicAdd(count, 1ull);
  if (tops) tops[place] = {int32_t(blockIdx.y), Best::of(params, map[cell], x, y)};
}

static __global__ void __launch_bounds__(kCellThreads)
    measure_window_tops(const __grid_constant__ HoughParams params,
                        const __grid_constant__ Poll poll, const WindowTop* tops, Peak* peaks) {
  const WindowTop top = tops[blockIdx.x];
  const Group group = poll.group(top.group);
  const Peak peak = measure<WholeBlock>(params, group.subject, poll.all.voters_of(group), top.best);
  if (threadIdx.x == 0) peaks[blockIdx.x] = peak;
}

// One block ranks the peaks of `measure_bests`, which are ordered by image already.
static __global__ void __launch_bounds__(kPeakThreads)
    rank_and_write(const __grid_constant__ HoughParams params, const Peak* peaks, int64_t count,
                   int64_t* found_before, Rows rows) {
  running_sums(count, found_before, [&](int64_t i) { return peaks[i].votes > 0; });
  for (int64_t i = threadIdx.x; i < params.images; i += kPeakThreads) write_shape(params, rows, i);
  __syncthreads();
  for (int64_t i = threadIdx.x; i < count; i += kPeakThreads) {
    const Peak peak = peaks[i];
    if (!peak.votes) continue;
    int64_t row = found_before[i];
    for (int64_t j = i - 1; j >= 0 && peaks[j].image == peak.image; --j) {
      row -= peaks[j].votes && ranks_before(peak, peaks[j]);
    }
    for (int64_t j = i + 1; j < count && peaks[j].image == peak.image; ++j) {
      row += ranks_before(peaks[j], peak);
    }
    write_row(params, peak, rows, row);
  }
}

static __global__ void write_padded_rows(const __grid_constant__ HoughParams params,
                                         const Peak* peaks, const int64_t* counters, Rows rows) {
  const int64_t pair = int64_t(blockIdx.x) * kCellThreads + threadIdx.x;
  const int64_t image = pair / params.classes, label = pair % params.classes;
  if (image >= params.images) return;
  write_padded(params, peaks + pair - label, rows, image, int32_t(label));
  if (label == 0 && counters[kRefusedWord]) rows.counts[image] = -1;
}

static __global__ void write_ranked(const __grid_constant__ HoughParams params, const Peak* peaks,
                                    int64_t count, Rows rows) {
  const int64_t row = int64_t(blockIdx.x) * kCellThreads + threadIdx.x;
  if (row < count) write_row(params, peaks[row], rows, row);
  if (row < params.images) write_shape(params, rows, row);
}

static __global__ void overlay_maps(const __grid_constant__ HoughParams params,
                                    const __grid_constant__ Poll poll, int32_t* maps) {
  const uint32_t cell = blockIdx.x * kCellThreads + threadIdx.x;
  if (cell >= uint32_t(params.cells())) return;
  const int32_t votes = poll.map(params, blockIdx.y)[cell];
  const int64_t image = poll.group(blockIdx.y).subject.image;
  if (votes) atomicMax(maps + image * params.cells() + cell, votes);
}

}  // namespace detpost::cuda::voting
