// Hough voting on the CPU. Both return kRefused for a label outside the classes, or a Subject that
// is not usable.
#pragma once

#include "common/context.h"
#include "common/pose/hough.h"

namespace detpost::cpu {

hough::Centres find_centres(const Context& context, const hough::HoughParams& params, bool padded);

// Fills (image, y, x) with the most votes that any class has there, and returns 0.
int64_t draw_votes(const Context& context, const hough::HoughParams& params, int32_t* maps);

}  // namespace detpost::cpu
