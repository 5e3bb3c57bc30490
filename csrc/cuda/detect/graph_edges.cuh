// Finding the graph's edges through a spatial hash.
//
// There is a grid for each power of two. A node lies in the grid whose cells are two to four times
// the size of its inner bounds, in the cell of the inner bounds's first corner. So whatever it
// touches in its own or a coarser grid lies in two by two cells, and every pair is found by its
// smaller member.
#pragma once

#include "cuda/detect/graph.cuh"

namespace detpost::cuda {

struct SearchMemory {
  uint32_t least_area[kGridLevels];
  uint32_t occupied[kGridLevels / kWarp];
  uint32_t edge_count;
};

__device__ inline int grid_level(const Bounds& inner) { return biased_exponent(inner.size()) + 2; }

template <class G>
__device__ uint32_t* bucket_of(const Graph<G>& graph, int32_t x, int32_t y, int level, uint32_t tag,
                               uint32_t part) {
  return graph.buckets + ((cell_hash(x, y, level, tag) >> (32 - graph.bucket_bits)) ^ part);
}

// Decodes a node and enters it in the hash. `least_area` is the block's own.
template <class G>
__device__ void add_node(const PlanSpec& plan, const Candidates& candidates, const Graph<G>& graph,
                         uint32_t index, uint32_t segment, Key key, uint32_t* least_area) {
  const Head& head = plan.head;
  Candidate<G> candidate = {Bounds::nowhere(), {}, 0};
  const bool valid = index - graph.starts[segment] < plan.rule.top_n &&
                     prepare<G>(head, plan.rule, candidates.image_of(segment), key, candidate);
  Node node = {candidate.inner, kNoNode, group_tag(candidate.group, segment), kGridLevels, 0};
  if (!node.inner.empty()) {
    node.level = grid_level(node.inner);
    node.area = search_area(G::area(candidate.shape, head.spec.offset));
    atomicMin(&least_area[node.level], bit_cast<uint32_t>(node.area));
    const float scale = cells_per_unit(node.level);
    node.next = atomicExch(bucket_of(graph, int32_t(floorf(node.inner.x1 * scale)),
                                     int32_t(floorf(node.inner.y1 * scale)), node.level, node.tag,
                                     index & (graph.spread - 1)),
                           index);
  }
  graph.nodes[index] = node;
  graph.shapes[index] = candidate.shape;
  graph.groups[index] = candidate.group;
  graph.segments[index] = segment;
  graph.states[index] = valid ? kNeverWaited : kSuppressed;
}

// Fills the block's share of the edges, and marks their targets as waiting in round 1. It gives up
// if they do not fit or the buckets are too long, which bounds its time and memory.
template <class G>
__device__ uint32_t find_edges(const PlanSpec& plan, const Graph<G>& graph, uint32_t count,
                               SearchMemory& memory) {
  static_assert(kChunk<G> >= kGridLevels);
  if (threadIdx.x < kGridLevels) {
    const uint32_t area = memory.least_area[threadIdx.x] = graph.signals->least_area[threadIdx.x];
    const uint32_t occupied = __ballot_sync(kAllLanes, area != ~0u);
    if (lane_index() == 0) memory.occupied[warp_index()] = occupied;
  }
  if (threadIdx.x == 0) memory.edge_count = 0;
  __syncthreads();

  int top_level = 0;
  for (int i = 0; i < kGridLevels / kWarp; ++i) {
    if (memory.occupied[i]) top_level = i * kWarp + 31 - __clz(memory.occupied[i]);
  }
  Edge* edges = graph.edges + int64_t(blockIdx.x) * graph.edges_per_block;
  const float iou = plan.rule.safe_iou(plan.head.spec);
  const int spread_bits = __ffs(graph.spread) - 1;
  constexpr int kStepsAtFirst = 1024, kStepsPerSearch = 128;
  int steps_left = kStepsAtFirst;

  for_each_in_grid(int64_t(count) * 4 << spread_bits, [&](int64_t item) {
    if (steps_left < 0) return;
    steps_left += kStepsPerSearch;
    const uint32_t index = uint32_t(item >> (2 + spread_bits)), part = item & (graph.spread - 1);
    const int left = item >> spread_bits & 1, up = item >> spread_bits >> 1 & 1;
    const Node node = graph.nodes[index];
    for (int level = node.level; level <= top_level; ++level) {
      const uint32_t least = memory.least_area[level];
      if (least == ~0u || areas_too_unlike(node.area, bit_cast<float>(least), iou)) continue;
      const float scale = cells_per_unit(level);
      const float x = floorf(node.inner.x2 * scale), y = floorf(node.inner.y2 * scale);
      // Inner bounds reach less than half a cell from their corner.
      if ((left && node.inner.x1 * scale >= x + 0.5f) || (up && node.inner.y1 * scale >= y + 0.5f))
        continue;
      uint32_t at = *bucket_of(graph, int32_t(x) - left, int32_t(y) - up, level, node.tag, part);
      Node ahead = at == kNoNode ? node : graph.nodes[at];
      while (at != kNoNode && --steps_left >= 0) {
        const Node other = ahead;
        if (other.next != kNoNode) ahead = graph.nodes[other.next];  // arrives during the test
        const Edge edge = {lesser(at, index), greater(at, index)};
        if (other.tag == node.tag && other.level == level && (level > node.level || at < index) &&
            other.inner.touches(node.inner) && graph.suppresses(plan, edge.from, edge.to)) {
          const uint32_t slot = atomicAdd(&memory.edge_count, 1u);
          if (slot >= graph.edges_per_block) {
            steps_left = -1;
            return;
          }
          edges[slot] = edge;
          graph.states[edge.to] = 1;
        }
        at = other.next;
      }
    }
  });
  if (steps_left < 0) graph.signals->overflowed = 1;
  __syncthreads();
  return memory.edge_count;
}

}  // namespace detpost::cuda
