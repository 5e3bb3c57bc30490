// Matching detections to true objects on the CPU. Threads go across images.
#pragma once

#include <vector>

#include "common/match/match.h"
#include "cpu/match/overlaps.h"
#include "cpu/target.h"

namespace detpost::cpu {

// The detections or the objects of B images. Detections are in rank order within each image.
struct MatchRows {
  const int64_t* offsets;  // (B + 1,) where each image begins
  const int32_t* classes;  // from 0 up to the scene's `class_count`
  const uint8_t* flags;    // see `match_detection` for detections and `ObjectState` for objects
};

struct MatchScene {
  MatchRows detections, objects;
  int64_t image_count, class_count;
  const Overlap* overlap;
};

struct MatchOutputs {
  Lanes *true_positive, *ignored;  // for each detection
  int32_t* object;                 // the row that it took in lane 0, or -1
  int32_t* place;                  // how many of its image and class come before it
};

struct OverlappingPair {
  int64_t detection, object;
  double overlap;
};

DETPOST_FOR_EACH_TARGET(void match(const MatchScene& scene, const MatchRules& rules,
                                   const MatchOutputs& outputs, int threads))

// The pairs of one image and class that reach the lowest threshold, by ascending detection.
DETPOST_FOR_EACH_TARGET(std::vector<OverlappingPair> overlapping_pairs(const MatchScene& scene,
                                                                       const MatchRules& rules))

}  // namespace detpost::cpu
