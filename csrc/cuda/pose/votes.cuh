// Counting votes. A block takes a tile of one group's map. It marks in shared memory where the
// voters' spans begin and end, and sums along the rows.
#pragma once

#include "common/pose/peak.h"
#include "cuda/pose/voters.cuh"

namespace detpost::cuda::voting {

// Few rows give a single image enough blocks to fill the GPU; wide rows cut few spans in two.
constexpr int kTileRows = 4, kTileColumns = 2048, kTileThreads = 512;

// The voters of one group that have just left, and the rows that they had voted in.
struct Leavers {
  int32_t count;
  Range rows;
};

// Some consecutive groups, whose votes are counted together.
struct Poll {
  Electorate all;
  int64_t first_group;
  int32_t groups;
  int32_t tiles_across, tiles;
  Best* bests;    // (group, tile)
  int32_t* maps;  // (group, y, x); null if only the bests are needed
  Leavers* leavers;
  Voter* left;  // laid out as all.voters

  __device__ const Group& group(int32_t index) const { return all.groups[first_group + index]; }
  __device__ int32_t* map(const HoughParams& params, int32_t index) const {
    return maps + int64_t(index) * params.cells();
  }
};

enum class Tally {
  kCast,      // the votes of all voters, on an empty map
  kWithdraw,  // the stored map, less the votes of the leavers
  kStored,    // the stored map
};

__device__ inline void mark_spans(const Voter* voters, Range candidates, Range rows, Range columns,
                                  int32_t (*steps)[kTileColumns]) {
  for_each_item<2>(voters, candidates, [&](const Voter& voter, uint32_t) {
    if (!voter.rows.meets(rows)) return;
    for (int row = 0; row < kTileRows; ++row) {
      const Range span = span_in_row(voter, rows.begin + row, columns);
      if (span.begin == span.end) continue;
      atomicAdd(&steps[row][span.begin - columns.begin], 1);
      if (span.end < columns.end) atomicAdd(&steps[row][span.end - columns.begin], -1);
    }
  });
}

static __global__ void __launch_bounds__(kTileThreads)
    tally_tiles(const __grid_constant__ HoughParams params, const __grid_constant__ Poll poll,
                Tally tally) {
  constexpr int kRowThreads = kTileThreads / kTileRows;
  __shared__ int32_t steps[kTileRows][kTileColumns];
  const int32_t index = blockIdx.y, top = blockIdx.x / poll.tiles_across * kTileRows;
  const int32_t left = blockIdx.x % poll.tiles_across * kTileColumns;
  const Range rows = {top, top + kTileRows};
  const Range columns = {left, lesser(left + kTileColumns, params.width)};
  const int32_t width = columns.end - left;
  Best& result = poll.bests[int64_t(index) * poll.tiles + blockIdx.x];

  Voters voters = poll.all.voters_of(poll.group(index));
  Range candidates = {0, 0};
  if (tally == Tally::kWithdraw) {
    const Leavers leavers = poll.leavers[index];
    if (!leavers.rows.meets(rows)) return;
    voters.items = poll.left + poll.group(index).first;
    candidates.end = leavers.count;
  } else if (tally == Tally::kCast) {
    const auto line_of = [&](int32_t i) { return int32_t(voters.items[i].place.y); };
    if (voters.count &&
        Range{line_of(0) - voters.radius, line_of(voters.count - 1) + voters.radius + 1}.meets(
            rows)) {
      candidates = voters.near(rows, voters.radius);
    } else if (!poll.maps) {
      if (threadIdx.x == 0) result = {};
      return;
    }
  }

  const int32_t row = threadIdx.x / kRowThreads, in_row = threadIdx.x % kRowThreads;
  for (int32_t x = in_row; x < width; x += kRowThreads) steps[row][x] = 0;
  __syncthreads();
  mark_spans(voters.items, candidates, rows, columns, steps);
  __syncthreads();

  // Each thread sums a stretch of its row. An odd length spreads the threads over the banks.
  const int32_t length = (width + kRowThreads - 1) / kRowThreads | 1;
  const Range stretch = {lesser(in_row * length, width), lesser((in_row + 1) * length, width)};
  int32_t sum = 0;
  for (int32_t x = stretch.begin; x < stretch.end; ++x) sum += steps[row][x];
  __shared__ uint32_t before_row[kTileRows];
  const uint32_t before = block_prefix(uint32_t(sum)).before;  // may wrap around
  if (in_row == 0) before_row[row] = before;
  __syncthreads();
  sum = int32_t(before - before_row[row]);
  for (int32_t x = stretch.begin; x < stretch.end; ++x) steps[row][x] = sum += steps[row][x];
  __syncthreads();

  const int32_t y = top + row;
  Best best;
  for (int32_t x = in_row; x < width && y < params.height; x += kRowThreads) {
    int32_t votes = steps[row][x];
    if (poll.maps) {
      int32_t& stored = poll.map(params, index)[y * params.width + left + x];
      stored = votes = tally == Tally::kCast ? votes : stored - votes;
    }
    best.merge(Best::of(params, votes, left + x, y));
  }
  best = merge_block(best);
  if (threadIdx.x == 0) result = best;
}

static __global__ void walk_rays(const __grid_constant__ HoughParams params,
                                 const __grid_constant__ Poll poll) {
  const Voters voters = poll.all.voters_of(poll.group(blockIdx.y));
  int32_t* map = poll.map(params, blockIdx.y);
  const int64_t threads = int64_t(gridDim.x) * blockDim.x;
  for (int64_t i = blockIdx.x * blockDim.x + threadIdx.x; i < voters.count; i += threads) {
    const Voter voter = voters.items[i];
    walk_ray(params, voter,
             [&](int32_t x, int32_t y) { atomicAdd(map + y * params.width + x, 1); });
  }
}

inline void launch_tally(const Context& context, const HoughParams& params, const Poll& poll,
                         Tally tally) {
  launch(context, {dim3(poll.tiles, poll.groups), kTileThreads}, tally_tiles, params, poll, tally);
}

// Counts the votes of as many groups at a time as fit a bounded workspace, then calls `use(poll)`.
template <class Use>
void for_each_poll(Context& context, const HoughParams& params, const Electorate& all, bool keep,
                   Use use) {
  constexpr int64_t kWorkspaceBytes = 256 << 20, kMostGroups = 65535;  // the latter: of gridDim.y
  constexpr int kRayThreads = 128;
  if (all.group_count == 0) return;
  keep = keep || params.rays;
  Poll poll = {};
  poll.all = all;
  poll.tiles_across = int32_t(divide_up(params.width, kTileColumns));
  poll.tiles = poll.tiles_across * int32_t(divide_up(params.height, kTileRows));
  const int64_t map_bytes = keep ? params.cells() * sizeof(int32_t) : 0;
  const int64_t fitting = kWorkspaceBytes / (map_bytes + poll.tiles * sizeof(Best));
  const int64_t most = clamp<int64_t>(fitting, 1, lesser(all.group_count, kMostGroups));
  poll.bests = context.take<Best>(most * poll.tiles);
  if (keep) poll.maps = context.take<int32_t>(most * params.cells());
  for (; poll.first_group < all.group_count; poll.first_group += most) {
    poll.groups = int32_t(lesser(most, all.group_count - poll.first_group));
    if (params.rays) {
      const dim3 blocks(divide_up(all.voter_count, all.group_count * kRayThreads), poll.groups);
      clear(context, poll.maps, poll.groups * map_bytes);
      launch(context, {blocks, kRayThreads}, walk_rays, params, poll);
    }
    launch_tally(context, params, poll, params.rays ? Tally::kStored : Tally::kCast);
    use(poll);
  }
}

}  // namespace detpost::cuda::voting
