// The graph's first phase: every segment's keys in rank order, side by side.
//
// A library sort needs the counts on the host. This one reads them where select left them.
#pragma once

#include "cuda/detect/graph.cuh"
#include "cuda/detect/rank.cuh"

namespace detpost::cuda {

// For one block.
template <class G>
__device__ void lay_out_segments(const Candidates& candidates, uint32_t segments,
                                 const Graph<G>& graph) {
  Signals& signals = *graph.signals;
  for (int i = threadIdx.x; i < kGridLevels; i += blockDim.x) signals.least_area[i] = ~0u;
  if (threadIdx.x == 0)
    signals.entries = signals.longest = signals.overflowed = signals.waiting = signals.unfinished =
        0;
  running_sums(segments, graph.starts, [&](int64_t s) { return candidates.counts[s]; });
  running_sums(segments, graph.tile_starts, [&](int64_t s) {
    atomicMax(&signals.longest, candidates.counts[s]);
    return divide_up(candidates.counts[s], graph.tile);
  });
}

// The runs that one thread of a merge searches at once.
constexpr int kRunsInFlight = 8;

// Small tiles are sorted sooner, and cost nothing as long as one step merges them.
inline uint32_t tile_for(int64_t longest, uint32_t largest) {
  uint32_t tile = 4 * kWarp;
  while (tile < largest && tile * (kRunsInFlight + 1) < longest) tile *= 2;
  return tile;
}

// How many keys of the runs from `first` up to `last` are smaller, leaving out the run at `own`.
// The searches go in step, so that their loads overlap.
__device__ inline uint32_t smaller_in_runs(const Key* keys, uint32_t first, uint32_t last,
                                           uint32_t run, uint32_t own, Key key) {
  uint32_t total = 0;
  for (uint32_t others = (last - first - 1) / run, done = 0; done < others; done += kRunsInFlight) {
    uint32_t at[kRunsInFlight];
#pragma unroll
    for (int i = 0; i < kRunsInFlight; ++i) {
      const uint32_t start = first + (done + i) * run;
      at[i] = done + i >= others ? last : start < own ? start : start + run;
      total -= at[i];
    }
    for (uint32_t step = run; step > 0; step /= 2) {  // steps of run / 2, ..., 2, 1 and 1
      const uint32_t length = greater(step / 2, 1u);
#pragma unroll
      for (int i = 0; i < kRunsInFlight; ++i) {
        const uint32_t probe = at[i] + length - 1;
        if (probe < last && keys[probe] < key) at[i] += length;
      }
    }
#pragma unroll
    for (int i = 0; i < kRunsInFlight; ++i) total += at[i];
  }
  return total;
}

// Sorts tiles within blocks, then merges many runs at a time. Calls `placed(node, segment, key)`
// as each key reaches its place, and returns the sorted keys. The caller ends the phase.
template <class G, class Placed>
__device__ const Key* sort_segments(const Head& head, const Candidates& candidates,
                                    const Graph<G>& graph, RankMemory<kChunk<G>>& memory,
                                    Placed placed) {
  constexpr uint32_t kWays = 16;
  const uint32_t segments = uint32_t(candidates.segments(head));
  Key *from = graph.keys, *to = graph.spare_keys;
  for (uint32_t tile = blockIdx.x; tile < graph.tile_starts[segments]; tile += gridDim.x) {
    const uint32_t segment = segment_of(graph.tile_starts, segments, tile);
    const uint32_t first = (tile - graph.tile_starts[segment]) * graph.tile;
    const uint32_t count = lesser(graph.tile, candidates.counts[segment] - first);
    const Key* keys = candidates.keys + candidates.start(head, segment) + first;
    const Key key = block_sort(threadIdx.x < count ? keys[threadIdx.x] : kNoKey, count, memory);
    if (threadIdx.x < count) from[graph.starts[segment] + first + threadIdx.x] = key;
    __syncthreads();
  }
  for (uint64_t run = graph.tile;; run *= kWays) {
    grid_barrier();
    const bool last_pass = run * kWays >= graph.signals->longest;
    for_each_in_grid(graph.starts[segments], [&](uint32_t i) {
      const uint32_t segment = segment_of(graph.starts, segments, i), start = graph.starts[segment];
      const uint32_t first = start + uint32_t((i - start) & ~(run * kWays - 1));
      const uint32_t last =
          uint32_t(lesser<uint64_t>(first + run * kWays, graph.starts[segment + 1]));
      const uint32_t within = uint32_t((i - start) & (run - 1));
      const Key key = from[i];
      const uint32_t place =
          first + within + smaller_in_runs(from, first, last, uint32_t(run), i - within, key);
      to[place] = key;
      if (last_pass) placed(place, segment, key);
    });
    if (last_pass) return to;
    Key* const next = from;
    from = to, to = next;
  }
}

}  // namespace detpost::cuda
