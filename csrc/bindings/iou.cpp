#include "bindings/bindings.h"
#include "cpu/kernels.h"

namespace detpost {

void bind_iou(nb::module_& module) {
  nb::class_<BoxSpec>(module, "BoxSpec")
      .def("__init__", [](BoxSpec* self, int format, bool wide, bool pixel_offset,
                          double degrees_per_unit, int measure, bool footprints, double radius) {
        new (self) BoxSpec{
            BoxFormat(format), wide,  float(pixel_offset), degrees_per_unit, Measure(measure),
            footprints,        radius};
      });

  module.def("iou", [](Context& context, const BoxSpec& spec, const View& a, int64_t rows_a,
                       const View& b, int64_t rows_b, bool paired, uintptr_t out) {
    const IouParams params = {spec, a, b, rows_a, rows_b, paired, at<void>(out)};
    if (rows_a == 0 || rows_b == 0) return;
    run_in(context, [&](Context&) {
      if constexpr (kWithCuda) {
        if (context.on_gpu()) return cuda::iou(params, context);
      }
      DETPOST_DISPATCH(iou)(params, context);
    });
  });
}

}  // namespace detpost
