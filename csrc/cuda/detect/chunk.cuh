// A chunk of candidates in shared memory, a thread for each, and the search for those near a box.
#pragma once

#include "common/detect/rule.h"
#include "cuda/block.cuh"

namespace detpost::cuda {

// A decoded candidate, as suppression needs it.
template <class G>
struct Candidate {
  Bounds inner;
  typename G::Shape shape;
  int64_t group;  // its label, or 0 if classes are ignored
};

// False for a candidate that is dropped, whose inner bounds are then nowhere.
template <class G>
__device__ __forceinline__ bool prepare(const Head& head, const Rule& rule, int64_t image, Key key,
                                        Candidate<G>& out) {
  Decoded<G> decoded = {};
  const bool valid = decode<G>(head, image, key, decoded);
  out.group = rule.class_agnostic ? 0 : decoded.label;
  out.inner = Bounds::nowhere();
  out.shape = {};
  if (valid && rule.suppress) {
    out.shape = shape_of<G>(head.spec, decoded.box);
    out.inner = G::inner_bounds(out.shape, head.spec.offset, rule.inner_inset(head.spec));
  }
  return valid;
}

// The threads of a block, and so the candidates of a chunk: as many as shared memory holds.
template <class G>
constexpr int kChunk = sizeof(typename G::Shape) <= 16                  ? 1024
                       : sizeof(typename G::Shape) <= 48 || kIsSolid<G> ? 512
                                                                        : 256;

// The inner bounds' four sides and its group, each as one of 32 bins. Binning keeps the order of
// coordinates, so inner bounds whose bins are apart do not touch.
struct Bins {
  int x1, y1, x2, y2, group;
  bool present;

  // `range` is divided evenly. Inner bounds outside it are not present.
  __device__ Bins(const Bounds& range, const Bounds& inner, int64_t label) {
    const float across = kWarp / greater(range.x2 - range.x1, 1e-30f);
    const float down = kWarp / greater(range.y2 - range.y1, 1e-30f);
    const auto bin = [](float position) {
      return int(lesser(greater(0.f, position), kWarp - 1.f));
    };
    x1 = bin((inner.x1 - range.x1) * across), x2 = bin((inner.x2 - range.x1) * across);
    y1 = bin((inner.y1 - range.y1) * down), y2 = bin((inner.y2 - range.y1) * down);
    group = int(label & (kWarp - 1));
    present = inner.touches(range);
  }
};

__device__ inline Bounds warp_hull(Bounds own) {
  for (int distance = 1; distance < kWarp; distance *= 2) {
    own = {lesser(own.x1, __shfl_xor_sync(kAllLanes, own.x1, distance)),
           lesser(own.y1, __shfl_xor_sync(kAllLanes, own.y1, distance)),
           greater(own.x2, __shfl_xor_sync(kAllLanes, own.x2, distance)),
           greater(own.y2, __shfl_xor_sync(kAllLanes, own.y2, distance))};
  }
  return own;
}

// Lane b gets the lanes whose `bin` is at most b, by comparing bit after bit, lowest first.
__device__ inline uint32_t lanes_at_most(int bin) {
  uint32_t at_most = kAllLanes;
#pragma unroll
  for (int bit = 1; bit < kWarp; bit *= 2) {
    const uint32_t clear = __ballot_sync(kAllLanes, !(bin & bit));
    at_most = lane_index() & bit ? at_most | clear : at_most & clear;
  }
  return at_most;
}

// Lane b gets the lanes whose `bin` is below b.
__device__ inline uint32_t lanes_below(uint32_t at_most) {
  const uint32_t earlier = __shfl_up_sync(kAllLanes, at_most, 1);
  return lane_index() ? earlier : 0;
}

// How much of their summed areas two boxes have in common, if one suppresses the other.
struct Shares {
  float needed, enough;
  float offset;  // of the areas' sides
};

// Bits, for one box or for a warp's.
struct Guess {
  uint32_t likely, certain;
};

template <class G>
__device__ Guess guess_upright(const Shares& shares, bool rivals, const typename G::Shape better,
                               const typename G::Shape& worse) {
  const auto common = G::intersection(better, worse, shares.offset);
  const auto both = G::area(better, shares.offset) + G::area(worse, shares.offset);
  return {uint32_t(rivals & (common > 0) & !(common < shares.needed * both)),
          uint32_t(rivals & (common > shares.enough * both))};
}

template <class G>
struct ChunkMemory {
  static constexpr int kWarps = kChunk<G> / kWarp;
  // Upright boxes are quicker to test than to look up their inner bounds. 3D boxes leave no room
  // for theirs, which cost less to work out again than a smaller chunk would.
  static constexpr bool kKeepsInners = G::kColumns != 4 && !kIsSolid<G>;

