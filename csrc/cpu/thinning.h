// Entry points, once for each instruction set. Call through DETPOST_DISPATCH.
#pragma once

#include "common/blame.h"
#include "common/decay.h"
#include "common/fuse.h"
#include "cpu/target.h"

namespace detpost::cpu {

DETPOST_FOR_EACH_TARGET(void soft_nms(const DecayJob& job, Context& context))
DETPOST_FOR_EACH_TARGET(void matrix_nms(const DecayJob& job, Context& context))
DETPOST_FOR_EACH_TARGET(void fuse(const FuseJob& job, Context& context))
DETPOST_FOR_EACH_TARGET(void blame(const BlameJob& job, Context& context))

}  // namespace detpost::cpu
