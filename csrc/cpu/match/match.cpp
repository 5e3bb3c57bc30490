#include "cpu/match/match.h"

#include <utility>

#include "common/context.h"
#include "cpu/overlap/bounds_index.h"
#include "cpu/threads.h"

DETPOST_TARGET_BEGIN
namespace {

// Finds the objects that a detection overlaps enough. Objects are numbered within their image.
class CandidateSearch {
 public:
  CandidateSearch(const MatchScene& scene, const MatchRules& rules)
      : scene_(scene), rules_(rules), last_of_class_(scene.class_count, -1) {}

  void enter(int64_t image) {
    for (size_t i = 0; i < previous_.size(); ++i) last_of_class_[class_of(i)] = -1;
    first_ = scene_.objects.offsets[image];
    const int64_t* rows = scene_.detections.offsets + image;
    pairs_left_ = scene_.most_pairs + kFreePairs * (rows[1] - rows[0]);
    const int32_t count = int32_t(scene_.objects.offsets[image + 1] - first_);
    indexed_ = count > kMostWithoutIndex && scene_.overlap->has_extents();
    if (indexed_) {
      // A margin for the areas' rounding to float32.
      index_.restart(float(rules_.thresholds[0] * 0.999), count);
      crowd_index_.restart(0);
      indexed_objects_[0].clear(), indexed_objects_[1].clear();
      last_visitor_.assign(count, -1);
    }
    previous_.resize(count);
    for (int32_t i = 0; i < count; ++i) {
      previous_[i] = std::exchange(last_of_class_[class_of(i)], i);
      if (!indexed_) continue;
      const Overlap::Extent extent = scene_.overlap->extent(kObjects, first_ + i);
      if (extent.bounds.empty()) continue;
      (is_crowd(i) ? crowd_index_ : index_)
          .insert({extent.bounds, uint32_t(class_of(i)), extent.area});
      indexed_objects_[is_crowd(i)].push_back(i);
    }
  }

  const std::vector<MatchCandidate>& candidates(int64_t detection) {
    candidates_.clear();
    const int32_t label = scene_.detections.classes[detection];
    if (!indexed_) {
      for (int32_t i = last_of_class_[label]; i >= 0; i = previous_[i]) consider(detection, i);
    } else if (last_of_class_[label] >= 0) {
      const Overlap::Extent extent = scene_.overlap->extent(kDetections, detection);
      for (int crowd = 0; crowd < 2 && !extent.bounds.empty(); ++crowd) {
        const BoundsIndex& index = crowd ? crowd_index_ : index_;
        index.any({extent.bounds, uint32_t(label), extent.area}, [&](uint32_t id) {
          const int32_t i = indexed_objects_[crowd][id];
          if (std::exchange(last_visitor_[i], detection) != detection) consider(detection, i);
          return false;
        });
      }
    }
    if (pairs_left_ < 0) throw InputError("too many pairs");
    return candidates_;
  }

 private:
  static constexpr int kMostWithoutIndex = 32, kFreePairs = 1000;

  int32_t class_of(int64_t i) const { return scene_.objects.classes[first_ + i]; }
  bool is_crowd(int64_t i) const { return scene_.objects.flags[first_ + i] & kCrowd; }

  void consider(int64_t detection, int32_t i) {
    --pairs_left_;
    const double overlap =
        scene_.overlap->between(detection, first_ + i, is_crowd(i), rules_.thresholds[0]);
    if (const Lanes reached = rules_.reached_by(overlap)) {
      candidates_.push_back({overlap, reached, i});
    }
  }

  const MatchScene& scene_;
  const MatchRules& rules_;
  int64_t first_ = 0, pairs_left_ = 0;
  std::vector<int32_t> last_of_class_, previous_;  // a linked list of each class's objects
  bool indexed_ = false;
  BoundsIndex index_{}, crowd_index_{};  // a crowd may be far larger than its detections
  std::vector<int32_t> indexed_objects_[2];
  std::vector<int64_t> last_visitor_;
  std::vector<MatchCandidate> candidates_;
};

struct alignas(64) Worker {
  CandidateSearch search;
  std::vector<int32_t> places;  // of each class
  std::vector<ObjectState> objects;
};

void match_image(const MatchScene& scene, const MatchRules& rules, const MatchOutputs& outputs,
                 int64_t image, Worker& worker) {
  const MatchRows& detections = scene.detections;
  const int64_t begin = detections.offsets[image], end = detections.offsets[image + 1];
  if (begin == end) return;
  worker.search.enter(image);
  worker.objects.clear();
  const int64_t first = scene.objects.offsets[image];
  for (int64_t row = first; row < scene.objects.offsets[image + 1]; ++row) {
    worker.objects.push_back(ObjectState::of(rules, scene.objects.flags[row]));
  }
  for (int64_t row = begin; row < end; ++row) {
    const std::vector<MatchCandidate>& candidates = worker.search.candidates(row);
    const MatchRecord record = match_detection(rules, candidates.data(), int(candidates.size()),
                                               detections.flags[row], worker.objects.data());
    outputs.true_positive[row] = record.true_positive;
    outputs.ignored[row] = record.ignored;
    outputs.object[row] = record.object < 0 ? -1 : int32_t(first + record.object);
    outputs.place[row] = worker.places[detections.classes[row]]++;
  }
  for (int64_t row = begin; row < end; ++row) worker.places[detections.classes[row]] = 0;
}

}  // namespace

void match(const MatchScene& scene, const MatchRules& rules, const MatchOutputs& outputs,
           int threads) {
  constexpr double kNanosecondsPerDetection = 60;
  threads = threads_for(threads, scene.image_count,
                        scene.detections.offsets[scene.image_count] * kNanosecondsPerDetection);
  std::vector<Worker> workers;
  workers.reserve(threads);
  for (int i = 0; i < threads; ++i) {
    workers.push_back({{scene, rules}, std::vector<int32_t>(scene.class_count), {}});
  }
  parallel_for(scene.image_count, threads, [&](int64_t image, int worker) {
    match_image(scene, rules, outputs, image, workers[worker]);
  });
}

std::vector<OverlappingPair> overlapping_pairs(const MatchScene& scene, const MatchRules& rules) {
  std::vector<OverlappingPair> pairs;
  CandidateSearch search(scene, rules);
  for (int64_t image = 0; image < scene.image_count; ++image) {
    search.enter(image);
    const int64_t* offsets = scene.detections.offsets + image;
    for (int64_t row = offsets[0]; row < offsets[1]; ++row) {
      for (const MatchCandidate& candidate : search.candidates(row)) {
        pairs.push_back({row, scene.objects.offsets[image] + candidate.object, candidate.overlap});
      }
    }
  }
  return pairs;
}

DETPOST_TARGET_END
