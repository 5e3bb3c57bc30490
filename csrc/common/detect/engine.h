// The engine behind every box head: select, rank, decode, suppress, gather.
#pragma once

#include "common/context.h"
#include "common/detect/rule.h"

namespace detpost {

struct PlanSpec {
  Head head;
  Rule rule;
  bool padded = false;  // `rule.cap` rows for each image, and the host never waits
};

// Where the result goes. Arrays that are not wanted are null.
struct Output {
  void* boxes = nullptr;
  float* scores = nullptr;
  int64_t* labels = nullptr;
  int64_t* image_index = nullptr;
  int64_t* source_index = nullptr;
  int64_t* counts = nullptr;  // of each image, if padded
};

// Called once, with the number of rows of the result or more. `detect` returns the true number.
using MakeOutput = std::function<Output(int64_t)>;

// Writes the row of a kept candidate, or a padding row for kNoKey.
template <class G>
DETPOST_INLINE void write_row(const Head& head, const Output& out, int64_t at, int64_t image,
                              Key key) {
  const bool real = key != kNoKey;
  if (!out.boxes) {
    out.source_index[at] = position_of(key) / head.classes;
    return;
  }
  Decoded<G> decoded = {};
  if (real) decode<G>(head, image, key, decoded);
  for (int i = 0; i < G::kColumns; ++i) {
    if (head.spec.wide) {
      static_cast<double*>(out.boxes)[at * G::kColumns + i] = decoded.box[i];
    } else {
      static_cast<float*>(out.boxes)[at * G::kColumns + i] = float(decoded.box[i]);
    }
  }
  out.scores[at] = real ? score_of(key) : 0;
  out.labels[at] = real ? decoded.label : -1;
  out.source_index[at] = real ? int64_t(decoded.row) : -1;
  if (out.image_index) out.image_index[at] = image;
}

namespace cuda {
int64_t detect(const PlanSpec& plan, Context& context, const MakeOutput& make_output);
}

}  // namespace detpost
