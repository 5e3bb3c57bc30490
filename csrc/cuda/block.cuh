// What the threads of a block do together. Blocks are one-dimensional and hold whole warps.
#pragma once

#include <cuda_runtime.h>

#include "common/portable.h"

namespace detpost::cuda {

constexpr int kWarp = 32;
constexpr uint32_t kAllLanes = 0xffffffff;

__device__ inline int lane_index() { return threadIdx.x % kWarp; }
__device__ inline int warp_index() { return threadIdx.x / kWarp; }
__device__ inline uint32_t lanes_before() { return (1u << lane_index()) - 1; }

// Clears the lowest set bit and returns its position.
__device__ inline int pop_lowest(uint32_t& bits) {
  const int position = __ffs(bits) - 1;
  bits &= bits - 1;
  return position;
}

template <class T>
struct Prefix {
  T before;  // the sum over earlier threads
  T total;
};

template <class T>
__device__ Prefix<T> warp_prefix(T value) {
  T sum = value;
  for (int distance = 1; distance < kWarp; distance *= 2) {
    const T earlier = __shfl_up_sync(kAllLanes, sum, distance);
    if (lane_index() >= distance) sum += earlier;
  }
  return {T(sum - value), __shfl_sync(kAllLanes, sum, kWarp - 1)};
}

// Gives each thread of a warp `size` adjacent places after `*used`. Their order is arbitrary.
template <class T>
__device__ T claim(T* used, T size) {
  const Prefix<T> prefix = warp_prefix(size);
  const T start = lane_index() == 0 && prefix.total ? atomicAdd(used, prefix.total) : 0;
  return __shfl_sync(kAllLanes, start, 0) + prefix.before;
}

// Also a barrier.
template <class T>
__device__ Prefix<T> block_prefix(T value) {
  __shared__ T warp_totals[kWarp];
  const Prefix<T> in_warp = warp_prefix(value);
  if (lane_index() == 0) warp_totals[warp_index()] = in_warp.total;
  __syncthreads();
  const bool present = lane_index() < int(blockDim.x) / kWarp;
  const Prefix<T> warps = warp_prefix(present ? warp_totals[lane_index()] : T(0));
  __syncthreads();
  return {T(__shfl_sync(kAllLanes, warps.before, warp_index()) + in_warp.before), warps.total};
}

// Sets starts[i] to the sum of size(0) to size(i - 1), for i up to and including `count`.
template <class T, class Size>
__device__ T running_sums(int64_t count, T* starts, Size size) {
  T total = 0;
  for (int64_t first = 0; first < count; first += blockDim.x) {
    const int64_t i = first + threadIdx.x;
    const Prefix<T> prefix = block_prefix(i < count ? T(size(i)) : T(0));
    if (i < count) starts[i] = total + prefix.before;
    total += prefix.total;
  }
  if (threadIdx.x == 0) starts[count] = total;
  return total;
}

// True in the one block that gets here last, which then sees what the others wrote before.
// `arrivals` starts at 0.
__device__ inline bool arrives_last(uint32_t* arrivals) {
  __syncthreads();
  if (gridDim.x == 1) return true;
  bool last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicAdd(arrivals, 1u) == gridDim.x - 1;
    __threadfence();
  }
  return __syncthreads_or(last);
}

}  // namespace detpost::cuda
