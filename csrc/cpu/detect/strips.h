// Upright boxes laid out by their centres, so that those near a box are a few runs of vectors.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numeric>

#include "common/overlap/upright.h"
#include "cpu/buffer.h"
#include "cpu/simd.h"

DETPOST_TARGET_BEGIN

// Each box gets a slot. Slots run through horizontal strips, and within a strip from left to right.
class Strips {
 public:
  using Shape = Upright<float>::Shape;

  // Rows and columns of cells, ends included.
  struct Window {
    int32_t left, top, right, bottom;
  };

  struct Slots {
    uint32_t first, end;
  };

  // Sets `slots[i]` for each box. Windows will reach `reach` times a box's sides from its centre.
  void lay_out(const Shape* boxes, uint32_t count, float offset, float reach, uint32_t* slots) {
    offset_ = offset, reach_ = reach;
    choose_cells(boxes, count);
    const Grid grid = grid_;
    const uint32_t cells = grid.columns * grid.strips;
    for (uint32_t i = 0; i < count; ++i) {
      const FourInts cell = grid.cells_of(centre_of(load<Four>(boxes + i)));
      slots[i] = cell[1] * grid.columns + cell[0];
    }
    uint32_t* starts = starts_.room(cells + 1);
    std::fill_n(starts, cells + 1, 0);
    for (uint32_t i = 0; i < count; ++i) ++starts[slots[i]];
    std::partial_sum(starts, starts + cells + 1, starts);
    for (uint32_t i = 0; i < count; ++i) slots[i] = --starts[slots[i]];
  }

  // The cells that hold every centre within reach of a box, with room for rounding errors.
  Window window_of(const Shape& box) const {
    const Four sides = {box.x1, box.y1, box.x2, box.y2}, outwards = {-1, -1, 1, 1};
    const Four centre = centre_of(sides), size = (sides - opposite(sides)) * outwards + offset_;
    const Four slack = (higher(centre, -centre) + offset_) * 0x1p-18f + 1e-37f;
    const Four half = reach_ * higher(size, Four{}) + slack;
    return bit_cast<Window>(grid_.cells_of(centre + half * outwards));
  }

  Slots slots_in(const Window& window, int32_t strip) const {
    const uint32_t* starts = starts_.data() + strip * grid_.columns;
    return {starts[window.left], starts[window.right + 1]};
  }

 private:
  static constexpr float kBoxesPerCell = 2;
  // In a square as high as a strip. Lower strips waste more lanes at the ends of their runs, and
  // higher ones hold more boxes outside the window.
  static constexpr float kBoxesPerSquare = 16;

  // Divides an extent evenly. Whatever lies beyond it belongs to the outer cells. Lanes hold x, y,
  // x and y.
  struct Grid {
    Four origin, cells_per_unit, last_cell;
    uint32_t columns, strips;

    FourInts cells_of(Four points) const {
      const Four cells = higher((points - origin) * cells_per_unit, Four{});
      return __builtin_convertvector(lower(cells, last_cell), FourInts);
    }
  };

  static Four opposite(Four sides) { return Four{sides[2], sides[3], sides[0], sides[1]}; }
  static Four centre_of(Four sides) { return sides / 2 + opposite(sides) / 2; }

  // The extent comes from a sample without its extremes, so that a far outlier does not crowd all
  // others into one cell.
  void choose_cells(const Shape* boxes, uint32_t count) {
    constexpr int kSample = 32;
    float xs[kSample], ys[kSample];
    for (uint32_t i = 0; i < kSample; ++i) {
      // Steps of the golden ratio fall into step with no grid of anchors.
      const Shape& box = boxes[uint64_t(i * 0x9e3779b9) * count >> 32];
      const Four centre = centre_of(load<Four>(&box));
      xs[i] = centre[0], ys[i] = centre[1];
    }
    const auto extent = [](float* values) {
      std::partial_sort(values, values + 2, values + kSample);
      const float low = values[1];
      std::partial_sort(values, values + 2, values + kSample, std::greater<>());
      const float margin = (values[1] - low) / 4;
      return std::array{low - margin, values[1] + margin};
    };
    const auto [left, right] = extent(xs);
    const auto [top, bottom] = extent(ys);
    const float cells = clamp(count / kBoxesPerCell, 1.f, 0x1p23f);
    const float wanted = sqrtf(count / kBoxesPerSquare * ((bottom - top) / (right - left)));
    const float strips = floorf(lesser(greater(1.f, wanted), cells));
    const float columns = floorf(cells / strips);
    const Four origin = {left, top, left, top}, counts = {columns, strips, columns, strips};
    const Four sides = higher(Four{right, bottom, right, bottom} - origin, Four{} + 1e-20f);
    grid_ = {origin, counts / sides, counts - 1, uint32_t(columns), uint32_t(strips)};
  }

  Buffer<uint32_t> starts_;  // each cell's first slot, and then their number
  Grid grid_;
  float offset_, reach_;
};

DETPOST_TARGET_END
