#include "cpu/kernels.h"
#include "cpu/simd.h"
#include "cpu/threads.h"

DETPOST_TARGET_BEGIN
namespace {

struct Scratch {
  std::vector<float> cells, run, weights;
};

// One line of the tile: `count` cells of the map from `offset` on.
void fill_line(const MaskParams& params, int64_t offset, int32_t count, int32_t room,
               Scratch& scratch, float* out) {
  const View& maps = params.maps;
  if (!params.prototypes) {
    std::copy_n(read_run(maps, offset, maps.column, count, scratch.run.data()), count, out);
  } else {
    // Whole vectors, if the map's line is long enough. What goes past the end is overwritten.
    const int32_t whole = int32_t(divide_up(count, kLanes)) * kLanes;
    const int32_t length = whole <= room ? whole : count;
    std::fill_n(out, length, 0.0f);
    for (int32_t i = 0; i < params.prototypes; ++i, offset += maps.anchor) {
      const float* run = read_run(maps, offset, maps.column, length, scratch.run.data());
      const float weight = scratch.weights[i];
      int32_t x = 0;
      for (; x + kLanes <= length; x += kLanes)
        store(load<Floats>(out + x) + weight * load<Floats>(run + x), out + x);
      for (; x < length; ++x) out[x] += weight * run[x];
    }
  }
  for (int32_t x = 0; x < count; ++x) out[x] = tile_value(params, out[x]);
}

void fill_tile(const MaskParams& params, const MaskTile& tile, int64_t row, Scratch& scratch) {
  const View& weights = params.coefficients;
  scratch.weights.resize(params.prototypes);
  for (int32_t i = 0; i < params.prototypes; ++i)
    scratch.weights[i] = weights.number(row * weights.cell + i * weights.column);
  scratch.run.resize(params.width);
  scratch.cells.assign(tile.cells() + kLanes, -params.threshold);
  const int32_t left = std::max(tile.x.first_cell, 0);
  const int32_t count = std::min(tile.x.first_cell + tile.x.cells, params.width) - left;
  for (int32_t line = 0; line < tile.y.cells && count > 0; ++line) {
    const int32_t y = tile.y.first_cell + line;
    if (y < 0 || y >= params.height) continue;
    fill_line(params, tile.map + y * params.line + left * params.maps.column, count,
              params.bordered ? 0 : params.width - left, scratch,
              scratch.cells.data() + line * tile.x.cells + (left - tile.x.first_cell));
  }
}

}  // namespace

MaskEdges mask_edges(const MaskParams& params, Context& context) {
  constexpr double kNanosecondsPerMask = 20e3;
  const int threads = threads_for(context.threads, params.rows, params.rows * kNanosecondsPerMask);
  std::vector<Scratch> scratches(threads);
  const auto lists = std::make_shared<std::vector<std::vector<uint32_t>>>(params.rows);
  MaskEdges masks = {std::vector<MaskEdges::Row>(params.rows), lists};
  std::atomic<bool> valid{true};
  parallel_for(params.rows, threads, [&](int64_t row, int thread) {
    const MaskTile tile = tile_of(params, row);
    if (!tile.valid) valid = false;
    if (tile.cells()) fill_tile(params, tile, row, scratches[thread]);
    std::vector<uint32_t>& edges = (*lists)[row];
    edges.reserve(4 * (tile.x.end - tile.x.begin) + 1);
    for (int32_t x = tile.x.begin; x < tile.x.end; ++x) {
      for_each_edge(tile, scratches[thread].cells.data(), x, tile.y.begin, tile.y.end,
                    [&](uint32_t pixel) { edges.push_back(pixel); });
    }
    edges.push_back(uint32_t(tile.x.side) * uint32_t(tile.y.side));
    masks.rows[row] = {edges.data(), edges.size()};
  });
  return valid ? std::move(masks) : MaskEdges{};
}

DETPOST_TARGET_END