  // For each warp and bin, a bit for each lane whose side is no further in than that bin. Five
  // lookups then compare a box with 32 others.
  struct Table {
    uint32_t x1[kWarp], y1[kWarp], x2[kWarp], y2[kWarp], group[kWarp];
  };

  Table tables[kWarps];
  typename G::Shape shapes[kChunk<G>];
  int64_t groups[kChunk<G>];
  Bounds inners[kKeepsInners ? kChunk<G> : 1];
  Bounds hulls[kWarps];
  uint32_t kept[kWarps];
  typename G::Real thresholds[kWarps];  // where eta has taken it after each warp

  // The hull of the inner bounds of the first `count` threads. Also a barrier.
  __device__ Bounds range_of(const Bounds& inner, int count) {
    const bool busy = warp_index() * kWarp < count;
    const Bounds own = busy ? warp_hull(inner) : Bounds::nowhere();
    if (lane_index() == 0) hulls[warp_index()] = own;
    __syncthreads();
    return warp_hull(hulls[lane_index() % kWarps]);
  }

  // For whole warps.
  __device__ void put(const Candidate<G>& candidate, const Bins& bins) {
    shapes[threadIdx.x] = candidate.shape;
    groups[threadIdx.x] = candidate.group;
    if constexpr (kKeepsInners) inners[threadIdx.x] = candidate.inner;
    Table& table = tables[warp_index()];
    const int bin = lane_index();
    const uint32_t groups_at_most = lanes_at_most(bins.group);
    table.x1[bin] = lanes_at_most(bins.x1);
    table.y1[bin] = lanes_at_most(bins.y1);
    table.x2[bin] = ~lanes_below(lanes_at_most(bins.x2));
    table.y2[bin] = ~lanes_below(lanes_at_most(bins.y2));
    table.group[bin] =
        groups_at_most & ~lanes_below(groups_at_most) & __ballot_sync(kAllLanes, bins.present);
  }

  // Bit i is set if candidate `first + i` may suppress a box in these bins.
  __device__ uint32_t near(int first, const Bins& bins) const {
    const Table& table = tables[first / kWarp];
    const uint32_t lanes = table.x1[bins.x2] & table.y1[bins.y2] & table.x2[bins.x1] &
                           table.y2[bins.y1] & table.group[bins.group];
    return bins.present ? lanes : 0;
  }

  // A quick test without branches. A box that is not `likely` to suppress the candidate does not,
  // and one that is `certain` to does.
  __device__ Guess guess(const Shares& shares, int index, const Candidate<G>& candidate) const {
    const bool rivals = groups[index] == candidate.group;
    if constexpr (kKeepsInners) {
      return {uint32_t(rivals & candidate.inner.touches(inners[index])), 0};
    } else if constexpr (kIsSolid<G>) {
      const Bounds inner = G::inner_bounds(shapes[index], 0, shares.needed);
      return {uint32_t(rivals & candidate.inner.touches(inner)), 0};
    } else {
      return guess_upright<G>(shares, rivals, shapes[index], candidate.shape);
    }
  }
};

}  // namespace detpost::cuda
