// Matching boxes without an index, one image and class at a time.
#pragma once

#include "common/match/match.h"
#include "common/overlap/geometry.h"

namespace detpost {

// The boxes of detections and of true objects, as rows of float64.
struct BoxSides {
  const double *detections, *objects;
  int columns;    // 4 (xyxy), 5 (rotated), 7 (box3d) or 8 (quad)
  double offset;  // added to the sides of upright boxes

  // A box that is not finite gets a shape without area.
  template <class G>
  DETPOST_INLINE static typename G::Shape shape(const double* boxes, int64_t row) {
    const double* box = boxes + row * G::kColumns;
    const double no_area[G::kColumns] = {0, 0, -1, -1};
    double zero = 0;
    for (int i = 0; i < G::kColumns; ++i) zero *= box[i];
    return G::shape(zero == 0 ? box : no_area);
  }

  // IoU; with `crowd`, the share of the detection that lies inside the object.
  template <class G>
  DETPOST_INLINE double overlap(int64_t detection, int64_t object, bool crowd) const {
    const auto a = shape<G>(detections, detection), b = shape<G>(objects, object);
    const double common = G::intersection(a, b, offset);
    if (!(common > 0)) return 0;
    const double area = content<G>(a, offset);
    return common / (crowd ? area : area + content<G>(b, offset) - common);
  }

  // Calls `work` with an instance of their geometry.
  template <class Work>
  auto with_geometry(Work&& work) const {
    if (columns == 8) return work(Quad{});
    if (columns == 7) return work(Prism{});
    if (columns == 5) return work(Rotated{});
    return work(Upright<double>{});
  }
};

struct BoxMatching {
  MatchRows detections, objects;
  int64_t image_count;
  BoxSides boxes;
  MatchRules rules;
  MatchOutputs outputs;
  // Uninitialised, and one for each object. The classes of an image take their shares in order.
  ObjectState* states;
  MatchCandidate* candidates;
  int32_t* members;
};

// If `row` is the best detection of its image and class, matches them all. So every row may be
// given to a thread of its own. Time is quadratic in the rows of an image.
template <class G>
DETPOST_INLINE void match_class_of(const BoxMatching& job, int64_t image, int64_t row) {
  const MatchRows &detections = job.detections, &objects = job.objects;
  const int32_t label = detections.classes[row];
  for (int64_t other = detections.offsets[image]; other < row; ++other) {
    if (detections.classes[other] == label) return;
  }
  const int64_t first = objects.offsets[image], last = objects.offsets[image + 1];
  int64_t share = first;
  for (int64_t object = first; object < last; ++object) share += objects.classes[object] < label;
  ObjectState* states = job.states + share;
  MatchCandidate* candidates = job.candidates + share;
  int32_t *members = job.members + share, member_count = 0;
  for (int64_t object = first; object < last; ++object) {
    if (objects.classes[object] != label) continue;
    states[member_count] = ObjectState::of(job.rules, objects.flags[object]);
    members[member_count++] = int32_t(object);
  }

  for (int32_t place = 0; row < detections.offsets[image + 1]; ++row) {
    if (detections.classes[row] != label) continue;
    int count = 0;
    for (int32_t i = 0; i < member_count; ++i) {
      const bool crowd = objects.flags[members[i]] & kCrowd;
      const double overlap = job.boxes.overlap<G>(row, members[i], crowd);
      const Lanes reached = job.rules.reached_by(overlap);
      if (reached) candidates[count++] = {overlap, reached, i};
    }
    const MatchRecord record =
        match_detection(job.rules, candidates, count, detections.flags[row], states);
    job.outputs.true_positive[row] = record.true_positive;
    job.outputs.ignored[row] = record.ignored;
    job.outputs.object[row] = record.object < 0 ? -1 : members[record.object];
    job.outputs.place[row] = place++;
  }
}

}  // namespace detpost
