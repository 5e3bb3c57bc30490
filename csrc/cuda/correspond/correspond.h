// Keypoint voting and PnP on the GPU; see common/correspond/calls.h. Each call waits for its
// result.
#pragma once

#include "common/context.h"
#include "common/correspond/calls.h"

namespace detpost::cuda {

template <class Call>
void run_correspond(Context& context, const Call& call);

}  // namespace detpost::cuda
