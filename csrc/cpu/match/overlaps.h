// The ways in which a detection is compared with a true object. Higher values are better.
#pragma once

#include <cstdint>
#include <memory>

#include "common/overlap/bounds.h"

namespace detpost::cpu {

enum Side { kDetections, kObjects };

class Overlap {
 public:
  struct Extent {
    Bounds bounds;
    float area;
  };

  virtual ~Overlap() = default;

  // With `crowd`, the share of the detection that lies inside the object.
  virtual double between(int64_t detection, int64_t object, bool crowd) const = 0;

  // Whether this is an IoU: 0 for extents that do not touch, and at most the ratio of their areas.
  // Only then are pairs searched for by their extents.
  virtual bool has_extents() const { return false; }
  virtual Extent extent(Side, int64_t /*row*/) const { return {}; }
};

// The arrays are contiguous, and must outlive the overlap.

// Rows of 4 (xyxy), 5 (rotated) or 8 (quad) numbers. `offset` is added to upright sides.
std::unique_ptr<Overlap> box_overlap(const double* detections, const double* objects, int columns,
                                     double offset);

// Values computed elsewhere. Detection i has those from offsets[i] up to offsets[i + 1], for
// ascending `objects`. Other pairs never match.
std::unique_ptr<Overlap> listed_overlap(const int64_t* offsets, const int64_t* objects,
                                        const double* values);

}  // namespace detpost::cpu
