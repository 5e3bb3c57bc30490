// Hough voting on the GPU, as in cpu/pose/hough.h. The host waits, unless the rows are padded:
// then input that is refused gives counts of -1.
#pragma once

#include "common/context.h"
#include "common/pose/hough.h"

namespace detpost::cuda {

hough::Centres find_centres(Context& context, const hough::HoughParams& params, bool padded);

int64_t draw_votes(Context& context, const hough::HoughParams& params, int32_t* maps);

}  // namespace detpost::cuda
