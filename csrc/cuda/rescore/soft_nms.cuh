// Soft NMS on the GPU. Both ways multiply each score by the CPU's factors in the CPU's order.
#pragma once

#include "common/rescore/decay.h"
#include "cuda/rescore/pairs.cuh"

namespace detpost::cuda::rescoring {

// A row's state is its key: the score so far, with the lowest bit set once that is final. A dropped
// row has kNoKey. So keys only ever grow.
constexpr Key kFinal = 1;

__device__ inline Key after_decay(const DecayParams& params, int64_t row, Key key, float factor) {
  const float score = decayed(score_of(key), factor);
  return score < params.rows.rule.score_threshold ? kNoKey : params.key(row, score);
}

// The smallest key of the warp, in every lane.
__device__ inline Key warp_least(Key key) {
  for (int distance = kWarp / 2; distance; distance /= 2) {
    key = lesser(key, Key(__shfl_xor_sync(kAllLanes, key, distance)));
  }
  return key;
}

constexpr int kTurnThreads = 512;

// The block gives the rows from `start` up to `end` their turns, one at a time. False if the row
// after those, whose key is `beyond`, may be due one.
__device__ inline bool take_turns(const DecayParams& params, const Prepared& all, Key* keys,
                                  int64_t start, int64_t end, Key beyond) {
  __shared__ Key warp_bests[kTurnThreads / kWarp];
  __shared__ int64_t chosen;
  const RankedRows& rows = params.rows;
  const int64_t first = start + threadIdx.x;
  for (int64_t row = first; row < end; row += kTurnThreads) {
    keys[row] = params.key(row, rows.scores[row]);
  }
  int64_t last = 0;
  Bounds reach = Bounds::nowhere();
  for (int64_t turn = 0; turn < rows.rule.cap; ++turn) {
    Key own = kNoKey;
    int64_t own_row = 0;
    for (int64_t row = first; row < end; row += kTurnThreads) {
      Key key = keys[row];
      if (all.inners[row].touches(reach) && key != kNoKey && rows.group(row) == rows.group(last)) {
        key = after_decay(params, row, key, params.soft_factor(all.shapes.overlap(last, row)));
        keys[row] = key;
      }
      if (key < own) own = key, own_row = row;
    }
    const Key in_warp = warp_least(own);
    if (lane_index() == 0) warp_bests[warp_index()] = in_warp;
    __syncthreads();
    const Key best = warp_least(warp_bests[lane_index() % (kTurnThreads / kWarp)]);
    if (best >= beyond) return beyond == kNoKey;
    if (best == own) {
      params.out.set(own_row, score_of(own));
      keys[chosen = own_row] = kNoKey;
    }
    __syncthreads();
    last = chosen, reach = all.inners[last];
  }
  return true;
}

// A block for each image. For a cap, and for too many pairs to list.
static __global__ void __launch_bounds__(kTurnThreads)
    resolve_in_turns(DecayParams params, Prepared all, Key* keys) {
  const int64_t first = params.rows.first(blockIdx.x), end = params.rows.end(blockIdx.x);
  for (int64_t window = params.first_window();; window *= DecayParams::kWindowGrowth) {
    const int64_t stop = lesser(first + window, end);
    if (take_turns(params, all, keys, first, stop, params.key_at(stop, end))) return;
    __syncthreads();
  }
}

// For each row, the rows that it would lower or be lowered by.
struct Rivals {
  struct Edge {
    uint32_t row;
    float factor;
  };
  uint32_t* counts;
  unsigned long long* ends;  // of each row's edges; then the number of all edges
  Edge* edges;               // null while they are being counted
};

struct ListRivals {
  DecayParams params;
  Rivals rivals;

