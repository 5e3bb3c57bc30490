// A head start for sequential NMS. The whole GPU ranks and decodes the best candidates of each
// segment, its window, and tests all their pairs. The segment's block then has only bits to
// resolve.
#pragma once

#include "cuda/detect/chunk.cuh"
#include "cuda/detect/segments.cuh"

namespace detpost::cuda {

constexpr uint32_t kLargestWindow = 4096;

// Each array has `size` places for each segment, in rank order.
struct Windows {
  uint32_t size = 0;  // a multiple of 32; 0 if there are no windows
  uint32_t* counts = nullptr;
  Key* keys = nullptr;
  void* candidates = nullptr;  // Candidate<G>
  bool* valid = nullptr;
  uint32_t* bits = nullptr;

  __device__ int64_t place(uint32_t segment, uint32_t rank) const {
    return int64_t(segment) * size + rank;
  }

  // Bit i says whether the candidate of rank 32 * word + i would suppress that of this rank.
  // Only the words up to the rank's own are written.
  __device__ uint32_t& suppressors(uint32_t segment, uint32_t rank, uint32_t word) const {
    return bits[(int64_t(segment) * (size / kWarp) + word) * size + rank];
  }
};

// The size of the windows that pay, or 0.
uint32_t window_size(const PlanSpec& plan, const Candidates& candidates);
Windows open_windows(const PlanSpec& plan, Context& context, const Candidates& candidates);

// A bit for each candidate.
template <int kThreads>
struct WindowMemory {
  alignas(16) uint32_t standing[kThreads / kWarp];  // in this chunk, and not yet suppressed
  alignas(16) uint32_t kept[kLargestWindow / kWarp];
};

// Whether the candidate of rank `first + threadIdx.x` is kept, once all before `first` are decided.
// In each round, a candidate is kept if all that would suppress it are known to be suppressed.
template <int kThreads>
__device__ bool resolve_window(const Windows& windows, uint32_t segment, uint32_t first,
                               uint32_t count, WindowMemory<kThreads>& memory) {
  constexpr int kWarps = kThreads / kWarp;
  const uint32_t rank = lesser(first + threadIdx.x, count - 1), decided = first / kWarp;
  const bool present = first + threadIdx.x < count;
  const auto word = [&](uint32_t at) { return __ldg(&windows.suppressors(segment, rank, at)); };
  uint32_t hit = 0, earlier[kWarps];
#pragma unroll 32
  for (uint32_t at = 0; at < (present ? decided : 0); ++at) hit |= word(at) & memory.kept[at];
#pragma unroll
  for (int i = 0; i < kWarps; ++i) earlier[i] = present && i < warp_index() ? word(decided + i) : 0;
  const uint32_t own = word(rank / kWarp);
  const auto meets = [&](const uint32_t* others) {  // those of the earlier warps
    uint32_t common = 0;
#pragma unroll
    for (int i = 0; i < kWarps; i += 4) {
      if (i >= warp_index()) break;
      const uint4 four = *reinterpret_cast<const uint4*>(others + i);
      common |= (earlier[i] & four.x) | (earlier[i + 1] & four.y) | (earlier[i + 2] & four.z) |
                (earlier[i + 3] & four.w);
    }
    return common != 0;
  };

  bool open = windows.valid[windows.place(segment, rank)] && present && !hit;
  uint32_t kept_lanes = 0, open_lanes = __ballot_sync(kAllLanes, open);
  while (true) {
    if (lane_index() == 0) memory.standing[warp_index()] = kept_lanes | open_lanes;
    if (!__syncthreads_or(open_lanes)) break;
    const bool waits = open_lanes && meets(memory.standing);
    while (const uint32_t newly = __ballot_sync(kAllLanes, open && !waits && !(own & open_lanes))) {
      kept_lanes |= newly;
      open = open && !((own | 1u << lane_index()) & newly);
      open_lanes = __ballot_sync(kAllLanes, open);
    }
    if (lane_index() == 0) memory.kept[decided + warp_index()] = kept_lanes;
    __syncthreads();
    if (open_lanes) open = open && !meets(memory.kept + decided);
    open_lanes = __ballot_sync(kAllLanes, open);
  }
  if (lane_index() == 0) memory.kept[decided + warp_index()] = kept_lanes;
  return kept_lanes >> lane_index() & 1;
}

}  // namespace detpost::cuda
