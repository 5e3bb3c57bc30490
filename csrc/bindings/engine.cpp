// Describing a plan: detpost/backend/engine.py calls these.
#include <nanobind/stl/array.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <array>

#include "bindings/bindings.h"
#include "common/detect/carry.h"

namespace detpost {
namespace {

using namespace nb::literals;

// A plan with everything off. The add_* and set_* calls below fill it in.
void create(PlanSpec* self, int64_t images, const BoxSpec& spec) {
  PlanSpec* plan = new (self) PlanSpec;
  plan->head.images = images;
  plan->head.spec = spec;
}

void set_scoring(PlanSpec& plan, uint32_t classes, uint32_t first_class, uint32_t last_class,
                 int64_t label_shift, bool multi_label, int activation, bool geometric_mean) {
  Head& head = plan.head;
  head.classes = classes, head.first_class = first_class, head.last_class = last_class;
  head.label_shift = label_shift, head.multi_label = multi_label;
  head.activation = Activation(activation), head.geometric_mean = geometric_mean;
}

void set_decoding(PlanSpec& plan, int decoder, float max_log_scale, int angle_column,
                  int class_columns) {
  Head& head = plan.head;
  head.decoder = Decoder(decoder), head.max_log_scale = max_log_scale;
  head.angle_column = angle_column, head.class_columns = class_columns;
}

void set_dense(PlanSpec& plan, int encoding, int anchors, int32_t bins, bool y_first,
               bool in_pixels, bool sizes_apart, float grid_offset, float centre_range,
               float lowest_angle, float angle_span, bool peaks_only) {
  plan.head.dense = {Encoding(encoding), Anchors(anchors), bins,        y_first,
                     in_pixels,          sizes_apart,      grid_offset, centre_range,
                     lowest_angle,       angle_span,       {}};
  plan.head.peaks_only = peaks_only;
}

// Call after set_dense.
void set_solid(PlanSpec& plan, const View& elevations, float x, float y, bool cosine_first) {
  Dense& dense = plan.head.dense;
  dense.elevations = elevations, dense.cosine_first = cosine_first;
  dense.origin[0] = x, dense.origin[1] = y;
}

void create_carried(Carried* self, const std::vector<View>& levels, int32_t count,
                    int32_t point_channels, bool from_box, bool activated, float scale,
                    float grid_offset) {
  new (self) Carried{{}, count, 0, 0, point_channels, from_box, activated, scale, grid_offset};
  std::copy_n(levels.begin(), std::min<size_t>(levels.size(), kMaxLevels), self->levels);
}

void set_clipping(PlanSpec& plan, const View* image_shape, bool to_unit, float min_size) {
  if (image_shape) plan.head.image_shape = *image_shape;
  plan.head.clip_to_unit = to_unit, plan.head.min_size = min_size;
}

void check_level_count(size_t count) {
  if (count > kMaxLevels) {
    throw InputError("a pyramid may have at most " + std::to_string(kMaxLevels) + " levels.");
  }
}

void add_level(PlanSpec& plan, int64_t cells, const View& coordinates, const View* scores,
               int64_t anchors_per_cell, const View* anchors, const View* variances,
               const View* objectness, uint32_t grid_width, float step_x, float step_y) {
  Head& head = plan.head;
  check_level_count(head.level_count + 1);
  if ((double(cells) * anchors_per_cell + head.rows) * head.classes >= 0x1p31) {
    throw InputError("an image may have fewer than 2^31 scores (rows times classes). Split it.");
  }
  const auto or_none = [](const View* view) { return view ? *view : View{}; };
  head.levels[head.level_count++] = {or_none(scores),
                                     or_none(objectness),
                                     coordinates,
                                     or_none(anchors),
                                     or_none(variances),
                                     cells,
                                     uint32_t(anchors_per_cell),
                                     uint32_t(head.rows),
                                     grid_width,
                                     step_x,
                                     step_y};
  head.longest = head.rows += cells * anchors_per_cell;
}

// Deals the rows of the only level to grids, each given by its cells, width and step.
void split_into_grids(PlanSpec& plan,
                      const std::vector<std::tuple<uint32_t, uint32_t, float>>& grids) {
  Head& head = plan.head;
  check_level_count(grids.size());
  const Level whole = head.levels[0];
  uint32_t first = 0;
  head.level_count = 0;
  for (const auto& [cells, width, step] : grids) {
    Level& level = head.levels[head.level_count++] = whole;
    for (View* view : {&level.scores, &level.objectness, &level.coordinates})
      *view = view->moved(first, 0);
    level.cells = cells, level.first_row = first, level.grid_width = width;
    level.step_x = level.step_y = step;
    first += cells;
  }
}

void set_limits(PlanSpec& plan, double score_threshold, int64_t top_n, int64_t cap) {
  plan.rule.score_threshold = float(score_threshold), plan.rule.top_n = top_n, plan.rule.cap = cap;
}

void set_suppression(PlanSpec& plan, double iou_threshold, bool inclusive, bool class_agnostic,
                     double eta) {
  Rule& rule = plan.rule;
  rule.suppress = true, rule.inclusive = inclusive, rule.class_agnostic = class_agnostic;
  rule.iou_threshold = iou_threshold, rule.eta = eta;
  rule.lowest_threshold = eta < 1 ? lesser(iou_threshold, 0.5 * eta) : iou_threshold;
}

void set_class_thresholds(PlanSpec& plan, uintptr_t labels, uintptr_t thresholds, int count,
                          double lowest) {
  Rule& rule = plan.rule;
  rule.threshold_labels = at<int64_t>(labels), rule.thresholds = at<double>(thresholds);
  rule.threshold_count = count, rule.lowest_threshold = lesser(rule.lowest_threshold, lowest);
}

void set_label_rules(PlanSpec& plan, uintptr_t rules, int32_t count, int64_t shift,
                     float lowest_score, bool refused) {
  plan.steps.rules = at<LabelRule>(rules), plan.steps.rule_count = count;
  plan.steps.other_labels = {0, shift, lowest_score, refused};
}

void set_size_limits(PlanSpec& plan, bool after_rescale, double min_side, double max_side,
                     double min_area, double max_area) {
  (after_rescale ? plan.steps.after : plan.steps.before) = {true, min_side, max_side, min_area,
                                                            max_area};
}

void set_rescale(PlanSpec& plan, int fit, bool unit, bool clip, bool rounded,
                 const std::array<View, 4>& sizes) {
  plan.steps.rescale = {Fit(fit), unit, clip, rounded, sizes[0], sizes[1], {sizes[2], sizes[3]}};
}

}  // namespace

void bind_engine(nb::module_& module) {
  module.attr("DECODERS") = std::vector(std::begin(kDecoderNames), std::end(kDecoderNames));
  nb::class_<Carried>(module, "Carried").def("__init__", &create_carried);
  nb::class_<PlanSpec>(module, "PlanSpec")
      .def("__init__", &create)
      .def("set_scoring", &set_scoring)
      .def("set_decoding", &set_decoding)
      .def("set_dense", &set_dense)
      .def("set_solid", &set_solid)
      .def("set_clipping", &set_clipping, "image_shape"_a.none(), "to_unit"_a, "min_size"_a)
      .def("set_variances",
           [](PlanSpec& plan, std::array<float, 5> values) {
             std::copy(values.begin(), values.end(), plan.head.variances);
           })
      .def("set_labels", [](PlanSpec& plan, const View& labels) { plan.head.labels = labels; })
      .def("add_level", &add_level, "cells"_a, "coordinates"_a, "scores"_a.none(),
           "anchors_per_cell"_a = 1, "anchors"_a = nb::none(), "variances"_a = nb::none(),
           "objectness"_a = nb::none(), "grid_width"_a = 0, "step_x"_a = 0.0, "step_y"_a = 0.0)
      .def("split_into_grids", &split_into_grids)
      .def("set_ragged",
           [](PlanSpec& plan, uintptr_t row_starts, int64_t longest) {
             plan.head.row_starts = at<int64_t>(row_starts), plan.head.longest = longest;
           })
      .def("set_per_level",
           [](PlanSpec& plan, bool suppress) {
             plan.rule.top_n_per_level = true, plan.rule.suppress_per_level = suppress;
           })
      .def("set_limits", &set_limits)
      .def("set_suppression", &set_suppression)
      .def("set_class_thresholds", &set_class_thresholds)
      .def("set_label_rules", &set_label_rules)
      .def("set_size_limits", &set_size_limits)
      .def("set_rescale", &set_rescale)
      .def("set_dropping",
           [](PlanSpec& plan, int64_t cap) { plan.steps.drops = true, plan.steps.cap = cap; });
}

}  // namespace detpost
