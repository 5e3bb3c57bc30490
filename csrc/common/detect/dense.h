// The dense head's boxes. Each value counts from a prior: nothing, a cell of a grid, or an anchor.
#pragma once

#include "common/detect/head.h"
#include "common/math.h"

namespace detpost {

// All pairs are x and y.
struct Prior {
  float cell[2], step[2];
  float centre[2], size[2];
  float unit[2];  // the length that a value of 1 stands for
};

DETPOST_INLINE Prior prior_of(const Dense& dense, const Level& level, const Place& place) {
  Prior prior = {{0, 0}, {1, 1}, {0, 0}, {1, 1}, {1, 1}};
  if (level.grid_width) {
    prior.cell[0] = float(uint32_t(place.cell) % level.grid_width);
    prior.cell[1] = float(uint32_t(place.cell) / level.grid_width);
    prior.step[0] = level.step_x, prior.step[1] = level.step_y;
  }
  float anchor[4] = {};
  const bool anchored = level.anchors && !dense.sizes_apart;
  if (anchored) level.anchors.values<4>(place.in(level.anchors), level.anchors.column, 4, anchor);
  for (int axis = 0; axis < 2; ++axis) {
    const float first = axis == int(dense.y_first) ? anchor[0] : anchor[1];
    const float second = axis == int(dense.y_first) ? anchor[2] : anchor[3];
    prior.centre[axis] = (prior.cell[axis] + dense.grid_offset) * prior.step[axis];
    prior.size[axis] = anchored ? second : prior.step[axis];
    if (dense.anchors == Anchors::kCentres) prior.centre[axis] = first;
    if (dense.anchors == Anchors::kCorners) {
      prior.size[axis] = second - first;
      prior.centre[axis] = first + prior.size[axis] / 2;
    }
    prior.unit[axis] = dense.in_pixels ? 1 : prior.size[axis];
  }
  return prior;
}

// How many sides, and how many bins of each, are worked on at once.
#ifdef __CUDACC__
constexpr int kSidesAtOnce = 1, kBinsAtOnce = 8;  // more would spill the kernels' registers
#else
constexpr int kSidesAtOnce = 4, kBinsAtOnce = 16;  // a side for each lane of a vector
#endif

// For adjacent sides: the mean of 0, 1, 2 and so on, weighted by the softmax of the side's bins.
DETPOST_INLINE void mean_bins(const View& view, int64_t offset, int bins, float* means) {
  float raw[kBinsAtOnce][kSidesAtOnce], peak[kSidesAtOnce];
  float total[kSidesAtOnce] = {}, sum[kSidesAtOnce] = {};
  for (float& each : peak) each = -kInfinity;
  DETPOST_ROLLED_LOOP
  for (int pass = 0; pass < 2; ++pass) {
    DETPOST_ROLLED_LOOP
    for (int first = 0; first < bins; first += kBinsAtOnce) {
      const int count = lesser(bins - first, kBinsAtOnce);
      for (int side = 0; side < kSidesAtOnce && (pass == 0 || bins > kBinsAtOnce); ++side) {
        float own[kBinsAtOnce];
        view.values<kBinsAtOnce>(offset + (int64_t(side) * bins + first) * view.column, view.column,
                                 count, own);
        for (int i = 0; i < kBinsAtOnce; ++i) raw[i][side] = own[i];
      }
      for (int i = 0; i < kBinsAtOnce; ++i) {
        if (pass == 0) {
          DETPOST_SIMD_LOOP
          for (int side = 0; side < kSidesAtOnce; ++side)
            peak[side] = greater(peak[side], raw[i][side]);
        } else if (i < count) {
          DETPOST_SIMD_LOOP
          for (int side = 0; side < kSidesAtOnce; ++side) {
            const float term = exponential(raw[i][side] - peak[side]);
            total[side] += term, sum[side] += float(first + i) * term;
          }
        }
      }
    }
  }
  for (int side = 0; side < kSidesAtOnce; ++side) means[side] = sum[side] / total[side];
}

// To corners for 4 columns, else to cx, cy, w, h and the angle in the input's unit.
template <int kColumns>
DETPOST_OUTLINE void decode_dense(const Head& head, const Level& level, const Place& place,
                                  float* box) {
  const Dense& dense = head.dense;
  const View& view = level.coordinates;
  float raw[4] = {};
  if (dense.bins == 1) view.values<4>(place.in(view), view.column, dense.sizes_apart ? 2 : 4, raw);
  if (dense.sizes_apart)
    level.sizes().values<2>(place.in(level.sizes()), level.sizes().column, 2, raw + 2);
  DETPOST_ROLLED_LOOP
  for (int side = 0; side < 4 && dense.bins > 1; side += kSidesAtOnce) {
    constexpr int kEarlier = 4 - kSidesAtOnce;  // they move up: an index would leave the registers
    for (int i = 0; i < kEarlier; ++i) raw[i] = raw[i + kSidesAtOnce];
    mean_bins(view, place.in(view) + int64_t(side) * dense.bins * view.column, dense.bins,
              raw + kEarlier);
  }

  const Prior prior = prior_of(dense, level, place);
  const Encoding encoding = dense.encoding;
  float offsets[2] = {};  // of the centre from the prior's, for distances
  for (int axis = 0; axis < 2; ++axis) {
    float first = (axis == int(dense.y_first) ? raw[0] : raw[1]) * head.variances[axis];
    float second = (axis == int(dense.y_first) ? raw[2] : raw[3]) * head.variances[axis + 2];
    const float origin = prior.centre[axis], unit = prior.unit[axis];
    if (encoding == Encoding::kCorners || encoding == Encoding::kDistances) {
      if (encoding == Encoding::kDistances) first = -first;
      box[axis] = origin + first * unit;
      box[axis + 2] = origin + second * unit;
      if constexpr (kColumns == 5) {
        offsets[axis] = (first + second) / 2 * unit;
        box[axis] = origin + offsets[axis], box[axis + 2] = (second - first) * unit;
      }
      continue;
    }
    float centre = origin + first * unit, size = second * unit;
    if (encoding == Encoding::kDarknet || encoding == Encoding::kYolov5) {
      centre = origin + (sigmoid(first) - 0.5f) * dense.centre_range * prior.step[axis];
    }
    if (encoding == Encoding::kYolov5) {
      const float root = 2 * sigmoid(second);
      size = root * root * unit;
    } else if (encoding != Encoding::kCentreSize) {
      size = exponential(lesser(second, head.max_log_scale)) * unit;
    }
    box[axis] = kColumns == 5 ? centre : centre - size / 2;
    box[axis + 2] = kColumns == 5 ? size : centre + size / 2;
  }

  if constexpr (kColumns == 5) {
    float angle = level.angles().value(place.in(level.angles()));
    if (dense.angle_span != 0) angle = dense.lowest_angle + sigmoid(angle) * dense.angle_span;
    box[4] = angle;
    if (encoding == Encoding::kDistances && is_finite(angle)) {  // they run along the box's sides
      const Direction turn = direction_of(angle * head.spec.degrees_per_unit);
      box[0] = float(prior.centre[0] + (offsets[0] * turn.cosine - offsets[1] * turn.sine));
      box[1] = float(prior.centre[1] + (offsets[0] * turn.sine + offsets[1] * turn.cosine));
    }
  }
}

// A 3D box from maps that look down on the ground (CenterPoint). Only x and y count from the grid.
DETPOST_OUTLINE void decode_solid(const Head& head, const Level& level, const Place& place,
                                  float* box) {
  const Dense& dense = head.dense;
  const Prior prior = prior_of(dense, level, place);
  const auto read = [&](const View& view, int count, float* values) {
    view.values<3>(place.in(view), view.column, count, values);
  };
  float offsets[3], turn[3];
  read(level.coordinates, 2, offsets), read(level.sizes(), 3, box + 3),
      read(level.angles(), 2, turn);
  for (int axis = 0; axis < 2; ++axis) {
    const float cells = prior.cell[axis] + dense.grid_offset + offsets[axis];
    box[axis] = cells * prior.step[axis] + dense.origin[axis];
  }
  box[2] = dense.elevations.value(place.in(dense.elevations));
  for (int side = 3; side < 6 && dense.encoding == Encoding::kDeltas; ++side)
    box[side] = exponential(lesser(box[side], head.max_log_scale));
  const float sine = dense.cosine_first ? turn[1] : turn[0];
  box[6] = float(angle_of(dense.cosine_first ? turn[0] : turn[1], sine));
}

// From a column of numbers. False for what is no class, such as the -1 of a padding row.
DETPOST_INLINE bool dense_label(const Head& head, const Place& place, int64_t& label) {
  const float value = head.labels.value(place.in(head.labels)) + 0.5f;
  const bool valid = value >= 0 && value < 0x1p23f;
  label = valid ? int64_t(value) : -1;
  return valid;
}

}  // namespace detpost
