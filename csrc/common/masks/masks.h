// From a network's small maps to the pixels of each mask, one column at a time.
//
// A detection's map is one of the input's, or a weighted sum of its image's prototypes. It spans a
// window of the frame. A pixel is set if the map, sampled bilinearly at the pixel's centre, is over
// the threshold there. Only the cells that the box's pixels need are computed: its tile.
#pragma once

#include <cmath>
#include <memory>
#include <vector>

#include "common/context.h"
#include "common/math.h"
#include "common/view.h"

namespace detpost {

struct MaskParams {
  // Strides: `image`; `cell` for a source index; `anchor` for a label or a prototype; `column`.
  View maps;
  int64_t line = 0;  // the stride of the maps' lines
  int32_t height = 0, width = 0;
  int64_t sources = 0, classes = 0;  // how many the maps have; 0 if they have no such axis
  int32_t prototypes = 0;
  bool activated = false;  // cells go through a sigmoid
  bool bordered = false;   // there are zeros around a map; else its outer cells go on
  float threshold = 0;

  int64_t rows = 0;
  View coefficients;  // (rows, prototypes)
  View boxes;         // (rows, 4); if absent, the window
  View windows;       // (rows, 4) corners; if absent, the frame
  View frames;        // (images, 2) height and width
  const int64_t *image_index, *source_index, *labels;

  DETPOST_INLINE int64_t most_cells() const { return int64_t(height + 2) * (width + 2); }
};

// How a mask's pixels lie on its map, along x or y.
struct MaskAxis {
  int32_t begin, end;  // the pixels whose centres are in the box
  int32_t side;        // of the frame
  int32_t first_cell, cells;
  float scale, shift, lowest, highest;

  DETPOST_INLINE float position(int32_t pixel) const {
    return clamp((float(pixel) + 0.5f) * scale + shift, lowest, highest);
  }

  // The tile's cell at or before the pixel's centre, and the weight of the next one.
  DETPOST_INLINE int32_t tap(int32_t pixel, float& weight) const {
    const float at = position(pixel), cell = floorf(at);
    weight = at - cell;
    return int32_t(cell) - first_cell;
  }

  // No pixel before this one taps `cell` or a later one.
  DETPOST_INLINE int32_t first_pixel_near(int32_t cell, int32_t from) const {
    const float at = float(cell + first_cell);
    const int32_t guess = int32_t(clamp((at - shift) / scale - 1, float(from), float(end)));
    return guess > from && position(guess - 1) < at ? guess : from;
  }
};

struct MaskTile {
  MaskAxis x, y;
  int64_t map;  // the offset of its first element
  bool valid;   // whether the input has that map, and the frame is of whole pixels

  DETPOST_INLINE int32_t cells() const { return x.cells * y.cells; }
};

constexpr double kLongestFrameSide = 1 << 22;  // float32 tells its pixels apart

DETPOST_INLINE MaskTile tile_of(const MaskParams& params, int64_t row) {
  MaskTile tile = {};
  const int64_t image = params.image_index[row];
  const int64_t source = params.sources ? params.source_index[row] : 0;
  const int64_t label = params.classes ? params.labels[row] : 0;
  tile.valid = source >= 0 && source < greater<int64_t>(params.sources, 1) && label >= 0 &&
               label < greater<int64_t>(params.classes, 1);
  if (!tile.valid) return tile;
  tile.map = image * params.maps.image + source * params.maps.cell + label * params.maps.anchor;
  double pixels = 1;
  const auto lay_out = [&](MaskAxis& out, int axis, int32_t cells) {
    const View& frames = params.frames;
    const double side = frames.real(image * frames.cell + (1 - axis) * frames.column);
    tile.valid &= side >= 0 && side <= kLongestFrameSide && side == floor(side);
    pixels *= side;
    if (!tile.valid) return;
    const auto corner = [&](const View& view, int column, double otherwise) {
      return view ? view.real(row * view.cell + column * view.column) : otherwise;
    };
    const double from = corner(params.windows, axis, 0),
                 to = corner(params.windows, axis + 2, side);
    const double low = corner(params.boxes, axis, from), high = corner(params.boxes, axis + 2, to);
    out.side = int32_t(side);
    out.scale = float(cells / (to - from)), out.shift = float(-from * cells / (to - from) - 0.5);
    out.lowest = params.bordered ? -1 : 0, out.highest = float(params.bordered ? cells : cells - 1);
    if (!(low < high && out.scale > 0 && is_finite(out.scale) && is_finite(out.shift))) return;
    out.begin = int32_t(clamp(ceil(low - 0.5), 0.0, side));
    out.end = int32_t(clamp(ceil(high - 0.5), 0.0, side));
    if (out.begin == out.end) return;
    out.first_cell = int32_t(floorf(out.position(out.begin)));
    out.cells =
        int32_t(lesser(floorf(out.position(out.end - 1)) + 1, out.highest)) + 1 - out.first_cell;
  };
  lay_out(tile.x, 0, params.width), lay_out(tile.y, 1, params.height);
  tile.valid &= pixels <= UINT32_MAX;
  if (!tile.valid || !tile.cells()) tile.x.begin = tile.x.end = tile.x.cells = 0;
  return tile;
}

// What a tile holds for a cell of the map. Prototypes are summed in their order, from 0.
DETPOST_INLINE float tile_value(const MaskParams& params, float sum) {
  return (params.activated ? sigmoid(sum) : sum) - params.threshold;
}

// Between two values on one side of 0, rounding does not take it to the other.
DETPOST_INLINE bool is_set(float a, float b, float weight) {
  return (a > 0) == (b > 0) ? a > 0 : a + (b - a) * weight > 0;
}

// Calls `edge(pixel)` where each run of set pixels in column x begins, and after its end, for the
// pixels from line `from` up to `to`. Pixels are numbered down each column in turn. `cells` is the
// tile, line by line.
template <class Edge>
DETPOST_INLINE void for_each_edge(const MaskTile& tile, const float* cells, int32_t x, int32_t from,
                                  int32_t to, Edge edge) {
  float across, down;
  const int32_t left = tile.x.tap(x, across), right = lesser(left + 1, tile.x.cells - 1);
  const auto value = [&](int32_t line) {
    const float* at = cells + line * tile.x.cells;
    return at[left] + (at[right] - at[left]) * across;
  };
  const uint32_t top = uint32_t(x) * uint32_t(tile.y.side);
  const int32_t last = lesser(tile.y.tap(to - 1, down) + 1, tile.y.cells - 1);
  bool inside = false;
  for (int32_t y = greater(from - 1, tile.y.begin); y < to;) {
    const int32_t line = tile.y.tap(y, down);
    const float upper = value(line), lower = value(lesser(line + 1, last));
    const bool set = is_set(upper, lower, down);
    if (set != inside && y >= from) edge(top + y);
    inside = set;
    ++y;
    if ((upper > 0) != (lower > 0)) continue;
    int32_t other = line + 2;  // nothing changes before a line on the other side of 0 is tapped
    while (other <= last && (value(other) > 0) == inside) ++other;
    if (other > last) break;
    y = tile.y.first_pixel_near(other - 1, y);
  }
  if (inside && to == tile.y.end) edge(top + to);
}

// The edges of each mask, and then the pixels of its frame. No rows if a tile was not valid.
struct MaskEdges {
  struct Row {
    const uint32_t* edges;
    size_t count;
  };
  std::vector<Row> rows;
  std::shared_ptr<void> owner;  // of what the rows point to
};

namespace cuda {
MaskEdges mask_edges(const MaskParams& params, Context& context);
}

}  // namespace detpost
