// Overlaps of two tables of boxes.
#pragma once

#include "common/context.h"
#include "common/overlap/geometry.h"

namespace detpost {

struct IouParams {
  BoxSpec spec;
  View a, b;
  int64_t rows_a, rows_b;
  bool paired;  // row i of a with row i of b, instead of every pair
  void* out;    // float64 if spec.wide, else float32
};

namespace cuda {
void iou(const IouParams& params, Context& context);
}

}  // namespace detpost
