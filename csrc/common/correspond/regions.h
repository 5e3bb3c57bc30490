// The pixels that each class has in a label map.
#pragma once

#include <cmath>

#include "common/correspond/team.h"
#include "common/pose/hough.h"

namespace detpost::correspond {

using hough::Strided;

// Sides are under 2^24, and an image has under 2^31 cells.
struct LabelMap {
  Strided labels;  // (image, y, x)
  int32_t height, width;

  DETPOST_INLINE int64_t at(int32_t image, int32_t y, int32_t x) const {
    return labels.values.integer(labels.offset(image, y, x));
  }
};

// The number of pixels, and how far they reach from each opposite side of the image. All begin at
// 0 and only grow. The background's record counts the labels that are no class.
struct Census {
  int32_t pixels, from_right, from_bottom, from_left, from_top;
};

// Calls add(label, census) for each run of one label in a part of a row.
template <class Add>
DETPOST_INLINE void count_runs(const LabelMap& map, int32_t classes, int32_t image, int32_t y,
                               int32_t begin, int32_t end, Add add) {
  for (int32_t x = begin; x < end;) {
    const int32_t first = x;
    const int64_t label = map.at(image, y, x);
    while (++x < end && map.at(image, y, x) == label) {
    }
    if (label == 0) continue;
    add(label > 0 && label < classes ? int32_t(label) : 0,
        Census{x - first, map.width - first, map.height - y, x, y + 1});
  }
}

// One class in one image.
struct Region {
  int32_t image, label, pixels;
  int32_t left, top, right, bottom;
  int32_t samples;                    // how many of its pixels are used
  int64_t first_pixel, first_sample;  // its place in arrays that all regions share
};

// Fills `samples` with cells, y * width + x, from all over the region. `cells` is scratch.
template <class Team>
DETPOST_INLINE void sample_region(Team& team, const LabelMap& map, const Region& region,
                                  uint64_t seed, int32_t* cells, int32_t* samples) {
  const auto is_inside = [&](int32_t row, int32_t column) {
    return map.at(region.image, region.top + row, region.left + column) == region.label;
  };
  // The bounds hold even if the caller has changed the map since it was counted.
  const int32_t found = team.select(region.bottom - region.top, region.right - region.left,
                                    is_inside, [&](int32_t rank, int32_t row, int32_t column) {
                                      if (rank < region.pixels)
                                        cells[rank] =
                                            (region.top + row) * map.width + region.left + column;
                                    });
  team.each(region.samples, [&](int32_t i) {
    const int32_t rank = spread_pick(seed, i, region.samples, region.pixels);
    samples[i] = rank < found ? cells[rank] : 0;
  });
}

// The box around some whole pixels: x1, y1, x2, y2, where x2 and y2 are past the last.
// cell_of(i) is negative for those that do not count. Returns false if none does.
template <class Team, class CellOf>
DETPOST_INLINE bool enclose_cells(Team& team, int32_t count, int32_t width, CellOf cell_of,
                                  float* box) {
  constexpr uint64_t kNone = ~uint64_t(0), kFar = uint64_t(1) << 32;
  for (int side = 0; side < 4; ++side) {
    const uint64_t least = team.least(count, [&](int32_t i) {
      const int32_t cell = cell_of(i);
      const uint64_t place = side % 2 ? cell : cell % width;
      return cell < 0 ? kNone : side < 2 ? place : kFar - place;
    });
    if (least == kNone) return false;
    const int32_t place = side < 2 ? least : kFar - least;
    box[side] = float((side % 2 ? place / width : place) + (side >= 2));
  }
  return true;
}

}  // namespace detpost::correspond
