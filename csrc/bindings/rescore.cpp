// Soft NMS, matrix NMS, fusion and finding suppressors. See detpost/backend/rescore.py.
#include "cpu/rescore/rescore.h"

#include "bindings/bindings.h"

namespace detpost {
namespace {

#define DETPOST_RUN(kernel, params, context)                      \
  run_in(context, [&](Context&) {                                 \
    if constexpr (kWithCuda) {                                    \
      if (context.on_gpu()) return cuda::kernel(params, context); \
    }                                                             \
    DETPOST_DISPATCH(kernel)(params, context);                    \
  })

void create_rows(RankedRows* self, const BoxSpec& spec, int64_t images, int64_t count,
                 const View& boxes, uintptr_t scores, uintptr_t labels, uintptr_t image_index,
                 uintptr_t counts) {
  new (self) RankedRows{spec,
                        Rule{},
                        images,
                        count,
                        boxes,
                        at<float>(scores),
                        at<int64_t>(labels),
                        at<int64_t>(image_index),
                        at<int64_t>(counts)};
}

void set_matching(RankedRows& rows, double iou_threshold, bool inclusive, bool class_agnostic) {
  rows.rule.iou_threshold = rows.rule.lowest_threshold = iou_threshold;
  rows.rule.inclusive = inclusive, rows.rule.class_agnostic = class_agnostic;
}

void create_scores(NewScores* self, uintptr_t places, uintptr_t values, int64_t count) {
  new (self) NewScores{at<int64_t>(places), at<float>(values), count};
}

void run_soft_nms(Context& context, const RankedRows& rows, const NewScores& out, bool gaussian,
                  double sigma, double score_threshold, int64_t cap) {
  DecayParams params = {rows, out, gaussian, float(sigma)};
  params.rows.rule.score_threshold = float(score_threshold), params.rows.rule.cap = cap;
  DETPOST_RUN(soft_nms, params, context);
}

void run_matrix_nms(Context& context, const RankedRows& rows, const NewScores& out, bool gaussian,
                    double sigma) {
  const DecayParams params = {rows, out, gaussian, float(sigma)};
  DETPOST_RUN(matrix_nms, params, context);
}

void run_fuse(Context& context, const RankedRows& rows, const NewScores& out, uintptr_t boxes,
              uintptr_t models, uintptr_t weights, int64_t model_count, double total_weight,
              double largest_weight, int scoring, bool allow_overflow) {
  const FuseParams params = {
      rows,        out,          at<void>(boxes), at<int64_t>(models), at<double>(weights),
      model_count, total_weight, largest_weight,  Scoring(scoring),    allow_overflow};
  DETPOST_RUN(fuse, params, context);
}

void run_find_suppressors(Context& context, const RankedRows& rows, uintptr_t kept,
                          uintptr_t thresholds, uintptr_t suppressors, uintptr_t overlaps,
                          uintptr_t enclosing_boxes) {
  const SuppressorParams params = {rows,
                                   at<uint8_t>(kept),
                                   at<double>(thresholds),
                                   at<int64_t>(suppressors),
                                   at<double>(overlaps),
                                   at<void>(enclosing_boxes)};
  DETPOST_RUN(find_suppressors, params, context);
}

}  // namespace

void bind_rescore(nb::module_& module) {
  nb::class_<RankedRows>(module, "RankedRows")
      .def("__init__", &create_rows)
      .def("set_matching", &set_matching);
  nb::class_<NewScores>(module, "NewScores").def("__init__", &create_scores);
  module.def("soft_nms", &run_soft_nms);
  module.def("matrix_nms", &run_matrix_nms);
  module.def("fuse", &run_fuse);
  module.def("find_suppressors", &run_find_suppressors);
}

}  // namespace detpost
