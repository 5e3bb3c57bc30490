// Keypoint voting and PnP on the CPU; see common/correspond/calls.h.
#pragma once

#include "common/context.h"
#include "common/correspond/calls.h"
#include "cpu/target.h"

namespace detpost::cpu {

DETPOST_FOR_EACH_TARGET(template <class Call> void run_correspond(const Context&, const Call&))

}  // namespace detpost::cpu
