// The ways in which a detection is compared with a true object. Higher values are better.
#pragma once

#include <cstdint>
#include <memory>

#include "common/match/boxes.h"

namespace detpost::cpu {

enum Side { kDetections, kObjects };

class Overlap {
 public:
  struct Extent {
    Bounds bounds;
    float area;
  };

  virtual ~Overlap() = default;

  // With `crowd`, the share of the detection that lies inside the object. A value under `least`
  // may come back as 0.
  virtual double between(int64_t detection, int64_t object, bool crowd, double least) const = 0;

  // Whether this is an IoU: 0 for extents that do not touch, and at most the ratio of their areas.
  // Only then are pairs searched for by their extents.
  virtual bool has_extents() const { return false; }
  virtual Extent extent(Side, int64_t /*row*/) const { return {}; }
};

// The arrays are contiguous, and must outlive the overlap.

std::unique_ptr<Overlap> box_overlap(const BoxSides& boxes);

// Run lengths in COCO's order. Mask i has those from offsets[i] up to offsets[i + 1].
struct Masks {
  const uint32_t* runs;
  const int64_t* offsets;
  const int64_t* heights;  // of each mask's frame, which is that of the masks that it meets
  int64_t count;
};

std::unique_ptr<Overlap> mask_overlap(const Masks& detections, const Masks& objects, int threads);

// COCO's object keypoint similarity. Points are x, y and a flag, which in a true point is over 0 if
// it is labelled. Without any, an object is met by points within a box's size of its xyxy box.
struct Skeletons {
  const float* detections;  // (M, K, 3)
  const double* objects;    // (N, K, 3)
  const double *boxes, *areas;
  const double* sigmas;  // (K,)
  int64_t points;
};

std::unique_ptr<Overlap> keypoint_overlap(const Skeletons& skeletons);

// Values computed elsewhere. Detection i has those from offsets[i] up to offsets[i + 1], for
// ascending `objects`. Other pairs never match.
std::unique_ptr<Overlap> listed_overlap(const int64_t* offsets, const int64_t* objects,
                                        const double* values);

}  // namespace detpost::cpu
