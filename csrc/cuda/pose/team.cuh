// A block as the team of common/pose/peak.h.
#pragma once

#include "common/pose/voter.h"
#include "cuda/block.cuh"

namespace detpost::cuda::voting {

// The threads of a block share out the items. Each loads `kBatch` of them before it looks at the
// first, since a block that is alone with its work would else spend its time waiting for memory.
template <int kBatch, class Item, class Visit>
__device__ void for_each_item(const Item* items, hough::Range range, Visit visit) {
  const uint32_t end = range.end, step = blockDim.x;
  for (uint32_t first = range.begin + threadIdx.x; first < end; first += kBatch * step) {
    Item batch[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      batch[i] = items[first + i * step < end ? first + i * step : first];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (first + i * step < end) visit(batch[i], first + i * step);
    }
  }
}

// A value as shuffles and shared memory take it.
template <class T>
struct Words {
  uint32_t words[sizeof(T) / 4];

  __device__ T value() const {
    T value;
    memcpy(static_cast<void*>(&value), words, sizeof(T));
    return value;
  }
};

// These two give every thread the merged totals. `Total{}` merges as nothing.
template <class Total>
__device__ Total merge_warp(Total total) {
  for (int distance = 1; distance < kWarp; distance *= 2) {
    Words<Total> other = bit_cast<Words<Total>>(total);
    for (uint32_t& word : other.words) word = __shfl_xor_sync(kAllLanes, word, distance);
    total.merge(other.value());
  }
  return total;
}

template <class Total>
__device__ Total merge_block(Total total) {
  __shared__ Words<Total> of_warp[kWarp];
  total = merge_warp(total);
  if (lane_index() == 0) of_warp[warp_index()] = bit_cast<Words<Total>>(total);
  __syncthreads();
  total = lane_index() < int(blockDim.x) / kWarp ? of_warp[lane_index()].value() : Total{};
  __syncthreads();
  return merge_warp(total);
}

struct WholeBlock {
  template <class Total, class Item, class Add>
  __device__ static Total fold(const Item* items, hough::Range range, Add add) {
    Total total;
    for_each_item<4>(items, range, [&](const Item& item, uint32_t) { add(total, item); });
    return merge_block(total);
  }
};

}  // namespace detpost::cuda::voting
