// Entry points, once for each instruction set. Call through DETPOST_DISPATCH.
#pragma once

#include "common/rescore/decay.h"
#include "common/rescore/fuse.h"
#include "common/rescore/suppressors.h"
#include "cpu/target.h"

namespace detpost::cpu {

DETPOST_FOR_EACH_TARGET(void soft_nms(const DecayParams& params, Context& context))
DETPOST_FOR_EACH_TARGET(void matrix_nms(const DecayParams& params, Context& context))
DETPOST_FOR_EACH_TARGET(void fuse(const FuseParams& params, Context& context))
DETPOST_FOR_EACH_TARGET(void find_suppressors(const SuppressorParams& params, Context& context))

}  // namespace detpost::cpu
