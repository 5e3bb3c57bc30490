// Suppression by the whole GPU, in three kernels: the memory that they share.
//
// The nodes of the graph are all candidates, ordered by segment and then by rank. An edge runs
// from a node to a later one that it would suppress.
#pragma once

#include <cooperative_groups.h>

#include "cuda/detect/resolve.cuh"
#include "cuda/detect/segments.cuh"

namespace detpost::cuda {

// One sector of memory.
struct alignas(32) Node {
  Bounds inner;
  uint32_t index;  // by rank. In the nodes that lie by rank, its place in its bucket instead.
  uint32_t tag;    // of its group and segment
  int32_t level;   // of its grid
  float area;
};

// A stretch of the entries.
struct alignas(8) Bucket {
  uint32_t first, count;
};

struct Edge {
  uint32_t from, to;
};

// Far enough apart for atomics not to queue.
struct alignas(128) EdgeCount {
  uint32_t count;
};

// A node's state is the last round in which it had to wait for a better node, or one of these.
constexpr int32_t kNeverWaited = 0, kSuppressed = INT32_MAX;

struct Signals {
  const Key* keys;  // of the nodes
  uint32_t entries;
  uint32_t longest;                  // segment
  uint32_t overflowed;               // the search gave up: the edges are incomplete
  int32_t waiting;                   // the last round in which a node waited
  int32_t unfinished;                // the last pass of the fallback that left work
  uint32_t least_area[kGridLevels];  // as bits; all ones for a level without nodes
};

template <class G>
struct Graph {
  Signals* signals;
  uint32_t* starts;       // each segment's first node, and then their number
  uint32_t* tile_starts;  // likewise, for the tiles in which they are sorted
  uint32_t tile;          // a power of two
  Key *keys, *spare_keys;

  Node* nodes;
  typename G::Shape* shapes;
  int64_t* groups;
  uint32_t* segments;
  int32_t* states;

  Node* entries;  // the nodes with bounds again, bucket by bucket of the spatial hash
  Bucket* buckets;
  int bucket_bits;
  int spread;   // the threads that share the search of a bucket
  Edge* edges;  // a list for each block that resolves
  EdgeCount* edge_counts;
  uint32_t edge_lists, edges_per_list;

  uint32_t* scratch;  // a word for each node, and one more
  uint32_t* cursors;  // two for each segment
  uint32_t* block_totals;

  __device__ bool suppresses(const BoxSpec& spec, const Rule& rule, uint32_t from,
                             uint32_t to) const {
    using Real = typename G::Real;
    const bool rivals = (groups[from] == groups[to]) & (segments[from] == segments[to]);
    // An upright overlap costs less than waiting for those loads before starting its own.
    if (G::kColumns != 4 && !rivals) return false;
    const Real value = overlap<G>(spec, shapes[from], shapes[to]);
    return rivals & rule.suppresses(value, rule.threshold_of<Real>(spec, groups[to]));
  }
};

__device__ inline void grid_barrier() { cooperative_groups::this_grid().sync(); }

// Calls `work(i)` for every i below `count`. Warps are dealt to the blocks in turn, so that even a
// small count uses every multiprocessor.
template <class Index, class Work>
__device__ void for_each_in_grid(Index count, Work work) {
  const Index first = (warp_index() * gridDim.x + blockIdx.x) * kWarp + lane_index();
  for (Index i = first; i < count; i += gridDim.x * blockDim.x) work(i);
}

// The segment whose range of `starts` holds `index`.
__device__ inline uint32_t segment_of(const uint32_t* starts, uint32_t segments, uint32_t index) {
  return count_below(starts + 1, segments - 1, index + 1);
}

}  // namespace detpost::cuda
