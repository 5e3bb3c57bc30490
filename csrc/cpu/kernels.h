// The box kernels' entry points, once for each instruction set. Call through DETPOST_DISPATCH.
#pragma once

#include "common/detect/engine.h"
#include "common/masks/masks.h"
#include "common/overlap/iou.h"
#include "cpu/target.h"

namespace detpost::cpu {

// Called once, with the number of rows of the result.
using MakeOutput = std::function<Output(int64_t)>;

DETPOST_FOR_EACH_TARGET(int64_t detect(const PlanSpec& plan, Context& context,
                                       const MakeOutput& make_output))
DETPOST_FOR_EACH_TARGET(void iou(const IouParams& params, Context& context))
DETPOST_FOR_EACH_TARGET(MaskEdges mask_edges(const MaskParams& params, Context& context))

}  // namespace detpost::cpu
