// The engine behind every box head: select, rank, decode, suppress, gather.
#pragma once

#include <functional>

#include "common/context.h"
#include "common/detect/rule.h"
#include "common/detect/steps.h"

namespace detpost {

struct PlanSpec {
  Head head;
  Rule rule;
  Steps steps;
  bool padded = false;  // `cap()` rows for each image, and the host never waits

  DETPOST_INLINE int64_t cap() const { return lesser(rule.cap, steps.cap); }

  // Calls `visit(pointer)` for every address of an input.
  template <class Visit>
  void for_each_input(Visit visit) {
    for (int i = 0; i < head.level_count; ++i) {
      Level& at = head.levels[i];
      for (View* view : {&at.scores, &at.objectness, &at.coordinates, &at.anchors, &at.variances})
        visit(view->data);
    }
    Rescale& rescale = steps.rescale;
    for (View* view : {&head.labels, &head.image_shape, &head.dense.elevations, &rescale.photograph,
                       &rescale.input, rescale.others, rescale.others + 1}) {
      visit(view->data);
    }
    visit(head.row_starts), visit(rule.threshold_labels), visit(rule.thresholds);
    visit(steps.rules);
  }
};

static_assert(sizeof(PlanSpec) <= 3500, "with a kernel's other arguments, it must fit in 4 KB");

// Where the result goes. Arrays that are not wanted are null.
struct Output {
  void* boxes = nullptr;
  float* scores = nullptr;
  int64_t* labels = nullptr;
  int64_t* image_index = nullptr;
  int64_t* source_index = nullptr;
  int64_t* counts = nullptr;     // of each image, if padded
  float* image_shape = nullptr;  // of each photograph, after a rescale
  float* carried = nullptr;      // see carry.h
};

// Writes the row of a kept candidate, or a padding row for kNoKey.
template <class G>
DETPOST_INLINE void write_row(const PlanSpec& plan, const Transform& transform, const Output& out,
                              int64_t at, int64_t image, Key key) {
  const Head& head = plan.head;
  const bool real = key != kNoKey;
  if (!out.boxes) {
    out.source_index[at] = position_of(key) / head.classes;
    return;
  }
  Decoded<G> decoded = {};
  if (real) decode<G>(head, image, key, decoded);
  int64_t label = -1;
  const auto write_box = [&](auto* boxes) {
    std::remove_pointer_t<decltype(boxes)> box[G::kColumns] = {};
    if (real) plan.steps.apply(transform, decoded, score_of(key), box, label);
    for (int i = 0; i < G::kColumns; ++i) boxes[at * G::kColumns + i] = box[i];
  };
  head.spec.wide ? write_box(static_cast<double*>(out.boxes))
                 : write_box(static_cast<float*>(out.boxes));
  out.scores[at] = real ? score_of(key) : 0;
  out.labels[at] = label;
  out.source_index[at] = real ? int64_t(decoded.row) : -1;
  if (out.image_index) out.image_index[at] = image;
}

DETPOST_INLINE void write_image(const Transform& transform, const Output& out, int64_t image,
                                int64_t count) {
  if (out.counts) out.counts[image] = count;
  for (int axis = 0; out.image_shape && axis < 2; ++axis)
    out.image_shape[2 * image + axis] = float(transform.photograph[axis]);
}

namespace cuda {

// Work that has been launched. The caller allocates `room` rows meanwhile.
struct Launched {
  int64_t room;
  // Writes the result, and returns its number of rows or kRefused.
  std::function<int64_t(const PlanSpec&, Context&, const Output&)> finish;
};

Launched detect(const PlanSpec& plan, Context& context);

}  // namespace cuda
}  // namespace detpost
