#include "cpu/match/kitti.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

namespace detpost::cpu {
namespace {

// Each object takes the free detection from `least` on for which `merit(pair)` is highest, the
// first on a tie. Calls `visit(pair)` for each.
template <class Merit, class Visit>
void match_objects(const KittiScene& scene, float least, std::vector<bool>& taken, Merit merit,
                   Visit visit) {
  taken.assign(scene.detection_count, false);
  for (int64_t pair = 0; pair < scene.pair_count;) {
    int64_t best = -1;
    for (const int64_t object = scene.objects[pair];
         pair < scene.pair_count && scene.objects[pair] == object; ++pair) {
      const int64_t detection = scene.detections[pair];
      if (taken[detection] || scene.scores[detection] < least) continue;
      if (best < 0 || merit(pair) > merit(best)) best = pair;
    }
    if (best < 0) continue;
    taken[scene.detections[best]] = true;
    visit(best);
  }
}

bool is_true_positive(const KittiScene& scene, int64_t pair) {
  return scene.object_counts[scene.objects[pair]] && scene.detection_counts[scene.detections[pair]];
}

// The scores at which recall comes nearest to 0, 1/40, 2/40 and so on.
std::vector<float> score_thresholds(const KittiScene& scene, std::vector<bool>& taken) {
  std::vector<float> scores, thresholds;
  const auto score = [&](int64_t pair) { return scene.scores[scene.detections[pair]]; };
  match_objects(scene, -HUGE_VALF, taken, score, [&](int64_t pair) {
    if (is_true_positive(scene, pair)) scores.push_back(score(pair));
  });
  std::sort(scores.begin(), scores.end(), std::greater<float>());
  const double positives =
      double(std::count(scene.object_counts, scene.object_counts + scene.object_count, true));
  double recall = 0;
  for (size_t i = 0; i < scores.size() && thresholds.size() < kKittiPoints; ++i) {
    const double here = double(i + 1) / positives, next = double(i + 2) / positives;
    if (i + 1 < scores.size() && next - recall < recall - here) continue;
    thresholds.push_back(scores[i]);
    recall += 1.0 / (kKittiPoints - 1);
  }
  return thresholds;
}

}  // namespace

void kitti_precision(const KittiScene& scene, double* precision, double* similarity) {
  std::vector<bool> taken;
  const std::vector<float> thresholds = score_thresholds(scene, taken);
  std::vector<float> false_scores;
  for (int64_t row = 0; row < scene.detection_count; ++row) {
    if (scene.is_false[row]) false_scores.push_back(scene.scores[row]);
  }
  std::sort(false_scores.begin(), false_scores.end());
  const auto merit = [&](int64_t pair) {
    return scene.detection_counts[scene.detections[pair]] ? scene.overlaps[pair] : 0;
  };

  double best_precision = 0, best_similarity = 0;
  for (int point = kKittiPoints - 1; point >= 0; --point) {
    if (size_t(point) < thresholds.size()) {
      const float least = thresholds[point];
      int64_t false_positives =
          false_scores.end() - std::lower_bound(false_scores.begin(), false_scores.end(), least);
      double true_positives = 0, similar = 0;
      match_objects(scene, least, taken, merit, [&](int64_t pair) {
        false_positives -= scene.is_false[scene.detections[pair]];
        if (is_true_positive(scene, pair)) ++true_positives, similar += scene.similarities[pair];
      });
      const double counted = std::max(true_positives + double(false_positives), 1.0);
      best_precision = std::max(best_precision, true_positives / counted);
      best_similarity = std::max(best_similarity, similar / counted);
    }
    precision[point] = best_precision, similarity[point] = best_similarity;
  }
}

}  // namespace detpost::cpu
