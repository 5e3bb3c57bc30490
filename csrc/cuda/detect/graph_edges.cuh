// Finding the graph's edges through a spatial hash.
//
// There is a grid for each power of two. A node lies in the grid whose cells are two to four times
// the size of its inner bounds, in the cell of the inner bounds's first corner. So whatever it
// touches in its own or a coarser grid lies in two by two cells, and every pair is found by its
// smaller member.
#pragma once

#include "cuda/detect/graph.cuh"

namespace detpost::cuda {

__device__ inline int grid_level(const Bounds& inner) { return biased_exponent(inner.size()) + 2; }

template <class G>
__device__ uint32_t* bucket_of(const Graph<G>& graph, int32_t x, int32_t y, int level, uint32_t tag,
                               uint32_t part) {
  return graph.buckets + ((cell_hash(x, y, level, tag) >> (32 - graph.bucket_bits)) ^ part);
}

// Whether a valid candidate outlives the opening. One that the opening itself has kept loses its
// bounds, since it has no more to do with the others.
template <class G>
__device__ bool outlives(const PlanSpec& plan, const Opening& opening, uint32_t segment, Key key,
                         Candidate<G>& candidate) {
  const int64_t start = opening.survivors.starts[segment];
  const uint32_t count = opening.survivors.counts[segment];
  const Key* keys = opening.survivors.keys + start;
  const uint32_t better = count_below(keys, count, key);
  if (better < opening.length) {
    candidate.inner = Bounds::nowhere();
    return better < count && keys[better] == key;
  }
  const auto threshold = plan.rule.threshold_of<typename G::Real>(plan.head.spec, 0);
  for (uint32_t i = 0; i < count; ++i) {
    const Candidate<G>& kept = static_cast<const Candidate<G>*>(opening.boxes)[start + i];
    if (kept.inner.touches(candidate.inner) && kept.group == candidate.group &&
        plan.rule.suppresses(overlap<G>(plan.head.spec, kept.shape, candidate.shape), threshold)) {
      candidate.inner = Bounds::nowhere();
      return false;
    }
  }
  return true;
}

// Decodes a node and enters it in the hash. `least_area` is the block's own.
template <class G>
__device__ void add_node(const PlanSpec& plan, const Candidates& candidates, const Opening& opening,
                         const Graph<G>& graph, uint32_t index, uint32_t segment, Key key,
                         uint32_t* least_area) {
  const Head& head = plan.head;
  Candidate<G> candidate = {Bounds::nowhere(), {}, 0};
  const bool valid = index - graph.starts[segment] < plan.rule.top_n &&
                     prepare<G>(head, plan.rule, candidates.image_of(segment), key, candidate) &&
                     (!opening.length || outlives(plan, opening, segment, key, candidate));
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

constexpr int kSearchThreads = 256;

// Fills the lists of edges, and marks their targets as waiting in round 1. It gives up if they do
// not fit or the buckets are too long, which bounds its time and memory. It mostly waits for
// memory, so it is a kernel of its own, of which more threads fit.
template <class G>
__global__ void __launch_bounds__(kSearchThreads, G::kColumns == 4 ? 6 : 3)
    find_edges(const BoxSpec spec, const Rule rule, const __grid_constant__ Graph<G> graph,
               const uint32_t segments) {
  static_assert(kSearchThreads == kGridLevels);
  __shared__ uint32_t least_area[kGridLevels], occupied[kGridLevels / kWarp];
  least_area[threadIdx.x] = graph.signals->least_area[threadIdx.x];
  const uint32_t levels = __ballot_sync(kAllLanes, least_area[threadIdx.x] != ~0u);
  if (lane_index() == 0) occupied[warp_index()] = levels;
  if (__syncthreads_or(__ldcg(&graph.signals->overflowed))) return;

  int top_level = 0;
  for (int i = 0; i < kGridLevels / kWarp; ++i) {
    if (occupied[i]) top_level = i * kWarp + 31 - __clz(occupied[i]);
  }
  const float iou = rule.safe_iou(spec);
  const int spread_bits = __ffs(graph.spread) - 1;
  constexpr int kStepsAtFirst = 1024, kStepsPerSearch = 128;
  int steps_left = kStepsAtFirst;

  for_each_in_grid(int64_t(graph.starts[segments]) * 4 << spread_bits, [&](int64_t item) {
    if (steps_left < 0) return;
    steps_left += kStepsPerSearch;
    const uint32_t index = uint32_t(item >> (2 + spread_bits)), part = item & (graph.spread - 1);
    const int left = item >> spread_bits & 1, up = item >> spread_bits >> 1 & 1;
    const uint32_t list = uint32_t(item / kWarp) % graph.edge_lists;
    const Node node = graph.nodes[index];
    for (int level = node.level; level <= top_level; ++level) {
      const uint32_t least = least_area[level];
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
            other.inner.touches(node.inner) && graph.suppresses(spec, rule, edge.from, edge.to)) {
          const uint32_t slot = atomicAdd(&graph.edge_counts[list].count, 1u);
          if (slot >= graph.edges_per_list) {
            steps_left = -1;
            return;
          }
          graph.edges[int64_t(list) * graph.edges_per_list + slot] = edge;
          graph.states[edge.to] = 1;
        }
        at = other.next;
      }
    }
  });
  if (steps_left < 0) graph.signals->overflowed = 1;
}

}  // namespace detpost::cuda
