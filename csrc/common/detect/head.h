// Where a network's scores and boxes lie, and how they are encoded.
#pragma once

#include "common/overlap/geometry.h"

namespace detpost {

enum class Decoder : int32_t { kBoxes, kDeltas, kGrid, kDistances, kDense };
constexpr const char* kDecoderNames[] = {"boxes", "deltas", "grid", "distances", "dense"};

// The order is that of ACTIVATIONS in detpost/backend/engine.py.
enum class Activation : int32_t { kNone, kSigmoid, kSoftmax };

// And those of ENCODINGS and ANCHORS.
enum class Encoding : int32_t { kCorners, kCentreSize, kDeltas, kDistances, kDarknet, kYolov5 };
enum class Anchors : int32_t { kSizes, kCorners, kCentres };  // kSizes are centred on their cell

// The choices of Decoder::kDense; see dense.h.
struct Dense {
  Encoding encoding = Encoding::kCorners;
  Anchors anchors = Anchors::kSizes;
  int32_t bins = 1;          // for each of the four values
  bool y_first = false;      // in every pair of channels
  bool in_pixels = false;    // else values count the prior's size
  bool sizes_apart = false;  // the last two of the four values; there are no anchors then
  float grid_offset = 0;
  float centre_range = 1;                  // the cells that a sigmoid's centre can reach
  float lowest_angle = 0, angle_span = 0;  // if not 0, the range of the angle's sigmoid

  // Of 3D boxes, whose head has one level.
  View elevations;
  float origin[2] = {};       // where the grid begins
  bool cosine_first = false;  // of the two channels of yaw
};

constexpr int kMaxLevels = 8;

// Where a row lies in the views of its level.
struct Place {
  int64_t image, cell;
  uint32_t anchor;

  DETPOST_INLINE int64_t in(const View& view) const {
    return image * view.image + cell * view.cell + anchor * view.anchor;
  }
};

// One level of a feature pyramid. Most heads have only one.
struct Level {
  View scores;       // a column for each class; without it, every row scores 1
  View objectness;   // optional: multiplies the scores of its row
  View coordinates;  // boxes, deltas or distances
  View anchors;
  View variances;  // optional: else the head's
  int64_t cells = 0;
  uint32_t anchors_per_cell = 1;
  uint32_t first_row = 0;  // rows run on from level to level
  // With a width, cells lie on a grid with these steps, and the anchors are those of cell 0.
  uint32_t grid_width = 0;
  float step_x = 0, step_y = 0;

  DETPOST_INLINE int64_t rows() const { return cells * anchors_per_cell; }

  // Decoder::kDense reuses two views, since kernel arguments have no room for more.
  DETPOST_INLINE const View& sizes() const { return anchors; }
  DETPOST_INLINE const View& angles() const { return variances; }
};

struct Head {
  int64_t images = 0;
  int64_t rows = 0;  // of one image, over all levels; of all images if ragged
  // Ragged input: image i has the rows from row_starts[i] up to row_starts[i + 1].
  const int64_t* row_starts = nullptr;
  int64_t longest = 0;  // no image has more rows

  uint32_t classes = 1;
  uint32_t first_class = 0, last_class = 1;  // the foreground; the last is excluded
  int64_t label_shift = 0;                   // added to a class to give its label
  bool multi_label = false;                  // a row proposes every class, not only its best
  Activation activation = Activation::kNone;
  bool geometric_mean = false;  // of class score and objectness, instead of their product
  bool peaks_only = false;      // no cell of the 3 × 3 around a candidate is higher in its class
  View labels;                  // optional: a label for each row

  Decoder decoder = Decoder::kBoxes;
  Dense dense;
  BoxSpec spec;
  int angle_column = 4;
  int class_columns = 0;  // not 0 if each class has coordinates of its own, this far apart
  float variances[5] = {1, 1, 1, 1, 1};
  float max_log_scale = kInfinity;
  View image_shape;  // optional: boxes are clipped to its height and width
  bool clip_to_unit = false;
  float min_size = -kInfinity;

  int level_count = 0;
  Level levels[kMaxLevels];

  DETPOST_INLINE uint32_t candidates_per_row() const {
    return multi_label ? last_class - first_class : 1;
  }

  // One table of float32 corners, with a score for each row, that needs no clipping.
  DETPOST_INLINE bool is_plain_table() const {
    return decoder == Decoder::kBoxes && spec.format == BoxFormat::kXyxy && classes == 1 &&
           level_count == 1 && levels[0].anchors_per_cell == 1 &&
           levels[0].coordinates.dtype == Dtype::kFloat32 && !image_shape && !clip_to_unit &&
           min_size == -kInfinity;
  }

  // The rows of all earlier images.
  DETPOST_INLINE int64_t rows_before(int64_t image) const {
    return row_starts ? row_starts[image] : image * rows;
  }

  DETPOST_INLINE const Level& level_of(uint32_t row) const {
    int level = 0;
    while (level + 1 < level_count && row >= levels[level + 1].first_row) ++level;
    return levels[level];
  }
};

DETPOST_INLINE Place place_of(const Level& level, int64_t image, uint32_t row_in_level) {
  if (level.anchors_per_cell == 1) return {image, row_in_level, 0};
  return {image, row_in_level / level.anchors_per_cell, row_in_level % level.anchors_per_cell};
}

}  // namespace detpost
