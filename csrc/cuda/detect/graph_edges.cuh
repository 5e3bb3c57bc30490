// Finding the graph's edges through a spatial hash.
//
// There is a grid for each power of two. A node lies in the grid whose cells are two to four times
// the size of its inner bounds, in the cell of their first corner. So whatever it
// touches in its own or a coarser grid lies in two by two cells, and every pair is found by its
// smaller member.
#pragma once

#include "cuda/detect/graph.cuh"

namespace detpost::cuda {

__device__ inline int grid_level(const Bounds& inner) { return biased_exponent(inner.size()) + 2; }

template <class G>
__device__ Bucket& bucket_of(const Graph<G>& graph, int32_t x, int32_t y, int level, uint32_t tag) {
  return graph.buckets[cell_hash(x, y, level, tag) >> (32 - graph.bucket_bits)];
}

template <class G>
__device__ Bucket& bucket_of(const Graph<G>& graph, const Node& node) {
  const float scale = cells_per_unit(node.level);
  return bucket_of(graph, int32_t(floorf(node.inner.x1 * scale)),
                   int32_t(floorf(node.inner.y1 * scale)), node.level, node.tag);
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

// Decodes a node and counts it in its bucket. `least_area` is the block's own.
template <class G>
__device__ void add_node(const PlanSpec& plan, const Candidates& candidates, const Opening& opening,
                         const Graph<G>& graph, uint32_t index, uint32_t segment, Key key,
                         uint32_t* least_area) {
  const Head& head = plan.head;
  Candidate<G> candidate = {Bounds::nowhere(), {}, 0};
  const bool valid = index - graph.starts[segment] < plan.rule.top_n &&
                     prepare<G>(head, plan.rule, candidates.image_of(segment), key, candidate) &&
                     (!opening.length || outlives(plan, opening, segment, key, candidate));
  Node node = {candidate.inner, 0, group_tag(candidate.group, segment), kGridLevels, 0};
  if (!node.inner.empty()) {
    node.level = grid_level(node.inner);
    node.area = search_area(G::area(candidate.shape, head.spec.offset));
    atomicMin(&least_area[node.level], bit_cast<uint32_t>(node.area));
    node.index = atomicAdd(&bucket_of(graph, node).count, 1u);
  }
  graph.nodes[index] = node;
  graph.shapes[index] = candidate.shape;
  graph.groups[index] = candidate.group;
  graph.segments[index] = segment;
  graph.states[index] = valid ? kNeverWaited : kSuppressed;
}

// Gives each bucket its stretch, and fills it. Neighbouring threads then search the same buckets.
template <class G>
__device__ void fill_buckets(const Graph<G>& graph, uint32_t count) {
  for_each_in_grid(uint32_t(divide_up(count, kWarp) * kWarp), [&](uint32_t index) {
    const Node node = graph.nodes[lesser(index, count - 1)];
    const bool first = index < count && !node.inner.empty() && node.index == 0;
    const uint32_t own = claim(&graph.signals->entries, first ? bucket_of(graph, node).count : 0);
    if (first) bucket_of(graph, node).first = own;
  });
  grid_barrier();
  for_each_in_grid(count, [&](uint32_t index) {
    Node node = graph.nodes[index];
    if (node.inner.empty()) return;
    const uint32_t at = bucket_of(graph, node).first + node.index;
    node.index = index;
    graph.entries[at] = node;
  });
}

constexpr int kSearchThreads = 256;

// The grids that hold nodes.
struct Levels {
  uint32_t least_area[kGridLevels];
  int top;
};

// Calls `visit(edge)` for this thread's share of the pairs whose inner bounds touch. Returns the
// steps that are left; if they do not suffice, it stops.
template <class G, class Visit>
__device__ int search(const Graph<G>& graph, const Levels& levels, float iou, int64_t item,
                      int steps_left, Visit visit) {
  constexpr int kInFlight = 4;
  const int spread_bits = __ffs(graph.spread) - 1, part = item & (graph.spread - 1);
  const int left = item >> spread_bits & 1, up = item >> spread_bits >> 1 & 1;
  const Node node = graph.entries[item >> (2 + spread_bits)];
  for (int level = node.level; level <= levels.top; ++level) {
    const uint32_t least = levels.least_area[level];
    if (least == ~0u || areas_too_unlike(node.area, bit_cast<float>(least), iou)) continue;
    const float scale = cells_per_unit(level);
    const float x = floorf(node.inner.x2 * scale), y = floorf(node.inner.y2 * scale);
    // Inner bounds reach less than half a cell from their corner.
    if ((left && node.inner.x1 * scale >= x + 0.5f) || (up && node.inner.y1 * scale >= y + 0.5f))
      continue;
    const Bucket bucket = bucket_of(graph, int32_t(x) - left, int32_t(y) - up, level, node.tag);
    if ((steps_left -= int(bucket.count >> spread_bits)) < 0) break;
    const Node* entries = graph.entries + bucket.first;
    for (uint32_t first = part; first < bucket.count; first += kInFlight << spread_bits) {
      uint32_t touching = 0;
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const uint32_t at = first + (i << spread_bits);
        const Bounds inner = entries[lesser(at, bucket.count - 1)].inner;
        touching |= uint32_t((at < bucket.count) & inner.touches(node.inner)) << i;
      }
      while (touching) {
        const Node& other = entries[first + (pop_lowest(touching) << spread_bits)];
        const uint32_t index = other.index;
        if ((other.tag == node.tag) & (other.level == level) &
            (level > node.level || index < node.index))
          visit(Edge{lesser(index, node.index), greater(index, node.index)});
      }
    }
  }
  return steps_left;
}

// Fills the lists of edges, and marks their targets as waiting in round 1. It gives up if they do
// not fit or the buckets are too long, which bounds its time and memory.
template <class G>
__global__ void __launch_bounds__(kSearchThreads, G::kColumns == 4 ? 4 : 2)
    find_edges(const BoxSpec spec, const Rule rule, const __grid_constant__ Graph<G> graph) {
  static_assert(kSearchThreads == kGridLevels);
  constexpr int kStepsAtFirst = 1024, kStepsPerSearch = 128, kQueued = 4096;
  __shared__ Levels levels;
  __shared__ Edge queue[kQueued];  // so that all lanes work out overlaps together
  __shared__ uint32_t queued;
  levels.least_area[threadIdx.x] = graph.signals->least_area[threadIdx.x];
  if (threadIdx.x == 0) levels.top = queued = 0;
  const int64_t items = int64_t(graph.signals->entries) * 4 * graph.spread;
  __syncthreads();
  if (levels.least_area[threadIdx.x] != ~0u) atomicMax(&levels.top, int(threadIdx.x));

  int steps_left = kStepsAtFirst;
  const auto test = [&](Edge edge, uint32_t any) {
    if (!graph.suppresses(spec, rule, edge.from, edge.to)) return;
    const uint32_t list = (blockIdx.x + any) % graph.edge_lists;
    const uint32_t slot = atomicAdd(&graph.edge_counts[list].count, 1u);
    if (slot >= graph.edges_per_list)
      graph.signals->overflowed = 1;
    else
      graph.edges[int64_t(list) * graph.edges_per_list + slot] = edge;
    graph.states[edge.to] = 1;
  };
  for (int64_t turn = blockIdx.x; turn * kSearchThreads < items; turn += gridDim.x) {
    if (__syncthreads_or(__ldcg(&graph.signals->overflowed))) return;
    if (const int64_t item = turn * kSearchThreads + threadIdx.x; item < items) {
      steps_left = search(graph, levels, rule.safe_iou(spec), item, steps_left + kStepsPerSearch,
                          [&](Edge edge) {
                            const uint32_t at = atomicAdd(&queued, 1u);
                            at < kQueued ? void(queue[at] = edge) : test(edge, at);
                          });
    }
    if (steps_left < 0) graph.signals->overflowed = 1;
    __syncthreads();
    const uint32_t count = lesser<uint32_t>(queued, kQueued);
    __syncthreads();
    if (threadIdx.x == 0) queued = 0;
    for (uint32_t i = threadIdx.x; i < count; i += kSearchThreads) test(queue[i], i / kWarp);
  }
}

}  // namespace detpost::cuda