  __device__ void operator()(uint32_t a, uint32_t b, double overlap) const {
    const float factor = params.soft_factor(overlap);
    if (factor < 1) note(a, {b, factor}), note(b, {a, factor});
  }
  __device__ void note(uint32_t row, Rivals::Edge edge) const {
    if (rivals.edges) {
      rivals.edges[atomicAdd(rivals.ends + row, 1ull)] = edge;
    } else {
      atomicAdd(rivals.counts + row, 1u);
    }
  }
};

// A row waits until the key of its `blocker` is no longer `seen`.
struct Wait {
  Key applied;  // the final key of the last rival that lowered it
  Key seen;
  uint32_t blocker;
};

static __global__ void place_rivals(DecayParams params, Rivals rivals, Key* keys, Wait* waits) {
  const int64_t row = thread_row(), count = params.rows.count;
  const unsigned long long size = row < count ? rivals.counts[row] : 0;
  const unsigned long long start = claim(rivals.ends + count, size);
  if (row >= count) return;
  rivals.ends[row] = start;
  keys[row] = params.key(row, params.rows.scores[row]) | (size ? 0 : kFinal);
  waits[row] = {0, kNoKey, uint32_t(row)};
  if (!size) params.out.set(row, params.rows.scores[row]);
}

// The warp takes one row as far as it can go. Of the rivals that have not yet lowered it, look at
// the best. If the row is better still, its score is final. If that rival is final, its turn comes
// before all the others', so apply it. Otherwise wait. A stale key only makes the row wait.
__device__ inline void advance(const DecayParams& params, const Rivals& rivals, volatile Key* keys,
                               int64_t row, Key& key, Wait& wait) {
  const uint32_t count = rivals.counts[row];
  const Rivals::Edge* edges = rivals.edges + (rivals.ends[row] - count);
  while (key != kNoKey) {
    Key own = kNoKey;
    Rivals::Edge edge = {};
    for (uint32_t i = lane_index(); i < count; i += kWarp) {
      const Rivals::Edge next = edges[i];
      const Key other = keys[next.row];
      if (other > wait.applied && other < own) own = other, edge = next;
    }
    const Key best = warp_least(own);
    if (key < best) {
      key |= kFinal;
      return;
    }
    const int holder = __ffs(__ballot_sync(kAllLanes, own == best)) - 1;
    if (!(best & kFinal)) {
      wait.seen = best, wait.blocker = __shfl_sync(kAllLanes, edge.row, holder);
      return;
    }
    wait.applied = best;
    key = after_decay(params, row, key, __shfl_sync(kAllLanes, edge.factor, holder));
  }
}

constexpr int kResolveThreads = 256;

// Cooperative. Each lane watches some rows, and its warp serves those that need not wait. The best
// unfinished row never has to, so this ends.
static __global__ void __launch_bounds__(kResolveThreads)
    resolve_scores(DecayParams params, Rivals rivals, volatile Key* keys, Wait* waits) {
  const int64_t warps = int64_t(gridDim.x) * kResolveThreads / kWarp;
  for (bool unfinished = true; unfinished;) {
    unfinished = false;
    bool idle = true;
    for (int64_t first = thread_row() / kWarp; first < params.rows.count; first += kWarp * warps) {
      const int64_t row = first + lane_index() * warps;
      const Key own = row < params.rows.count ? Key(keys[row]) : Key(kNoKey);
      const bool open = !(own & kFinal);
      const Wait watched = open ? waits[row] : Wait{};
      uint32_t ready = __ballot_sync(kAllLanes, open && keys[watched.blocker] != watched.seen);
      unfinished |= __any_sync(kAllLanes, open);
      idle &= !ready;
      while (ready) {
        const int lane = pop_lowest(ready);
        Key key = __shfl_sync(kAllLanes, own, lane);
        Wait wait = {__shfl_sync(kAllLanes, watched.applied, lane), 0, 0};
        advance(params, rivals, keys, first + lane * warps, key, wait);
        if (lane != lane_index()) continue;
        keys[row] = key, waits[row] = wait;
        if (key & kFinal && key != kNoKey) params.out.set(row, score_of(key));
      }
    }
    if (idle) __nanosleep(200);
  }
}

// False, with nothing decided, if the pairs would take too much memory. The host waits to see.
inline bool resolve_in_parallel(Context& context, const DecayParams& params, const Prepared& all,
                                Key* keys) {
  constexpr int64_t kEdgesPerRow = 128, kSpareEdges = 1 << 25;
  const int64_t count = params.rows.count;
  const PairGrid grid = pair_grid(context, all);
  Rivals rivals = {take_zeros<uint32_t>(context, count),
                   take_zeros<unsigned long long>(context, count + 1), nullptr};
  Wait* waits = context.take<Wait>(count);
  for_each_pair(context, grid, ListRivals{params, rivals});
  launch(context, by_row(count), place_rivals, params, rivals, keys, waits);
  int64_t edges;
  download(context, &edges, rivals.ends + count, sizeof(edges));
  if (edges > kEdgesPerRow * count + kSpareEdges) return false;

  rivals.edges = context.take<Rivals::Edge>(edges);
  for_each_pair(context, grid, ListRivals{params, rivals});
  int resident;
  check(
      cudaOccupancyMaxActiveBlocksPerMultiprocessor(&resident, resolve_scores, kResolveThreads, 0));
  const int64_t blocks = lesser<int64_t>(resident * multiprocessors(context),
                                         divide_up(count, kResolveThreads / kWarp));
  launch(context, {uint32_t(blocks), kResolveThreads, true}, resolve_scores, params, rivals, keys,
         waits);
  return true;
}

}  // namespace detpost::cuda::rescoring
