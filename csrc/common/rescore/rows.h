// What soft NMS, matrix NMS, fusion and finding suppressors have in common: rows that the engine
// has ranked.
#pragma once

#include "common/context.h"
#include "common/detect/rule.h"
#include "common/overlap/shapes.h"

namespace detpost {

constexpr uint32_t kNoRow = ~0u;

// Fewer than 2^31 finite boxes, by image and then by rank.
struct RankedRows {
  BoxSpec spec;
  Rule rule;
  int64_t images, count;
  View boxes;
  const float* scores;
  const int64_t* labels;
  // One of these two is null. With `counts` the rows are padded to one length for each image.
  const int64_t* image_index;
  const int64_t* counts;

  DETPOST_INLINE int64_t first(int64_t image) const {
    return counts ? image * (count / images) : count_below(image_index, count, image);
  }
  DETPOST_INLINE int64_t end(int64_t image) const {
    return counts ? first(image) + counts[image] : first(image + 1);
  }
  DETPOST_INLINE int64_t image_of(int64_t row) const {
    return counts ? row / (count / images) : image_index[row];
  }
  DETPOST_INLINE bool is_padding(int64_t row) const { return counts && row >= end(image_of(row)); }

  DETPOST_INLINE int64_t group(int64_t row) const { return rule.class_agnostic ? 0 : labels[row]; }

  DETPOST_INLINE bool exceeds(double overlap) const {
    return rule.suppresses(overlap, spec.rounded(rule.iou_threshold));
  }

  // Slots with inner bounds as small as the rule's lowest threshold allows.
  Shapes shapes(Shapes::Unit* units) const { return {spec, rule.inner_inset(spec), units}; }

  DETPOST_INLINE void load_box(int64_t row, double* box) const {
    for (int i = 0; i < kMostColumns; ++i) {
      box[i] = 0;
      if (i < columns_of(spec)) boxes.load<1>(row * boxes.cell + i * boxes.column, 0, box + i);
    }
  }

  // Into a dense table of the boxes' own type.
  DETPOST_INLINE void store_box(const double* box, void* table, int64_t row) const {
    const int columns = columns_of(spec);
    for (int i = 0; i < columns; ++i) {
      if (spec.wide) {
        static_cast<double*>(table)[row * columns + i] = box[i];
      } else {
        static_cast<float*>(table)[row * columns + i] = float(box[i]);
      }
    }
  }
};

// New scores go back to where the old ones lay in the stage's input, so that the engine ranks them
// again with the same ties. Every other place gets NaN, which is no candidate.
struct NewScores {
  const int64_t* places;  // of each ranked row; below 2^31
  float* values;
  int64_t count;

  static constexpr int kNanByte = 0xff;

  DETPOST_INLINE void set(int64_t row, float score) const { values[places[row]] = score; }
};

}  // namespace detpost
