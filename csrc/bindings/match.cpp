// detpost/backend/match.py makes these arrays, with the lengths and ranges that the kernels expect.
#include "cpu/match/match.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/unique_ptr.h>

#include "bindings/bindings.h"
#include "cpu/match/closest.h"
#include "cpu/match/kitti.h"
#include "cpu/match/precision.h"
#include "cuda/match/match.h"

namespace detpost {
namespace {

template <class T>
using In = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
template <class T>
using Out = nb::ndarray<T, nb::c_contig, nb::device::cpu>;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

BoxSides sides_of(const In<double>& detections, const In<double>& objects, double offset) {
  const int columns = int(objects.shape(1));
  return {detections.data(), objects.data(), columns, columns == 4 ? offset : 0};
}

// The structs and overlaps point into arrays that their Python owners keep alive.
void bind_overlaps(nb::module_& module) {
  nb::class_<cpu::Overlap>(module, "Overlap");
  module.def("box_overlap", [](In<double> detections, In<double> objects, double offset) {
    return cpu::box_overlap(sides_of(detections, objects, offset));
  });
  module.def(
      "mask_overlap",
      [](In<uint32_t>& runs, In<int64_t>& offsets, In<int64_t>& heights, In<uint32_t>& true_runs,
         In<int64_t>& true_offsets, In<int64_t>& true_heights, int threads) {
        return cpu::mask_overlap(
            {runs.data(), offsets.data(), heights.data(), int64_t(heights.size())},
            {true_runs.data(), true_offsets.data(), true_heights.data(),
             int64_t(true_heights.size())},
            threads);
      },
      WithoutGil());
  module.def("keypoint_overlap", [](In<float> detections, In<double> objects, In<double> boxes,
                                    In<double> areas, In<double> sigmas) {
    return cpu::keypoint_overlap({detections.data(), objects.data(), boxes.data(), areas.data(),
                                  sigmas.data(), int64_t(sigmas.size())});
  });
  module.def("listed_overlap", [](In<int64_t> offsets, In<int64_t> objects, In<double> values) {
    return cpu::listed_overlap(offsets.data(), objects.data(), values.data());
  });
}

void bind_matching(nb::module_& module) {
  nb::class_<MatchRules>(module, "Rules")
      .def("__init__", [](MatchRules* self, In<double> thresholds, int sizes, bool strict,
                          bool best_only, bool prefers_last) {
        if (thresholds.size() < 1 || thresholds.size() > kMostThresholds || sizes > kMostSizes) {
          throw std::invalid_argument("a match takes 1 to 16 thresholds and up to 4 size ranges.");
        }
        new (self) MatchRules{{}, int(thresholds.size()), sizes, strict, best_only, prefers_last};
        std::copy_n(thresholds.data(), thresholds.size(), self->thresholds);
      });

  nb::class_<cpu::MatchScene>(module, "Scene")
      .def("__init__", [](cpu::MatchScene* self, In<int64_t> offsets, In<int32_t> classes,
                          In<uint8_t> flags, In<int64_t> true_offsets, In<int32_t> true_classes,
                          In<uint8_t> true_flags, int64_t class_count, const cpu::Overlap& overlap,
                          int64_t most_pairs) {
        new (self) cpu::MatchScene{{offsets.data(), classes.data(), flags.data()},
                                   {true_offsets.data(), true_classes.data(), true_flags.data()},
                                   int64_t(offsets.size()) - 1,
                                   class_count,
                                   &overlap,
                                   most_pairs};
      });

  module.def(
      "match",
      [](const cpu::MatchScene& scene, const MatchRules& rules, Out<Lanes>& true_positive,
         Out<Lanes>& ignored, Out<int32_t>& object, Out<int32_t>& place, int threads) {
        const MatchOutputs outputs = {true_positive.data(), ignored.data(), object.data(),
                                      place.data()};
        DETPOST_DISPATCH(match)(scene, rules, outputs, threads);
      },
      WithoutGil());

  module.def("match_on_gpu",
             [](Context& context, const cpu::MatchScene& scene, const MatchRules& rules,
                Out<Lanes>& true_positive, Out<Lanes>& ignored, Out<int32_t>& object,
                Out<int32_t>& place, In<double>& boxes, In<double>& true_boxes, double offset) {
               BoxMatching job = {};
               job.detections = scene.detections, job.objects = scene.objects;
               job.image_count = scene.image_count, job.rules = rules;
               job.boxes = sides_of(boxes, true_boxes, offset);
               job.outputs = {true_positive.data(), ignored.data(), object.data(), place.data()};
               if constexpr (kWithCuda)
                 run_in(context, [&](Context&) { cuda::match(job, context); });
             });

  module.def("overlapping_pairs", [](const cpu::MatchScene& scene, const MatchRules& rules) {
    const auto pairs = DETPOST_DISPATCH(overlapping_pairs)(scene, rules);
    return nb::bytes(pairs.data(), pairs.size() * sizeof(pairs[0]));
  });

  module.def(
      "pair_closest",
      [](In<int64_t>& offsets_a, In<double>& boxes_a, In<double>& scores_a, In<double>& poses_a,
         In<int64_t>& offsets_b, In<double>& boxes_b, In<double>& scores_b, In<double>& poses_b,
         double least_iou, double margin, Out<int64_t>& partners, int threads) {
        const bool posed = poses_a.size() && poses_b.size();
        const cpu::Pairing pairing = {
            {{offsets_a.data(), boxes_a.data(), scores_a.data(), posed ? poses_a.data() : nullptr},
             {offsets_b.data(), boxes_b.data(), scores_b.data(), posed ? poses_b.data() : nullptr}},
            int64_t(offsets_a.size()) - 1,
            int(boxes_a.shape(1)),
            least_iou,
            margin};
        cpu::pair_closest(pairing, partners.data(), threads);
      },
      WithoutGil());
}

void bind_precision(nb::module_& module) {
  module.def(
      "kitti_precision",
      [](In<int64_t>& objects, In<int64_t>& detections, In<double>& overlaps,
         In<double>& similarities, In<bool>& object_counts, In<bool>& detection_counts,
         In<bool>& is_false, In<float>& scores, Out<double>& curves) {
        const cpu::KittiScene scene = {objects.data(),          detections.data(),
                                       overlaps.data(),         similarities.data(),
                                       int64_t(objects.size()), object_counts.data(),
                                       detection_counts.data(), is_false.data(),
                                       scores.data(),           int64_t(object_counts.size()),
                                       int64_t(scores.size())};
        cpu::kitti_precision(scene, curves.data(), curves.data() + cpu::kKittiPoints);
      },
      WithoutGil());

  module.def(
      "rank_by_class",
      [](In<float>& scores, In<int32_t>& classes, Out<int64_t>& order, Out<int64_t>& offsets,
         int threads) {
        cpu::rank_by_class(scores.data(), classes.data(), scores.size(), offsets.size() - 1,
                           order.data(), offsets.data(), threads);
      },
      WithoutGil());

  nb::class_<cpu::Curves>(module, "Curves")
      .def("__init__",
           [](cpu::Curves* self, In<int64_t> offsets, In<Lanes> true_positive, In<Lanes> ignored,
              In<int32_t> place, int first_lane, int thresholds, int32_t cap) {
             new (self) cpu::Curves{offsets.data(),
                                    true_positive.data(),
                                    ignored.data(),
                                    place.data(),
                                    int64_t(offsets.size()) - 1,
                                    first_lane,
                                    thresholds,
                                    cap};
           });

  module.def(
      "average_precision",
      [](const cpu::Curves& curves, In<int64_t>& positives, In<double>& levels,
         Out<double>& precision, Out<int64_t>& found, int threads) {
        cpu::average_precision(curves, positives.data(), levels.data(), int(levels.size()),
                               precision.data(), found.data(), threads);
      },
      WithoutGil());

  module.def(
      "resample",
      [](const cpu::Curves& curves, In<int32_t>& images, In<int64_t>& object_offsets,
         In<int32_t>& object_images, In<float>& weights, int steps, bool recall, Out<float>& values,
         int threads) {
        const cpu::Resampling params = {images.data(),
                                        object_offsets.data(),
                                        object_images.data(),
                                        weights.data(),
                                        int64_t(weights.shape(0)),
                                        int64_t(weights.shape(1)),
                                        steps,
                                        recall};
        DETPOST_DISPATCH(resample)(curves, params, values.data(), threads);
      },
      WithoutGil());
}

}  // namespace

void bind_match(nb::module_& module) {
  bind_overlaps(module);
  bind_matching(module);
  bind_precision(module);
}

}  // namespace detpost
