// Grids on many levels. Inner bounds lie in one cell, on the level whose cells are just larger.
#pragma once

#include "common/overlap/bounds.h"

namespace detpost::cuda::rescoring {

// The cell that holds the inner bounds' top left corner.
struct Cell {
  int32_t x, y, level;

  __device__ static int32_t index(float position, int level) {
    return int32_t(floorf(position * cells_per_unit(level)));
  }
  __device__ static Cell of(const Bounds& inner) {
    const int level = biased_exponent(inner.size()) + 1;
    return {index(inner.x1, level), index(inner.y1, level), level};
  }
  __device__ bool operator==(const Cell& other) const {
    return x == other.x && y == other.y && level == other.level;
  }
};

}  // namespace detpost::cuda::rescoring
