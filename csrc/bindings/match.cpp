#include "cpu/match/resample.h"

#include "bindings/bindings.h"

namespace detpost {

void bind_match(nb::module_& module) {
  module.def(
      "resampled_precision",
      [](uintptr_t outcomes, uintptr_t images, uintptr_t offsets, uintptr_t weights,
         uintptr_t positives, uintptr_t sums, int64_t thresholds, int64_t classes,
         int64_t resamples, int steps, int threads) {
        const cpu::Resampling params{at<int8_t>(outcomes),
                                     at<int64_t>(images),
                                     at<int64_t>(offsets),
                                     at<int32_t>(weights),
                                     at<float>(positives),
                                     thresholds,
                                     classes,
                                     resamples,
                                     steps};
        DETPOST_DISPATCH(resampled_precision)(params, threads, at<float>(sums));
      },
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace detpost
