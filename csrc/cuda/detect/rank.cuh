// Ranking within one block: finding the best keys of a list, and sorting them.
#pragma once

#include "common/detect/rank.h"
#include "cuda/block.cuh"

namespace detpost::cuda {

constexpr int kDigitBits = 11;

template <int kThreads>
struct RankMemory {
  Key keys[kThreads];
  union {
    Key spare[kThreads];
    uint32_t sizes[1 << kDigitBits];
  };
  uint32_t count, digit, before, within;
};

// Calls `visit(key)` for every key, with the loads of several in flight. Whole warps make each
// call; past the end the key is kNoKey.
template <int kThreads, class Visit>
__device__ void for_each_key(const Key* keys, uint32_t count, Visit visit) {
  constexpr int kInFlight = 8;
  for (uint32_t first = 0; first < count; first += kInFlight * kThreads) {
    Key batch[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      const uint32_t at = first + i * kThreads + threadIdx.x;
      batch[i] = at < count ? keys[at] : kNoKey;
    }
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads + warp_index() * kWarp < count) visit(batch[i]);
    }
  }
}

// A key such that from `least` to `most` of the keys lie between `floor` and it, both included.
// At least `least` keys must be `floor` or above. Radix selection, which ends as soon as it can.
template <int kThreads>
__device__ Key find_ceiling(const Key* keys, uint32_t count, Key floor, uint32_t least,
                            uint32_t most, RankMemory<kThreads>& memory) {
  constexpr int kPerThread = (1 << kDigitBits) / kThreads;
  Key low = 0, high = kNoKey - 1;  // the range being divided
  uint32_t below = 0;
  for (int shift = 64 - kDigitBits;; shift = greater(0, shift - kDigitBits)) {
    uint32_t* own = memory.sizes + threadIdx.x * kPerThread;
    for (int i = 0; i < kPerThread; ++i) own[i] = 0;
    __syncthreads();
    const Key from = greater(low, floor);
    for_each_key<kThreads>(keys, count, [&](Key key) {
      if (key >= from && key <= high) atomicAdd(&memory.sizes[(key - low) >> shift], 1u);
    });
    __syncthreads();
    uint32_t sum = 0;
    for (int i = 0; i < kPerThread; ++i) sum += own[i];
    uint32_t before = below + block_prefix(sum).before;
    for (int i = 0; i < kPerThread; before += own[i++]) {
      if (before < least && least <= before + own[i]) {
        memory.digit = threadIdx.x * kPerThread + i;
        memory.before = before;
        memory.within = own[i];
      }
    }
    __syncthreads();
    low += Key(memory.digit) << shift;
    high = lesser(low + ((Key(1) << shift) - 1), high);
    below = memory.before;
    if (below + memory.within <= most) return high;
  }
}

// Appends the keys from `floor` to `ceiling` to `out`, in no order. `size` counts them.
template <int kThreads>
__device__ void copy_between(const Key* keys, uint32_t count, Key floor, Key ceiling, Key* out,
                             uint32_t* size) {
  for_each_key<kThreads>(keys, count, [&](Key key) {
    const bool wanted = key >= floor && key <= ceiling;
    const uint32_t lanes = __ballot_sync(kAllLanes, wanted);
    if (!lanes) return;
    uint32_t at = 0;
    if (lane_index() == 0) at = atomicAdd(size, uint32_t(__popc(lanes)));
    at = __shfl_sync(kAllLanes, at, 0) + __popc(lanes & lanes_before());
    if (wanted) out[at] = key;
  });
}

// Thread i gives one key and gets the i-th smallest. Threads from `count` on must give kNoKey.
// Each warp sorts its own by a bitonic network; then runs are merged, a key's new place being its
// place in its run plus the smaller keys in the others.
template <int kThreads>
__device__ Key block_sort(Key key, uint32_t count, RankMemory<kThreads>& memory) {
  const bool busy = warp_index() * kWarp < count;
  if (busy) {
#pragma unroll
    for (int run = 2; run <= kWarp; run *= 2) {
#pragma unroll
      for (int distance = run / 2; distance > 0; distance /= 2) {
        const Key other = __shfl_xor_sync(kAllLanes, key, distance);
        const bool wants_smaller = !(lane_index() & distance) == !(lane_index() & run);
        key = (other < key) == wants_smaller ? other : key;
      }
    }
  }
  if (count <= kWarp) return key;

  constexpr uint32_t kWays = 4;
  Key *from = memory.keys, *to = memory.spare;
  from[threadIdx.x] = key;
  to[threadIdx.x] = kNoKey;
  __syncthreads();
  for (uint32_t run = kWarp; run < count; run *= kWays) {
    if (key != kNoKey) {
      const uint32_t first = threadIdx.x & ~(run * kWays - 1), own = (threadIdx.x - first) / run;
      uint32_t place = first + threadIdx.x % run;
#pragma unroll
      for (uint32_t way = 1; way < kWays; ++way) {
        const uint32_t start = first + (own ^ way) * run;
        if (start >= count) continue;
        uint32_t smaller = 0;
        for (uint32_t step = run / 2; step > 0; step /= 2) {
          smaller += from[start + smaller + step - 1] < key ? step : 0;
        }
        place += smaller + (from[start + smaller] < key);
      }
      to[place] = key;
    }
    __syncthreads();
    key = to[threadIdx.x];
    Key* const next = from;
    from = to, to = next;
  }
  return key;
}

}  // namespace detpost::cuda
