// Matching detections to true objects on the CPU. Threads go across images.
#pragma once

#include <vector>

#include "common/match/match.h"
#include "cpu/match/overlaps.h"
#include "cpu/target.h"

namespace detpost::cpu {

struct MatchScene {
  MatchRows detections, objects;
  int64_t image_count, class_count;
  const Overlap* overlap;
  int64_t most_pairs;  // compared in an image, past 1,000 for each detection; or an InputError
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
