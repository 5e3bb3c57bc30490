// The box kernels' entry points, once for each instruction set. Call through DETPOST_DISPATCH.
#pragma once

#include "common/engine.h"
#include "common/iou.h"
#include "cpu/target.h"

namespace detpost::cpu {

DETPOST_FOR_EACH_TARGET(int64_t detect(const Job& job, Context& context,
                                       const MakeOutput& make_output))
DETPOST_FOR_EACH_TARGET(void iou(const IouJob& job, Context& context))

}  // namespace detpost::cpu
