// Keypoints and other channels of the rows that a dense head kept.
#pragma once

#include "common/detect/engine.h"

namespace detpost {

// One range of channels, and where it goes in a row of Output::carried.
struct Carried {
  View levels[kMaxLevels];
  int32_t count = 0;  // of channels, or of points
  int32_t first = 0, row_size = 0;
  // Not 0 for points, each of which has 2 or 3 channels and becomes x, y and a score.
  int32_t point_channels = 0;
  bool from_box = false;  // points count from the box's corner, in box sizes; else from the prior
  bool activated = false;
  float scale = 1, grid_offset = 0;
};

// Writes the items from `item` on, `step` apart, of one row.
DETPOST_INLINE void carry_row(const PlanSpec& plan, const Carried& carried, const Output& out,
                              int64_t at, int item, int step) {
  const Head& head = plan.head;
  const uint32_t row = uint32_t(out.source_index[at]);
  const Level& level = head.level_of(row);
  const View& view = carried.levels[&level - head.levels];
  const Place place = place_of(level, out.image_index[at], row - level.first_row);
  float* to = out.carried + at * carried.row_size + carried.first;
  if (!carried.point_channels) {
    for (; item < carried.count; item += step)
      to[item] = one_nan(view.value(place.in(view) + item * view.column));
    return;
  }

  Dense dense = head.dense;
  dense.grid_offset = carried.grid_offset;
  Prior prior = prior_of(dense, level, place);
  if (carried.from_box) {
    float box[4];
    decode_dense<4>(head, level, place, box);
    for (int axis = 0; axis < 2; ++axis)
      prior.centre[axis] = box[axis], prior.unit[axis] = box[axis + 2] - box[axis];
  }
  const Rescale& rescale = plan.steps.rescale;
  const Transform transform = plan.steps.transform_of(place.image);
  for (; item < carried.count; item += step) {
    float raw[3], point[3];
    view.values<3>(place.in(view) + int64_t(item) * carried.point_channels * view.column,
                   view.column, carried.point_channels, raw);
    for (int axis = 0; axis < 2; ++axis) {
      const float value = axis == int(dense.y_first) ? raw[0] : raw[1];
      point[axis] = prior.centre[axis] + value * carried.scale * prior.unit[axis];
    }
    point[2] = carried.point_channels == 2 ? 1 : carried.activated ? sigmoid(raw[2]) : raw[2];
    if (rescale) rescale.move_keypoint(transform, point);
    for (int i = 0; i < 3; ++i) to[3 * item + i] = one_nan(point[i]);
  }
}

namespace cuda {
void carry(const PlanSpec& plan, const Carried& carried, const Output& out, int64_t rows,
           Context& context);
}

}  // namespace detpost
