#include "cuda/block.cuh"
#include "cuda/correspond/correspond.h"
#include "cuda/launch.cuh"

namespace detpost::cuda {
namespace {

using namespace correspond;

constexpr int kWarps = kLanes / kWarp;
constexpr int kMostSums = 28;
static_assert(kWarp == kLanesInRow);

// A block as a team; see common/correspond/team.h.
struct Block {
  struct Shared {
    float lanes[kMostSums][kLanes], totals[kMostSums];
    uint64_t least[kWarps];
  };
  Shared& shared;

  // The first barrier keeps a visit from changing what a slower thread has yet to read.
  template <class Visit>
  __device__ void each(int32_t count, Visit visit) {
    __syncthreads();
    for (int64_t i = threadIdx.x; i < count; i += kLanes) visit(int32_t(i));
    __syncthreads();
  }

  template <class Key>
  __device__ uint64_t least(int32_t count, Key key) {
    uint64_t best = ~uint64_t(0);
    for (int64_t i = threadIdx.x; i < count; i += kLanes)
      best = lesser<uint64_t>(best, key(int32_t(i)));
    for (int distance = kWarp / 2; distance; distance /= 2)
      best = lesser<uint64_t>(best, __shfl_xor_sync(kAllLanes, best, distance));
    if (lane_index() == 0) shared.least[warp_index()] = best;
    __syncthreads();
    for (uint64_t other : shared.least) best = lesser(best, other);
    __syncthreads();
    return best;
  }

  // Each warp takes a stretch of the items, 32 at a time, so that its loads are adjacent.
  template <class Is, class Put>
  __device__ int32_t select(int32_t rows, int32_t columns, Is is, Put put) {
    constexpr int kRounds = 8;
    const uint32_t count = uint32_t(rows) * columns;
    int32_t total = 0;
    __syncthreads();
    for (uint32_t start = 0; start < count; start += kRounds * kLanes) {
      const uint32_t first = start + warp_index() * kRounds * kWarp + lane_index();
      bool chosen[kRounds];
      uint32_t ballots[kRounds];
      int32_t in_warp = 0;
#pragma unroll
      for (int round = 0; round < kRounds; ++round) {
        const uint32_t i = first + round * kWarp, at = lesser(i, count - 1);
        chosen[round] = is(at / columns, at % columns) && i < count;
      }
#pragma unroll
      for (int round = 0; round < kRounds; ++round)
        in_warp += __popc(ballots[round] = __ballot_sync(kAllLanes, chosen[round]));
      const Prefix<int32_t> prefix = block_prefix(lane_index() == kWarp - 1 ? in_warp : 0);
      int32_t rank = total + prefix.before;
#pragma unroll
      for (int round = 0; round < kRounds; ++round) {
        const uint32_t i = first + round * kWarp;
        if (chosen[round])
          put(rank + __popc(ballots[round] & lanes_before()), i / columns, i % columns);
        rank += __popc(ballots[round]);
      }
      total += prefix.total;
    }
    __syncthreads();
    return total;
  }

  template <class Terms>
  __device__ auto sum(int32_t count, Terms terms) {
    using Total = decltype(terms(0));
    static_assert(Total::kSize <= kMostSums);
    Total total = {};
#pragma unroll 2
    for (int64_t i = threadIdx.x; i < count; i += kLanes) {
      const Total term = terms(int32_t(i));
#pragma unroll
      for (int k = 0; k < Total::kSize; ++k) total[k] += term[k];
    }
#pragma unroll
    for (int k = 0; k < Total::kSize; ++k) shared.lanes[k][threadIdx.x] = total[k];
    __syncthreads();
    for (int k = warp_index(); k < Total::kSize; k += kWarps) {
      float value = shared.lanes[k][lane_index()];
      for (int warp = 1; warp < kWarps; ++warp)
        value += shared.lanes[k][warp * kWarp + lane_index()];
      for (int half = kWarp / 2; half; half /= 2) value += __shfl_down_sync(kAllLanes, value, half);
      if (lane_index() == 0) shared.totals[k] = value;
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < Total::kSize; ++k) total[k] = shared.totals[k];
    return total;
  }
};

template <class Kernel>
__global__ void __launch_bounds__(kLanes) run_tasks(typename Kernel::Params params, int64_t first) {
  // Together, these must stay within the 48 KB that every GPU allows.
  __shared__ Block::Shared of_team;
  __shared__ typename Kernel::Shared shared;
  Block team = {of_team};
  Kernel::run(team, shared, params, first + blockIdx.x);
}

constexpr int kStretch = 16;  // pixels of a row that one thread counts

__global__ void take_census(CensusCall call) {
  const int64_t in_row = divide_up(call.map.width, kStretch);
  const int64_t count = in_row * call.map.height * call.images;
  for (int64_t i = int64_t(blockIdx.x) * kLanes + threadIdx.x; i < count;
       i += int64_t(gridDim.x) * kLanes) {
    const int32_t image = i / in_row / call.map.height, y = i / in_row % call.map.height;
    const int32_t x = i % in_row * kStretch;
    count_runs(call.map, call.classes, image, y, x, lesser(x + kStretch, call.map.width),
               [&](int32_t label, const Census& run) {
                 Census& all = call.census[int64_t(image) * call.classes + label];
                 atomicAdd(&all.pixels, run.pixels);
                 atomicMax(&all.from_right, run.from_right);
                 atomicMax(&all.from_bottom, run.from_bottom);
                 atomicMax(&all.from_left, run.from_left);
                 atomicMax(&all.from_top, run.from_top);
               });
  }
}

struct Gpu {
  static constexpr int64_t kMostBlocks = 1 << 30;
  Context& context;

  template <class T>
  T* scratch(int64_t count) {
    return context.take<T>(count);
  }
  template <class T>
  const T* input(const T* values, int64_t count) {
    T* copy = scratch<T>(count);
    upload(context, copy, values, count * sizeof(T));
    return copy;
  }
  template <class T>
  T* output(T*, int64_t count) {
    return scratch<T>(count);
  }
  template <class T>
  void fetch(T* values, const T* on_device, int64_t count) {
    download(context, values, on_device, count * sizeof(T));
  }

  template <class Kernel>
  void run(const typename Kernel::Params& params, int64_t tasks) {
    for (int64_t first = 0; first < tasks; first += kMostBlocks) {
      const uint32_t blocks = lesser(tasks - first, kMostBlocks);
      launch(context, {blocks, kLanes}, run_tasks<Kernel>, params, first);
    }
  }
};

void perform(Gpu& gpu, const CensusCall& call) {
  const int64_t records = int64_t(call.images) * call.classes;
  const int64_t stretches = divide_up(call.map.width, kStretch) * call.map.height * call.images;
  CensusCall there = call;
  there.census = gpu.output(call.census, records);
  clear(gpu.context, there.census, records * sizeof(Census));
  const uint32_t blocks = clamp<int64_t>(divide_up(stretches, kLanes), 1, Gpu::kMostBlocks);
  launch(gpu.context, {blocks, kLanes}, take_census, there);
  gpu.fetch(call.census, there.census, records);
}

}  // namespace

template <class Call>
void run_correspond(Context& context, const Call& call) {
  Gpu gpu = {context};
  perform(gpu, call);
}

template void run_correspond(Context&, const CensusCall&);
template void run_correspond(Context&, const VotingCall&);
template void run_correspond(Context&, const KeypointPoseCall&);
template void run_correspond(Context&, const MapPoseCall&);

}  // namespace detpost::cuda
