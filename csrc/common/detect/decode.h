// From a candidate's key to its box and label. A new head adds its decoder here.
#pragma once

#include "common/detect/dense.h"
#include "common/detect/rank.h"

namespace detpost {

template <class G>
struct Decoded {
  typename G::Real box[G::kColumns];
  int64_t label;
  uint32_t row;
};

namespace decoders {

// Each takes a row's raw coordinates and leaves cx, cy, w, h and perhaps an angle in their place.

// Offsets and log scales, relative to the anchor (R-CNN, SSD, RetinaNet).
template <int kColumns>
DETPOST_INLINE void deltas(const Head& head, const float* anchor, const float* variances,
                           float* box) {
  for (int axis = 0; axis < 2; ++axis) {
    const float size = anchor[axis + 2], scale = box[axis + 2] * variances[axis + 2];
    box[axis] = anchor[axis] + box[axis] * variances[axis] * size;
    box[axis + 2] = exponential(lesser(scale, head.max_log_scale)) * size;
  }
  if constexpr (kColumns == 5) {  // the delta is in radians, whatever the anchor's unit
    box[4] = anchor[4] +
             box[4] * variances[4] * float(180 / kPi / magnitude(head.spec.degrees_per_unit));
  }
}

// An offset from the cell and a log size, in units of the grid's step (YOLOX).
DETPOST_INLINE void grid(const Level& level, float column, float line, float* box) {
  box[0] = (box[0] + column) * level.step_x;
  box[1] = (box[1] + line) * level.step_y;
  box[2] = exponential(box[2]) * level.step_x;
  box[3] = exponential(box[3]) * level.step_y;
}

// Distances from the anchor's centre to the four sides, in anchor sizes (FCOS). Leaves corners.
DETPOST_INLINE void distances(const float* anchor, float* box) {
  for (int axis = 0; axis < 2; ++axis) {
    box[axis] = anchor[axis] - box[axis] * anchor[axis + 2];
    box[axis + 2] = anchor[axis] + box[axis + 2] * anchor[axis + 2];
  }
}

}  // namespace decoders

// Decodes in float32: to corners for 4 columns, else to cx, cy, w, h and angle.
template <int kColumns>
DETPOST_INLINE void decode_encoded(const Head& head, const Level& level, const Place& place,
                                   int64_t offset, float* box) {
  level.coordinates.load<kColumns>(offset, level.coordinates.column, box);
  float column = 0, line = 0;
  if (level.grid_width) {
    column = float(uint32_t(place.cell) % level.grid_width);
    line = float(uint32_t(place.cell) / level.grid_width);
  }
  if (head.decoder == Decoder::kGrid) {
    decoders::grid(level, column, line, box);
  } else {
    float anchor[kColumns], variances[kColumns];
    level.anchors.load<kColumns>(place.in(level.anchors), level.anchors.column, anchor);
    for (int i = 0; i < kColumns; ++i) variances[i] = head.variances[i];
    if (level.variances) {
      level.variances.load<kColumns>(place.in(level.variances), level.variances.column, variances);
    }
    for (int axis = 0; axis < 2; ++axis) {
      const float shift = axis ? line * level.step_y : column * level.step_x;
      anchor[axis] += shift;
      if constexpr (kColumns == 4) {  // from corners to centre and size
        anchor[axis + 2] = (anchor[axis + 2] + shift) - anchor[axis] + head.spec.offset;
        anchor[axis] += anchor[axis + 2] / 2;
      }
    }
    if (head.decoder == Decoder::kDistances) return decoders::distances(anchor, box);
    decoders::deltas<kColumns>(head, anchor, variances, box);
  }
  if constexpr (kColumns == 4) {
    for (int axis = 0; axis < 2; ++axis) {
      const float centre = box[axis], half = box[axis + 2] / 2;
      box[axis] = centre - half;
      box[axis + 2] = centre + half - head.spec.offset;
    }
  }
}

// Clips an upright box. False if it is then too small or, with a pixel offset, centred outside.
template <class Real>
DETPOST_INLINE bool fit_to_image(const Head& head, int64_t image, Real* box) {
  const bool clips = head.image_shape || head.clip_to_unit;
  if (!clips && head.min_size == -kInfinity) return true;
  Real shape[2] = {1, 1};
  const View& sizes = head.image_shape;
  if (sizes && sizes.dtype < Dtype::kInt32) {
    sizes.load<2>(image * sizes.image, sizes.column, shape);
  } else if (sizes) {
    for (int i = 0; i < 2; ++i)
      shape[i] = float(sizes.integer(image * sizes.image + i * sizes.column));
  }
  const Real offset = head.spec.offset;
  bool fits = true;
  for (int axis = 0; axis < 2; ++axis) {
    const Real limit = shape[1 - axis];
    if (clips) {
      box[axis] = clamp(box[axis], Real(0), limit - offset);
      box[axis + 2] = clamp(box[axis + 2], Real(0), limit - offset);
    }
    const Real size = box[axis + 2] - box[axis] + offset;
    fits &= !(size < head.min_size) && !(clips && offset > 0 && box[axis] + size / 2 > limit);
  }
  return fits;
}

// False for a candidate that is dropped: not finite, or refused by fit_to_image.
template <class G>
DETPOST_INLINE bool decode(const Head& head, int64_t image, Key key, Decoded<G>& out) {
  constexpr int kColumns = G::kColumns;
  const uint32_t position = position_of(key);
  out.row = head.classes == 1 ? position : position / head.classes;
  const uint32_t category = position - out.row * head.classes;
  const Level& level = head.level_of(out.row);
  const Place place = place_of(level, image, out.row - level.first_row);
  out.label = category + head.label_shift;
  if (head.labels && head.decoder != Decoder::kDense) {
    out.label = head.labels.integer(place.in(head.labels));
  }

  const View& view = level.coordinates;
  const int64_t offset = place.in(view) + int64_t(category) * head.class_columns * view.column;
  if (head.decoder == Decoder::kBoxes) {
    view.load<kColumns == 5 ? 4 : kColumns>(offset, view.column, out.box);
    if constexpr (kColumns == 5)
      view.load<1>(offset + head.angle_column * view.column, 0, out.box + 4);
    normalise<G>(head.spec, out.box);
  } else if constexpr (kIsSolid<G>) {
    float box[kColumns];
    decode_solid(head, level, place, box);
    for (int i = 0; i < kColumns; ++i) out.box[i] = box[i];
  } else if constexpr (kColumns == 5 || sizeof(typename G::Real) == 4) {
    float box[kColumns];
    if (head.decoder == Decoder::kDense) {
      if (head.labels && !dense_label(head, place, out.label)) return false;
      decode_dense<kColumns>(head, level, place, box);
    } else {
      decode_encoded<kColumns>(head, level, place, offset, box);
    }
    for (int i = 0; i < kColumns; ++i) out.box[i] = box[i];
    if constexpr (kColumns == 5) normalise<G>(head.spec, out.box);
  } else {
    return false;  // no head encodes quads or float64 boxes
  }

  if (!all_finite<G>(head.spec, out.box)) return false;
  if constexpr (kColumns == 4) return fit_to_image(head, image, out.box);
  const auto* sides = out.box + (kIsSolid<G> ? 3 : 2);
  return kColumns == 8 || !(lesser(sides[0], sides[1]) < head.min_size);
}

}  // namespace detpost
