// Deciding the graph's nodes: in parallel rounds, or in rank order where those do not end soon.
#pragma once

#include "cuda/detect/graph.cuh"

namespace detpost::cuda {

constexpr int32_t kAllResolved = kSuppressed;
constexpr int32_t kKeptInOrder = -1;  // a state below every round

// A node that did not wait in the last round is kept, since all its better neighbours are
// suppressed: exactly greedy suppression. Returns the lowest state of an unresolved node.
template <class G>
__device__ int32_t resolve_in_rounds(const Graph<G>& graph) {
  constexpr int32_t kLastRound = 40;
  for (int32_t round = 2;; ++round) {
    bool waiting = false;
    for (uint32_t list = blockIdx.x; list < graph.edge_lists; list += gridDim.x) {
      const Edge* edges = graph.edges + int64_t(list) * graph.edges_per_list;
      const uint32_t count = __ldg(&graph.edge_counts[list].count);
      for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) {
        const Edge edge = edges[i];
        const int32_t from = graph.states[edge.from], to = graph.states[edge.to];
        if (from == kSuppressed || to == kSuppressed) continue;
        const bool kept = from < round - 1;
        if (kept || to < round) atomicMax(&graph.states[edge.to], kept ? kSuppressed : round);
        waiting |= !kept;
      }
    }
    if (__syncthreads_or(waiting) && threadIdx.x == 0) atomicMax(&graph.signals->waiting, round);
    grid_barrier();
    if (graph.signals->waiting < round) return kAllResolved;
    if (round == kLastRound) return round - 1;
  }
}

template <class G>
union OrderMemory {
  uint32_t members[kChunk<G>];
  ChunkMemory<G> chunk;
};

// Resolves the next chunk of a segment's unresolved nodes, and lists those that it keeps.
template <class G>
__device__ void resolve_next_chunk(const PlanSpec& plan, const Graph<G>& graph, uint32_t segment,
                                   int32_t unresolved, int32_t pass, OrderMemory<G>& memory) {
  constexpr uint32_t kThreads = kChunk<G>;
  __shared__ uint32_t resume;
  uint32_t* members = memory.members;
  const uint32_t start = graph.starts[segment], end = graph.starts[segment + 1];
  uint32_t* cursor = graph.cursors + 2 * segment;
  uint32_t next = pass == 1 ? start : cursor[0], count = 0;
  while (next < end && count < kThreads) {
    const uint32_t index = next + threadIdx.x;
    const int32_t state = index < end ? graph.states[index] : kSuppressed;
    const bool open = state >= unresolved && state != kSuppressed;
    const Prefix<uint32_t> prefix = block_prefix(uint32_t(open));
    if (open && count + prefix.before < kThreads) members[count + prefix.before] = index;
    if (open && count + prefix.before == kThreads) resume = index;
    __syncthreads();
    next = count + prefix.total > kThreads ? resume : next + kThreads;
    count = lesser(count + prefix.total, kThreads);
  }

  Contender<G> me;
  me.alive = threadIdx.x < count;
  const uint32_t index = me.alive ? members[threadIdx.x] : 0;
  me.candidate = {Bounds::nowhere(), {}, 0};
  if (me.alive) me.candidate = {graph.nodes[index].inner, graph.shapes[index], graph.groups[index]};
  me.set_threshold(plan.head.spec, plan.rule,
                   plan.rule.threshold_of<typename G::Real>(plan.head.spec, me.candidate.group));
  __syncthreads();
  const Bins bins(memory.chunk.range_of(me.candidate.inner, count), me.candidate.inner,
                  me.candidate.group);
  const Prefix<int> place =
      resolve_chunk(plan.head.spec, plan.rule, count, kNoLimit, bins, memory.chunk, me);
  if (threadIdx.x < count) graph.states[index] = place.before < 0 ? kSuppressed : kKeptInOrder;
  if (place.before >= 0) graph.scratch[start + place.before] = index;
  if (threadIdx.x == 0) {
    cursor[0] = next, cursor[1] = place.total;
    if (next < end) graph.signals->unfinished = pass;
  }
}

// For long chains and dense heaps. Each pass resolves one chunk of every segment, and then the
// whole GPU tests the remaining nodes against the boxes that it kept.
template <class G>
__device__ void resolve_in_order(const PlanSpec& plan, const Graph<G>& graph, uint32_t segments,
                                 int32_t unresolved, OrderMemory<G>& memory) {
  for (int32_t pass = 1;; ++pass) {
    for (uint32_t segment = blockIdx.x; segment < segments; segment += gridDim.x) {
      resolve_next_chunk(plan, graph, segment, unresolved, pass, memory);
    }
    grid_barrier();
    if (graph.signals->unfinished < pass) return;
    for_each_in_grid(graph.starts[segments], [&](uint32_t index) {
      const int32_t state = graph.states[index];
      if (state < unresolved || state == kSuppressed) return;
      const uint32_t segment = graph.segments[index], count = graph.cursors[2 * segment + 1];
      const uint32_t* kept = graph.scratch + graph.starts[segment];
      const Bounds inner = graph.nodes[index].inner;
      constexpr int kInFlight = 8;
      for (uint32_t first = 0; first < count; first += kInFlight) {
        uint32_t near = 0;
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          near |= uint32_t(inner.touches(graph.nodes[kept[lesser(first + i, count - 1)]].inner))
                  << i;
        }
        while (near) {
          if (graph.suppresses(plan.head.spec, plan.rule,
                               kept[lesser(first + pop_lowest(near), count - 1)], index)) {
            graph.states[index] = kSuppressed;
            return;
          }
        }
      }
    });
    grid_barrier();
  }
}

}  // namespace detpost::cuda
