// Hough voting on the GPU, as in cpu/hough.h. The host waits, since it must size the result.
#pragma once

#include "common/context.h"
#include "common/hough.h"

namespace detpost::cuda {

int64_t find_centres(Context& context, const hough::Job& job, const hough::Allocate& allocate);

int64_t draw_votes(Context& context, const hough::Job& job, int32_t* maps);

}  // namespace detpost::cuda
