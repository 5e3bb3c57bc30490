// Suppression by the whole GPU: sort, find the overlapping pairs, resolve them, and compact.
#include "cuda/detect/graph_edges.cuh"
#include "cuda/detect/graph_resolve.cuh"
#include "cuda/detect/graph_sort.cuh"

namespace detpost::cuda {
namespace {

// How many nodes the earlier blocks' ranges keep. Also a barrier for the grid.
template <class G>
__device__ uint32_t kept_before(const Graph<G>& graph, uint32_t first, uint32_t last) {
  uint32_t sum = 0;
  for (uint32_t i = first + threadIdx.x; i < last; i += blockDim.x)
    sum += graph.states[i] != kSuppressed;
  sum = block_prefix(sum).total;
  if (threadIdx.x == 0) graph.block_totals[blockIdx.x] = sum;
  grid_barrier();

  sum = 0;
  for (uint32_t block = threadIdx.x; block < blockIdx.x; block += blockDim.x)
    sum += graph.block_totals[block];
  return block_prefix(sum).total;
}

// Moves the kept keys together. Each block takes one range of the nodes, unless one block alone is
// done sooner than they could agree.
template <class G>
__device__ void compact(const PlanSpec& plan, const Graph<G>& graph, const Key* keys,
                        uint32_t segments, const Survivors& survivors) {
  const uint32_t count = graph.starts[segments];
  const bool alone = count <= 3 * blockDim.x;
  if (alone && blockIdx.x > 0) return;
  const uint32_t blocks = alone ? 1 : gridDim.x, share = uint32_t(divide_up(count, blocks));
  const uint32_t first = lesser(count, blockIdx.x * share), last = lesser(count, first + share);
  uint32_t before = alone ? 0 : kept_before(graph, first, last);
  for (uint32_t from = first; from < last; from += blockDim.x) {
    const uint32_t i = from + threadIdx.x;
    const bool kept = i < last && graph.states[i] != kSuppressed;
    const Prefix<uint32_t> prefix = block_prefix(uint32_t(kept));
    if (i < last) graph.scratch[i] = before + prefix.before;
    if (kept) survivors.keys[before + prefix.before] = keys[i];
    before += prefix.total;
  }
  if (blockIdx.x == blocks - 1 && threadIdx.x == 0) graph.scratch[count] = before;

  __syncthreads();
  if (!alone && !arrives_last(survivors.arrivals)) return;
  for (uint32_t segment = threadIdx.x; segment < segments; segment += blockDim.x) {
    const uint32_t start = graph.scratch[graph.starts[segment]];
    survivors.starts[segment] = start;
    survivors.counts[segment] = graph.scratch[graph.starts[segment + 1]] - start;
  }
  __syncthreads();
  survivors.tally(plan);
}

template <class G>
__global__ void __launch_bounds__(kChunk<G>)
    make_nodes(const __grid_constant__ PlanSpec plan, const Candidates candidates,
               const Opening opening, const __grid_constant__ Graph<G> graph) {
  __shared__ RankMemory<kChunk<G>> memory;
  __shared__ uint32_t least_area[kGridLevels];
  static_assert(kChunk<G> >= kGridLevels);
  if (blockIdx.x == 0)
    lay_out_segments(candidates, uint32_t(candidates.segments(plan.head)), graph);
  for_each_in_grid(int64_t(1) << graph.bucket_bits, [&](int64_t i) { graph.buckets[i] = {}; });
  for_each_in_grid(graph.edge_lists, [&](uint32_t i) { graph.edge_counts[i].count = 0; });
  if (threadIdx.x < kGridLevels) least_area[threadIdx.x] = ~0u;
  grid_barrier();

  const Key* keys = sort_segments(
      plan.head, candidates, graph, memory, [&](uint32_t index, uint32_t segment, Key key) {
        add_node(plan, candidates, opening, graph, index, segment, key, least_area);
      });
  __syncthreads();
  if (threadIdx.x < kGridLevels && least_area[threadIdx.x] != ~0u)
    atomicMin(&graph.signals->least_area[threadIdx.x], least_area[threadIdx.x]);
  if (blockIdx.x == 0 && threadIdx.x == 0) graph.signals->keys = keys;
  grid_barrier();
  fill_buckets(graph, graph.starts[candidates.segments(plan.head)]);
}

template <class G>
__global__ void __launch_bounds__(kChunk<G>)
    resolve_nodes(const __grid_constant__ PlanSpec plan, const __grid_constant__ Graph<G> graph,
                  const uint32_t segments, const Survivors survivors) {
  __shared__ OrderMemory<G> memory;
  const int32_t unresolved = graph.signals->overflowed ? kNeverWaited : resolve_in_rounds(graph);
  if (unresolved != kAllResolved) resolve_in_order(plan, graph, segments, unresolved, memory);
  compact(plan, graph, graph.signals->keys, segments, survivors);
}

template <class G>
Graph<G> allocate_graph(Context& context, const Candidates& candidates, int64_t segments,
                        int blocks) {
  const int64_t nodes = candidates.total;
  // A crowd has about three edges for each box. Small inputs get room for far denser ones.
  const int64_t edges = greater(8 * nodes, lesser<int64_t>(128 * nodes, 1 << 22));
  Graph<G> graph;
  graph.tile = tile_for(candidates.longest, kChunk<G>);
  graph.spread = 1;
  while (graph.spread < 8 && nodes * 4 * graph.spread <= int64_t(blocks) * 4096) graph.spread *= 2;
  graph.bucket_bits = 10;
  while (graph.bucket_bits < 30 && (1 << graph.bucket_bits) < nodes) ++graph.bucket_bits;
  graph.edge_lists = blocks;
  graph.edges_per_list = uint32_t(lesser<int64_t>(edges / blocks + kChunk<G>, INT32_MAX));

  graph.signals = context.take<Signals>(1);
  graph.starts = context.take<uint32_t>(segments + 1);
  graph.tile_starts = context.take<uint32_t>(segments + 1);
  graph.keys = context.take<Key>(nodes);
  graph.spare_keys = context.take<Key>(nodes);
  graph.nodes = context.take<Node>(nodes);
  graph.entries = context.take<Node>(nodes);
  graph.shapes = context.take<typename G::Shape>(nodes);
  graph.groups = context.take<int64_t>(nodes);
  graph.segments = context.take<uint32_t>(nodes);
  graph.states = context.take<int32_t>(nodes);
  graph.buckets = context.take<Bucket>(int64_t(1) << graph.bucket_bits);
  graph.edges = context.take<Edge>(int64_t(graph.edges_per_list) * blocks);
  graph.edge_counts = context.take<EdgeCount>(blocks);
  graph.scratch = context.take<uint32_t>(nodes + 1);
  graph.cursors = context.take<uint32_t>(2 * segments);
  graph.block_totals = context.take<uint32_t>(blocks);
  return graph;
}

}  // namespace

void parallel_nms(const PlanSpec& plan, Context& context, const Candidates& candidates,
                  const Opening& opening, Survivors& survivors) {
  if (candidates.total >= INT32_MAX) throw DeviceMemoryError("the batch is too large for the GPU");
  const int blocks = multiprocessors(context);
  survivors.keys = context.take<Key>(candidates.total);
  with_geometry(plan.head.spec, [&](auto geometry) {
    using G = decltype(geometry);
    const uint32_t segments = uint32_t(candidates.segments(plan.head));
    const Graph<G> graph = allocate_graph<G>(context, candidates, segments, blocks);
    const Grid together = {dim3(blocks), kChunk<G>, true};
    const int64_t searches = divide_up(candidates.total * 4 * graph.spread, kSearchThreads);
    launch(context, together, make_nodes<G>, plan, candidates, opening, graph);
    launch(context, {dim3(clamp<int64_t>(searches, 1, 24 * blocks)), kSearchThreads}, find_edges<G>,
           plan.head.spec, plan.rule, graph);
    launch(context, together, resolve_nodes<G>, plan, graph, segments, survivors);
  });
}

}  // namespace detpost::cuda
