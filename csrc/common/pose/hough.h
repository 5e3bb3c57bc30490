// Hough voting for object centres: what a call reads, and the rows that it writes.
#pragma once

#include <cmath>
#include <functional>

#include "common/context.h"
#include "common/view.h"

namespace detpost::hough {

// An array of up to four axes, with strides in elements. A stride of 0 repeats it.
struct Strided {
  View values;
  int64_t strides[4] = {};

  DETPOST_INLINE int64_t offset(int64_t i, int64_t j, int64_t k = 0) const {
    return i * strides[0] + j * strides[1] + k * strides[2];
  }
};

// Sides are under 2^24, so coordinates are exact in float32, and an image has under 2^31 cells.
struct HoughParams {
  Strided labels;       // (image, y, x)
  Strided vertices;     // (image, y, x, channel)
  Strided extents;      // (class, axis)
  Strided intrinsics;   // (image, row, column)
  Strided quaternions;  // (image, class, component); may be absent
  int32_t images, height, width, classes;
  int32_t class_channels;  // from one class's channels to the next: 3, or 0 if they are shared

  int32_t skip_pixels, min_pixels;
  int32_t min_votes;  // at least 1
  float inlier_threshold;
  bool several;  // every peak of a class, not its best alone
  bool refine;
  bool rays;

  DETPOST_INLINE int32_t cells() const { return height * width; }
  DETPOST_INLINE int32_t longer_side() const { return greater(height, width); }

  DETPOST_INLINE bool is_class(int64_t label) const { return label >= 0 && label < classes; }
  DETPOST_INLINE bool takes_part(int32_t pixels) const { return pixels > min_pixels; }

  // How many of a class's first `pixels` pixels are voters.
  DETPOST_INLINE int32_t voters_among(int32_t pixels) const {
    return pixels ? (pixels - 1) / skip_pixels + 1 : 0;
  }
};

// One class in one image: its size in metres, and the camera.
struct Subject {
  int32_t image, label;
  float fx, fy, px, py;
  float extent[3];

  DETPOST_INLINE bool usable() const {
    bool sound = is_finite(fx) && is_finite(fy) && is_finite(px) && is_finite(py);
    for (float side : extent) sound = sound && is_finite(side) && side >= 0;
    return sound && fx != 0 && fy != 0;
  }

  DETPOST_INLINE bool fits_at(float depth) const { return depth > 0.5f * extent[2]; }

  // In pixels, of the unrotated box at (0, 0, depth). Its near face gives the outline.
  DETPOST_INLINE float longer_side_at(float depth) const {
    const float face = greater(magnitude(fx) * extent[0], magnitude(fy) * extent[1]);
    return face / (depth - 0.5f * extent[2]) + 1;
  }
};

DETPOST_INLINE Subject subject_of(const HoughParams& params, int32_t image, int32_t label) {
  const Strided& camera = params.intrinsics;
  float across[2], down[2];
  camera.values.load<2>(camera.offset(image, 0, 0), 2 * camera.strides[2], across);
  camera.values.load<2>(camera.offset(image, 1, 1), camera.strides[2], down);
  Subject subject = {image, label, across[0], down[0], across[1], down[1], {}};
  params.extents.values.load<3>(params.extents.offset(label, 0), params.extents.strides[1],
                                subject.extent);
  return subject;
}

struct Point {
  float x, y;
};

struct Peak {
  int32_t image, label, cell;
  int32_t votes;  // 0 if there is no detection
  Point centre, half_size;
  float depth;
};

DETPOST_INLINE bool ranks_before(const Peak& a, const Peak& b) {
  if (a.image != b.image) return a.image < b.image;
  if (float(a.votes) != float(b.votes)) return a.votes > b.votes;  // as the scores compare
  return a.cell != b.cell ? a.cell < b.cell : a.label < b.label;
}

// Padded rows are one for each image and class but the background. They have `counts`, and no
// image_index or image_shape.
struct Rows {
  float *boxes, *scores, *poses;
  int64_t *labels, *image_index, *source_index;
  float* image_shape;  // a row for each image
  int64_t* counts;
};

// Peaks that have been found, or are being found. The caller allocates `room` rows meanwhile.
struct Centres {
  int64_t room;  // kRefused for a label outside the classes, or a Subject that is not usable
  std::function<int64_t(Context&, const Rows&)> write = nullptr;  // returns the number of rows
};

// A quaternion that is absent, zero or not finite gives no rotation.
DETPOST_INLINE void write_rotation(const Strided& quaternions, const Peak& peak, float* out) {
  float given[4] = {};
  if (quaternions.values) {
    const int64_t offset = quaternions.offset(peak.image, peak.label);
    quaternions.values.load<4>(offset, quaternions.strides[2], given);
  }
  double square = 0;
  for (double part : given) square += part * part;
  const bool sound = square > 0 && is_finite(square);
  for (int i = 0; i < 4; ++i) out[i] = sound ? float(given[i] / sqrt(square)) : float(i == 0);
}

DETPOST_INLINE void write_row(const HoughParams& params, const Peak& peak, const Rows& rows,
                              int64_t row) {
  constexpr float kMargin = 1.1f;
  float *box = rows.boxes + 4 * row, *pose = rows.poses + 7 * row;
  const Subject subject = subject_of(params, peak.image, peak.label);
  write_rotation(params.quaternions, peak, pose);
  pose[4] = float((double(peak.centre.x) - subject.px) / subject.fx * peak.depth);
  pose[5] = float((double(peak.centre.y) - subject.py) / subject.fy * peak.depth);
  pose[6] = peak.depth;
  box[0] = peak.centre.x - kMargin * peak.half_size.x;
  box[1] = peak.centre.y - kMargin * peak.half_size.y;
  box[2] = peak.centre.x + kMargin * peak.half_size.x;
  box[3] = peak.centre.y + kMargin * peak.half_size.y;
  rows.scores[row] = float(peak.votes);
  rows.labels[row] = peak.label;
  if (rows.image_index) rows.image_index[row] = peak.image;
  rows.source_index[row] = peak.cell;
}

// Writes an image's padded rows from one peak for each class, most of them without votes.
DETPOST_INLINE void write_padded(const HoughParams& params, const Peak* peaks, const Rows& rows,
                                 int64_t image, int32_t label) {
  const int64_t first = image * (params.classes - 1);
  int32_t count = 0, rank = 0;
  for (int32_t other = 0; other < params.classes; ++other) {
    count += peaks[other].votes > 0;
    rank += peaks[other].votes > 0 && ranks_before(peaks[other], peaks[label]);
  }
  if (peaks[label].votes > 0) write_row(params, peaks[label], rows, first + rank);
  if (label == 0) rows.counts[image] = count;
  if (label <= count) return;
  const int64_t row = first + label - 1;
  for (int i = 0; i < 4; ++i) rows.boxes[4 * row + i] = 0;
  for (int i = 0; i < 7; ++i) rows.poses[7 * row + i] = 0;
  rows.scores[row] = 0, rows.labels[row] = rows.source_index[row] = -1;
}

DETPOST_INLINE void write_shape(const HoughParams& params, const Rows& rows, int64_t image) {
  rows.image_shape[2 * image] = float(params.height);
  rows.image_shape[2 * image + 1] = float(params.width);
}

}  // namespace detpost::hough
