// Hough voting on the GPU, as in cpu/hough.h. The host waits, since it must size the result.
#pragma once

#include "common/context.h"
#include "common/pose/hough.h"

namespace detpost::cuda {

int64_t find_centres(Context& context, const hough::HoughParams& params,
                     const hough::Allocate& allocate);

int64_t draw_votes(Context& context, const hough::HoughParams& params, int32_t* maps);

}  // namespace detpost::cuda
