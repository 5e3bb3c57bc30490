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

template <int kThreads>
struct WindowMemory {
  struct alignas(8) State {
    uint32_t kept, open;  // a bit for each lane
  };
  State states[2][kThreads / kWarp];  // of each warp, in odd and in even rounds
  uint32_t kept[kLargestWindow / kWarp];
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
  uint32_t hit = 0;
#pragma unroll 16
  for (uint32_t at = 0; at < (present ? decided : 0); ++at) hit |= word(at) & memory.kept[at];
  bool open = present && windows.valid[windows.place(segment, rank)] && !hit;
  uint32_t earlier[kWarps];
#pragma unroll
  for (int i = 0; i < kWarps; ++i) earlier[i] = open && i < warp_index() ? word(decided + i) : 0;
  const uint32_t own = open ? word(rank / kWarp) : 0;

  uint32_t kept_lanes = 0, open_lanes = __ballot_sync(kAllLanes, open);
  for (int round = 0;; round ^= 1) {
    auto* states = memory.states[round];
    if (lane_index() == 0) states[warp_index()] = {kept_lanes, open_lanes};
    if (!__syncthreads_or(open_lanes)) break;
    if (!open_lanes) continue;
    uint32_t waits = 0;
#pragma unroll
    for (int i = 0; i < kWarps; ++i) {
      const auto state = states[i];
      hit |= earlier[i] & state.kept, waits |= earlier[i] & state.open;
    }
    for (uint32_t newly = 1; newly;) {
      open = open && !hit && !((own | 1u << lane_index()) & kept_lanes);
      open_lanes = __ballot_sync(kAllLanes, open);
      kept_lanes |= newly = __ballot_sync(kAllLanes, open && !waits && !(own & open_lanes));
    }
  }
  if (lane_index() == 0) memory.kept[decided + warp_index()] = kept_lanes;
  return kept_lanes >> lane_index() & 1;
}

}  // namespace detpost::cuda
