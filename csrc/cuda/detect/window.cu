#include "cuda/detect/window.cuh"

#include <cmath>

#include "cuda/detect/rank.cuh"
#include "cuda/detect/resolve.cuh"

namespace detpost::cuda {
namespace {

constexpr int kRankThreads = 512, kPairThreads = 256;
constexpr int kTreeDepth = 8, kTile = (1 << kTreeDepth) - 1;

// The work of both kernels is quadratic. These keep each to some tens of microseconds on an H100.
struct Budget {
  static constexpr double kPairs = 1 << 27, kComparisons = 1u << 31;  // of all segments
  static constexpr int64_t kLongestRanked = 1 << 15, kMostSegments = 128;
  static constexpr int64_t kFewCandidates = 1000;  // one block is as quick with fewer,
  static constexpr float kStrictThreshold = 0.2f;  // and such a threshold seldom leaves more
};

// A block sorts one tile of a segment's list, and counts where all the list's keys fall within it.
template <class G>
__global__ void __launch_bounds__(kRankThreads)
    rank_tiles(const __grid_constant__ PlanSpec plan, const Candidates candidates,
               const Windows windows) {
  __shared__ RankMemory<kRankThreads> memory;
  __shared__ Key tree[kTile + 1];    // level by level, since a sorted array's probes share a bank
  __shared__ uint32_t below[kTile];  // each of the tile's keys, but not below the one before it
  const uint32_t segment = blockIdx.y, first = blockIdx.x * kTile;
  KeyList list = candidates.shortlists.of(segment);
  if (!list.count) list = candidates.of(plan.head, segment);
  if (list.count > gridDim.x * kTile) list.count = 0;
  const uint32_t wanted =
      uint32_t(lesser<int64_t>(lesser(list.count, windows.size), plan.rule.top_n));
  if (first == 0 && threadIdx.x == 0) windows.counts[segment] = wanted;
  if (first >= list.count) return;

  const uint32_t count = lesser<uint32_t>(kTile, list.count - first);
  const Key key =
      block_sort(threadIdx.x < count ? list.keys[first + threadIdx.x] : kNoKey, count, memory);
  if (threadIdx.x < kTile) {
    tree[(kTile + 2 + threadIdx.x) >> __ffs(threadIdx.x + 1)] = key;
    below[threadIdx.x] = 0;
  }
  __syncthreads();
  for_each_key<kRankThreads>(list.keys, list.count, [&](Key other) {
    uint32_t node = 1;
#pragma unroll
    for (int depth = 0; depth < kTreeDepth; ++depth) node += node + (tree[node] <= other);
    if (node - (kTile + 1) < count) atomicAdd(&below[node - (kTile + 1)], 1u);
  });
  __syncthreads();
  const uint32_t own = threadIdx.x < count ? below[threadIdx.x] : 0;
  const uint32_t rank = block_prefix(own).before + own;
  if (threadIdx.x >= count || rank >= wanted) return;
  const int64_t place = windows.place(segment, rank);
  Candidate<G> candidate;
  windows.valid[place] =
      prepare<G>(plan.head, plan.rule, candidates.image_of(segment), key, candidate);
  static_cast<Candidate<G>*>(windows.candidates)[place] = candidate;
  windows.keys[place] = key;
}

// A warp tests 32 candidates, a lane for each, against 32 others.
template <class G>
__global__ void __launch_bounds__(kPairThreads)
    test_pairs(const BoxSpec spec, const Rule rule, const Windows windows) {
  __shared__ Candidate<G> staged[kPairThreads];
  const uint32_t segment = blockIdx.y, count = windows.counts[segment];
  const uint32_t words = uint32_t(divide_up(count, kWarp));
  const auto* all =
      static_cast<const Candidate<G>*>(windows.candidates) + windows.place(segment, 0);
  const Candidate<G>* others = staged + warp_index() * kWarp;
  for (uint32_t item = warp_index() * gridDim.x + blockIdx.x; item < words * (words + 1) / 2;
       item += gridDim.x * (kPairThreads / kWarp)) {
    const uint32_t later = uint32_t(sqrtf(8 * item + 2) - 1) / 2;  // the row of a triangle
    const uint32_t word = item - later * (later + 1) / 2, rank = later * kWarp + lane_index();
    Contender<G> me;
    me.candidate = all[lesser(rank, count - 1)];
    staged[threadIdx.x] = all[lesser(word * kWarp + lane_index(), count - 1)];
    me.set_threshold(spec, rule, rule.threshold_of<typename G::Real>(spec, me.candidate.group));
    __syncwarp();
    uint32_t near = 0;
#pragma unroll
    for (int i = 0; i < kWarp; ++i)
      near |= uint32_t(me.candidate.inner.touches(others[i].inner)) << i;
    uint32_t bits = 0;
    for (near &= word == later ? lanes_before() : kAllLanes; near;) {
      const int i = pop_lowest(near);
      Guess guess = {others[i].group == me.candidate.group, 0};
      if constexpr (G::kColumns == 4)
        guess = guess_upright<G>(me.shares, guess.likely, others[i].shape, me.candidate.shape);
      if (guess.likely && !guess.certain)
        guess.certain =
            rule.suppresses(overlap<G>(spec, others[i].shape, me.candidate.shape), me.threshold);
      bits |= guess.certain << i;
    }
    windows.suppressors(segment, rank, word) = bits;
    __syncwarp();
  }
}

}  // namespace

uint32_t window_size(const PlanSpec& plan, const Candidates& candidates) {
  const Rule& rule = plan.rule;
  const int64_t segments = candidates.segments(plan.head);
  const int64_t most = lesser(candidates.longest, rule.top_n),
                likely = lesser(most, likely_examined(rule));
  if (!rule.suppress || rule.eta < 1 || rule.score_threshold >= Budget::kStrictThreshold ||
      likely < Budget::kFewCandidates || segments > Budget::kMostSegments) {
    return 0;
  }
  const int64_t affordable = lesser<int64_t>(std::sqrt(Budget::kPairs / segments), kLargestWindow);
  return uint32_t(divide_up(lesser(lesser(2 * likely, most), affordable), kWarp) * kWarp);
}

Windows open_windows(const PlanSpec& plan, Context& context, const Candidates& candidates) {
  Windows windows = {window_size(plan, candidates)};
  if (!windows.size) return windows;
  const int64_t segments = candidates.segments(plan.head), places = segments * windows.size;
  const int64_t longest = lesser<int64_t>(std::sqrt(Budget::kComparisons / segments),
                                          lesser(candidates.longest, Budget::kLongestRanked));
  const int64_t words = windows.size / kWarp, items = words * (words + 1) / 2;
  const int64_t blocks = lesser(divide_up(items, kPairThreads / kWarp), divide_up(2048, segments));
  windows.counts = context.take<uint32_t>(segments);
  windows.keys = context.take<Key>(places);
  windows.valid = context.take<bool>(places);
  windows.bits = context.take<uint32_t>(places * words);
  with_geometry(plan.head.spec, [&](auto geometry) {
    using G = decltype(geometry);
    windows.candidates = context.take<Candidate<G>>(places);
    launch(context, {dim3(divide_up(longest, kTile), segments), kRankThreads}, rank_tiles<G>, plan,
           candidates, windows);
    launch(context, {dim3(blocks, segments), kPairThreads}, test_pairs<G>, plan.head.spec,
           plan.rule, windows);
  });
  return windows;
}

}  // namespace detpost::cuda
