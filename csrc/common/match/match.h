// Which true object a detection takes, at every overlap threshold and size range at once.
//
// Each pair of a size range s and a threshold t is one bit, s * thresholds + t, of a 64-bit word.
// The detections of an image and class call `match_detection` in rank order.
#pragma once

#include "common/portable.h"

namespace detpost {

using Lanes = uint64_t;

constexpr int kMostThresholds = 16, kMostSizes = 4;

struct MatchRules {
  double thresholds[kMostThresholds];  // ascending
  int threshold_count, size_count;
  bool strict;        // an overlap must exceed a threshold; otherwise it may equal it
  bool best_only;     // a detection gets only the object that it overlaps most, even if taken
  bool prefers_last;  // of objects with equal overlaps; otherwise the first

  // All thresholds of the size ranges whose bits are set.
  DETPOST_INLINE Lanes of_sizes(uint32_t sizes) const {
    return in_sizes((Lanes(1) << threshold_count) - 1, sizes);
  }

  // The thresholds that an overlap reaches, in every size range.
  DETPOST_INLINE Lanes reached_by(double overlap) const {
    int count = 0;
    while (count < threshold_count &&
           (strict ? overlap > thresholds[count] : overlap >= thresholds[count])) {
      ++count;
    }
    return count ? in_sizes((Lanes(1) << count) - 1, ~0u) : 0;
  }

 private:
  DETPOST_INLINE Lanes in_sizes(Lanes thresholds, uint32_t sizes) const {
    Lanes lanes = 0;
    for (int size = 0; size < size_count; ++size) {
      if (sizes >> size & 1) lanes |= thresholds << (size * threshold_count);
    }
    return lanes;
  }
};

// A true object's flags. The low bits are the size ranges in which it does not count.
constexpr uint8_t kReusable = 1 << kMostSizes;  // any number of detections may match it
constexpr uint8_t kCrowd = 2 << kMostSizes;     // its overlap is the share of the detection inside

struct ObjectState {
  Lanes ignored, taken;
  bool reusable;

  DETPOST_INLINE static ObjectState of(const MatchRules& rules, uint8_t flags) {
    return {rules.of_sizes(flags), 0, bool(flags & kReusable)};
  }
};

struct MatchCandidate {
  double overlap;
  Lanes reached;
  int32_t object;
};

// A detection is a false positive in the lanes that are set in neither word.
struct MatchRecord {
  Lanes true_positive, ignored;
  int32_t object;  // the one that it took in lane 0, or -1
};

DETPOST_INLINE bool is_preferred(const MatchRules& rules, const MatchCandidate& a,
                                 const MatchCandidate& b) {
  return a.overlap != b.overlap ? a.overlap > b.overlap
                                : (a.object > b.object) == rules.prefers_last;
}

// `candidates` come in any order. `outside` has a bit for each size range in which the detection is
// ignored if it matches nothing. Objects that count are tried before those that do not.
DETPOST_INLINE MatchRecord match_detection(const MatchRules& rules,
                                           const MatchCandidate* candidates, int count,
                                           uint32_t outside, ObjectState* objects) {
  if (rules.best_only && count > 1) {
    int best = 0;
    for (int i = 1; i < count; ++i) {
      if (is_preferred(rules, candidates[i], candidates[best])) best = i;
    }
    candidates += best, count = 1;
  }
  MatchRecord record = {0, 0, -1};
  Lanes open = ~Lanes(0);
  for (int ignored = 0; ignored < 2; ++ignored) {
    // Each turn closes at least one lane, and usually all of them.
    for (;;) {
      int best = -1;
      Lanes won = 0;
      for (int i = 0; i < count; ++i) {
        const ObjectState& object = objects[candidates[i].object];
        const Lanes lanes = candidates[i].reached & open &
                            (object.reusable ? open : ~object.taken) &
                            (ignored ? object.ignored : ~object.ignored);
        if (lanes && (best < 0 || is_preferred(rules, candidates[i], candidates[best]))) {
          best = i, won = lanes;
        }
      }
      if (best < 0) break;
      objects[candidates[best].object].taken |= won;
      (ignored ? record.ignored : record.true_positive) |= won;
      if (won & 1) record.object = candidates[best].object;
      open &= ~won;
    }
  }
  record.ignored |= open & rules.of_sizes(outside);
  return record;
}

// The detections or the objects of B images. Detections are in rank order within each image.
struct MatchRows {
  const int64_t* offsets;  // (B + 1,) where each image begins
  const int32_t* classes;  // from 0 up to the scene's `class_count`
  const uint8_t* flags;    // see `match_detection` for detections and `ObjectState` for objects
};

struct MatchOutputs {
  Lanes *true_positive, *ignored;  // for each detection
  int32_t* object;                 // the row that it took in lane 0, or -1
  int32_t* place;                  // how many of its image and class come before it
};

}  // namespace detpost
