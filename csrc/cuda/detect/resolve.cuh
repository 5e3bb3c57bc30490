// Greedy suppression of one chunk of candidates, a thread for each, in rank order.
#pragma once

#include "cuda/detect/chunk.cuh"

namespace detpost::cuda {

// One thread's candidate, and how it has fared so far.
template <class G>
struct Contender {
  using Real = typename G::Real;
  Candidate<G> candidate;
  bool alive;
  Real threshold;  // only eta changes it, and only downwards
  Shares shares;
  Real worst = kApart;  // its largest overlap with a kept box

  // Call once the candidate is set.
  __device__ void set_threshold(const BoxSpec& spec, const Rule& rule, Real value) {
    threshold = value;
    const bool reliable = spec.measure == Measure::kIou && value > Real(1e-3) &&
                          Upright<Real>::is_precise(G::area(candidate.shape, spec.offset));
    const float enough = reliable ? common_share(float(value)) * (1 + kRoundingMargin) : kInfinity;
    shares = {rule.inner_inset(spec), enough, spec.offset};
  }

  __device__ void meet(const Rule& rule, Real overlap) {
    worst = greater(worst, overlap);
    alive = alive && !rule.suppresses(worst, threshold);
  }

  // For the candidates `first + i`, for the set bits i.
  __device__ Guess guess(const ChunkMemory<G>& memory, int first, uint32_t bits) const {
    Guess all = {0, 0};
    while (bits) {
      const int i = pop_lowest(bits);
      const Guess one = memory.guess(shares, first + i, candidate);
      all.likely |= one.likely << i, all.certain |= one.certain << i;
    }
    return all;
  }

  __device__ Real overlap_with(const BoxSpec& spec, const ChunkMemory<G>& memory, int index) const {
    return overlap<G>(spec, memory.shapes[index], candidate.shape);
  }

  // Meets the kept boxes `first + i` that were guessed at.
  __device__ void meet(const BoxSpec& spec, const Rule& rule, const ChunkMemory<G>& memory,
                       int first, Guess guessed) {
    alive = alive && !guessed.certain;
    while (alive && guessed.likely)
      meet(rule, overlap_with(spec, memory, first + pop_lowest(guessed.likely)));
  }

  // Meets the first `count` candidates of `memory`, which are all kept. Each lane goes at its own
  // pace, so a warp takes as long as its busiest lane.
  __device__ void meet_all(const BoxSpec& spec, const Rule& rule, const ChunkMemory<G>& memory,
                           int count, const Bins& bins) {
    uint32_t warps = 0, lanes = 0;
#pragma unroll 4
    for (int first = 0; first < count; first += kWarp)
      warps |= uint32_t(memory.near(first, bins) != 0) << first / kWarp;
    for (int first = 0; alive && (warps | lanes);) {
      if (!lanes) lanes = memory.near(first = pop_lowest(warps) * kWarp, bins);
      const int index = first + pop_lowest(lanes);
      meet(spec, rule, memory, index, memory.guess(shares, index, candidate));
    }
  }
};

// Which lanes of this warp are kept, given who would suppress whom. A lane is kept once no lane
// that could suppress it is left, which takes as many rounds as the longest chain.
__device__ inline uint32_t resolve_warp(bool alive, uint32_t suppressors) {
  uint32_t standing = __ballot_sync(kAllLanes, alive);
  while (true) {
    const uint32_t kept = __ballot_sync(kAllLanes, alive && !(suppressors & standing));
    if (kept == standing) return kept;
    alive = alive && !(suppressors & kept);
    standing = __ballot_sync(kAllLanes, alive);
  }
}

// With eta every kept box changes the threshold, so the lanes take turns.
template <class G>
__device__ uint32_t resolve_warp_in_turns(const BoxSpec& spec, const Rule& rule,
                                          const ChunkMemory<G>& memory, uint32_t touching,
                                          Contender<G>& me) {
  uint32_t kept = 0;
  for (uint32_t turns = kAllLanes; (turns &= __ballot_sync(kAllLanes, me.alive));) {
    const int lane = pop_lowest(turns);
    kept |= 1u << lane;
    me.threshold = rule.adapted(spec, me.threshold);
    if (lane_index() <= lane || !me.alive) continue;
    const bool near = touching >> lane & 1;
    me.meet(rule, near ? me.overlap_with(spec, memory, warp_index() * kWarp + lane) : kApart);
  }
  return kept;
}

// Resolves the first `count` threads' candidates against each other, a warp at a time, until `room`
// are kept. Returns the thread's place among the kept, or -1, and how many were kept in all.
template <class G>
__device__ Prefix<int> resolve_chunk(const BoxSpec& spec, const Rule& rule, int count, int64_t room,
                                     const Bins& bins, ChunkMemory<G>& memory, Contender<G>& me) {
  const int own = warp_index() * kWarp;
  const bool in_turns = rule.eta < 1;
  if (own < count) memory.put(me.candidate, bins);
  __syncthreads();

  // What does not depend on earlier warps, all warps do at once.
  const uint32_t earlier = __ballot_sync(kAllLanes, me.alive) & lanes_before();
  auto [rivals, certain] = me.guess(memory, own, me.alive ? earlier & memory.near(own, bins) : 0);
  for (uint32_t bits = in_turns ? 0 : rivals & ~certain; bits;) {
    const int lane = pop_lowest(bits);
    if (!rule.suppresses(me.overlap_with(spec, memory, own + lane), me.threshold)) {
      rivals &= ~(1u << lane);
    }
  }

  Prefix<int> place = {-1, 0};
  for (int first = 0; first < count && place.total < room; first += kWarp) {
    uint32_t near = 0;
    if (own == first) {
      const uint32_t kept = in_turns ? resolve_warp_in_turns(spec, rule, memory, rivals, me)
                                     : resolve_warp(me.alive, rivals);
      if (kept >> lane_index() & 1) place.before = place.total + __popc(kept & lanes_before());
      if (lane_index() == 0) {
        memory.kept[first / kWarp] = kept;
        memory.thresholds[first / kWarp] = me.threshold;
      }
    } else if (own > first && me.alive) {
      near = memory.near(first, bins);
    }
    __syncthreads();
    const uint32_t kept = memory.kept[first / kWarp];
    place.total += __popc(kept);
    if (in_turns) {
      me.threshold = memory.thresholds[first / kWarp];
      me.meet(rule, kApart);
    }
    me.meet(spec, rule, memory, first, me.guess(memory, first, near & kept));
  }
  if (place.before >= room) place.before = -1;
  place.total = int(lesser<int64_t>(place.total, room));
  __syncthreads();
  return place;
}

}  // namespace detpost::cuda
