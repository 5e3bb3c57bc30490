// Matching boxes to true objects on the GPU.
#pragma once

#include "common/context.h"
#include "common/match/boxes.h"

namespace detpost::cuda {

// The job's inputs and outputs are in host memory, and it needs no scratch. Waits for the GPU.
void match(const BoxMatching& job, Context& context);

}  // namespace detpost::cuda
