// A block for each mask. It fills its tile, counts its edges, and reserves room for them.
#include "common/masks/masks.h"
#include "cuda/block.cuh"
#include "cuda/launch.cuh"

namespace detpost::cuda {
namespace {

constexpr int kThreads = 1024, kInFlight = 8, kShortestPart = 8;
constexpr int kSharedCells = 11 << 10;
constexpr int64_t kMostTileCells = 1 << 25;  // of all blocks
constexpr int64_t kLikelyEdges = 512;        // of a mask

// One block of words for the host: this, a Span for each mask, and the edges.
struct Header {
  unsigned long long edges;
  uint32_t invalid, unused;
};

struct Span {
  uint32_t first, count;
};

__device__ float cell_value(const MaskParams& params, const MaskTile& tile, int64_t row,
                            int32_t cell) {
  const int32_t x = tile.x.first_cell + cell % tile.x.cells;
  const int32_t y = tile.y.first_cell + cell / tile.x.cells;
  if (x < 0 || x >= params.width || y < 0 || y >= params.height) return -params.threshold;
  const View &maps = params.maps, &weights = params.coefficients;
  const int64_t offset = tile.map + y * params.line + x * maps.column;
  float sum = params.prototypes ? 0 : maps.value(offset);
  for (int32_t first = 0; first < params.prototypes; first += kInFlight) {
    const int count = lesser(params.prototypes - first, kInFlight);
    float values[kInFlight], factors[kInFlight];
    weights.values<kInFlight>(row * weights.cell + first * weights.column, weights.column, count,
                              factors);
    maps.values<kInFlight>(offset + first * maps.anchor, maps.anchor, count, values);
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) {
      if (i < count) sum += factors[i] * values[i];
    }
  }
  return tile_value(params, sum);
}

__global__ void __launch_bounds__(kThreads)
    find_edges(const __grid_constant__ MaskParams params, float* large_tiles, Header* header,
               Span* spans, uint32_t* edges, const uint32_t room) {
  __shared__ float small_tile[kSharedCells];
  __shared__ MaskTile tile;
  __shared__ unsigned long long start;
  for (int64_t row = blockIdx.x; row < params.rows; row += gridDim.x) {
    if (threadIdx.x == 0) tile = tile_of(params, row);
    __syncthreads();
    float* cells =
        tile.cells() <= kSharedCells ? small_tile : large_tiles + blockIdx.x * params.most_cells();
    for (int32_t cell = threadIdx.x; cell < tile.cells(); cell += kThreads)
      cells[cell] = cell_value(params, tile, row, cell);
    __syncthreads();

    // A thread takes some columns of a wide mask, or a part of one column.
    const int32_t columns = tile.x.end - tile.x.begin, lines = tile.y.end - tile.y.begin;
    const int32_t share = int32_t(divide_up(columns, kThreads));
    const int32_t parts = greater(1, lesser(kThreads / greater(columns, 1), lines / kShortestPart));
    const int32_t first = tile.x.begin + threadIdx.x / parts * share, part = threadIdx.x % parts;
    const auto for_own_edges = [&](auto edge) {
      const int32_t from = tile.y.begin + int32_t(int64_t(lines) * part / parts);
      const int32_t to = tile.y.begin + int32_t(int64_t(lines) * (part + 1) / parts);
      for (int32_t x = first; x < lesser(first + share, tile.x.end); ++x)
        for_each_edge(tile, cells, x, from, to, edge);
    };
    unsigned long long count = 0;
    for_own_edges([&](uint32_t) { ++count; });
    const Prefix<unsigned long long> prefix = block_prefix(count);
    if (threadIdx.x == 0) {
      start = atomicAdd(&header->edges, prefix.total + 1);
      spans[row] = {uint32_t(start), uint32_t(prefix.total + 1)};
      if (!tile.valid) header->invalid = 1;
    }
    __syncthreads();
    if (start + prefix.total < room) {
      uint32_t* out = edges + start + prefix.before;
      if (count) for_own_edges([&](uint32_t pixel) { *out++ = pixel; });
      if (threadIdx.x == 0)
        edges[start + prefix.total] = uint32_t(tile.x.side) * uint32_t(tile.y.side);
    }
    __syncthreads();
  }
}

}  // namespace

MaskEdges mask_edges(const MaskParams& params, Context& context) {
  const int64_t rows = params.rows, cells = params.most_cells();
  const int64_t blocks = clamp<int64_t>(kMostTileCells / cells, 1, lesser<int64_t>(rows, 264));
  float* tiles = context.take<float>(cells > kSharedCells ? blocks * cells : 0);
  const int64_t front = (sizeof(Header) + rows * sizeof(Span)) / sizeof(uint32_t);
  // The usual edges come with the header. There is room for more, and past that it starts again.
  const int64_t usual = rows * kLikelyEdges;
  for (int64_t room = lesser<int64_t>(8 * usual, UINT32_MAX);;) {
    uint32_t* words = context.take<uint32_t>(front + room);
    Header* on_gpu = reinterpret_cast<Header*>(words);
    clear(context, on_gpu, sizeof(Header));
    launch(context, {dim3(blocks), kThreads}, find_edges, params, tiles, on_gpu,
           reinterpret_cast<Span*>(on_gpu + 1), words + front, uint32_t(room));
    context.check_workspace();
    const int64_t fetched = lesser(usual, room);
    std::shared_ptr<void> copy = downloaded(context, words, (front + fetched) * sizeof(uint32_t));
    Header header;
    memcpy(&header, copy.get(), sizeof(header));
    const int64_t total = int64_t(header.edges);
    if (header.invalid) return {};
    if (total > UINT32_MAX) throw DeviceMemoryError("the masks have too many runs for the GPU");
    if (total > room) {
      room = total;
      continue;
    }
    if (total > fetched) copy = downloaded(context, words, (front + total) * sizeof(uint32_t));
    MaskEdges masks = {std::vector<MaskEdges::Row>(rows), copy};
    const auto* on_host = static_cast<const uint32_t*>(copy.get());
    const uint32_t* span = on_host + sizeof(Header) / sizeof(uint32_t);
    for (int64_t row = 0; row < rows; ++row, span += 2)
      masks.rows[row] = {on_host + front + span[0], span[1]};
    return masks;
  }
}

}  // namespace detpost::cuda
