// Weighted boxes fusion: a cluster's box and score. Its sums run in rank order on every device.
#pragma once

#include "common/rescore/rows.h"

namespace detpost {

// The order is that of SCORINGS in detpost/backend/rescore.py.
enum class Scoring : int32_t { kAverage, kMax, kBoxAndModel, kAbsentAware };

struct FuseParams {
  RankedRows rows;        // their scores are already multiplied by their models' weights
  NewScores out;          // at the place of each cluster's best row
  void* boxes;            // likewise
  const int64_t* models;  // of each row
  const double* weights;  // of each model
  int64_t model_count;
  double total_weight, largest_weight;
  Scoring scoring;
  bool allow_overflow;
};

// One rectangle has many angles. Takes the form that lies within an eighth of a turn of the
// leader's angle. `half_turn` is 180 or pi.
DETPOST_INLINE void align_rectangle(double leader, double half_turn, double* sides, double& angle) {
  const double turn = fmod(fmod(angle, half_turn) - fmod(leader, half_turn), half_turn);
  const int quarters = int(turn / (half_turn / 2) + (turn < 0 ? -0.5 : 0.5));
  const double first = sides[0], second = sides[1];
  if (quarters & 1) sides[0] = second, sides[1] = first;
  angle = leader + (turn - half_turn / 2 * quarters);
}

// Takes the first corner and the winding that bring the corners nearest to the leader's.
DETPOST_INLINE void align_quad(const double* leader, double* box) {
  double given[8], nearest = kInfinity;
  for (int i = 0; i < 8; ++i) given[i] = box[i];
  for (int form = 0; form < 8; ++form) {
    double moved[8], distance = 0;
    for (int i = 0; i < 8; ++i) {
      const int corner = (form < 4 ? form + i / 2 : form - i / 2) % 4;
      moved[i] = given[2 * corner + i % 2];
      distance += (moved[i] - leader[i]) * (moved[i] - leader[i]);
    }
    if (!(distance < nearest)) continue;
    nearest = distance;
    for (int i = 0; i < 8; ++i) box[i] = moved[i];
  }
}

// A row joins the cluster that it overlaps most, the earliest on a tie. Clusters may be numbered in
// any way that keeps them in the order of their leaders.
DETPOST_INLINE bool is_better_match(uint32_t cluster, double overlap, uint32_t best, double most) {
  return overlap > most || (overlap == most && cluster < best);
}

struct Cluster {
  uint32_t leader, members;  // the leader is its best row
  uint64_t models;           // a bit for each; only the scorings that allow 64 models read it
  double score_sum, member_weight, model_weight;
  double pull, shift[kMostColumns];  // sums of scores, and of scores times offsets from the leader

  DETPOST_INLINE static Cluster of(const FuseParams& params, uint32_t row) {
    Cluster cluster = {};
    cluster.leader = row;
    cluster.count(params, row);
    return cluster;
  }

  // Also gives the new fused box.
  DETPOST_INLINE void add(const FuseParams& params, uint32_t row, double* fused) {
    double own[kMostColumns], box[kMostColumns];
    params.rows.load_box(leader, own);
    params.rows.load_box(row, box);
    const BoxFormat format = params.rows.spec.format;
    if (format == BoxFormat::kRotated) align_rectangle(own[4], 180, box + 2, box[4]);
    if (format == BoxFormat::kBox3d) align_rectangle(own[6], kPi, box + 3, box[6]);
    if (format == BoxFormat::kQuad) align_quad(own, box);
    const double strength = count(params, row);
    for (int i = 0; i < kMostColumns; ++i) shift[i] += strength * (box[i] - own[i]);
    move(params, own, fused);
  }

  DETPOST_INLINE void write(const FuseParams& params) const {
    double box[kMostColumns];
    params.rows.load_box(leader, box);
    if (members > 1) move(params, box, box);
    params.rows.store_box(box, params.boxes, params.out.places[leader]);
    params.out.set(leader, float(score(params)));
  }

 private:
  // Returns how hard the row pulls at the box: its score, but neither negative nor infinite.
  DETPOST_INLINE double count(const FuseParams& params, uint32_t row) {
    const double weight = params.weights[params.models[row]];
    const uint64_t model = uint64_t(1) << params.models[row] % 64;
    const double strength = clamp(params.rows.scores[row], 0.0f, 0x1.fffffep127f);
    if (!(models & model)) model_weight += weight;
    models |= model, member_weight += weight, ++members;
    score_sum += params.rows.scores[row], pull += strength;
    return strength;
  }

  DETPOST_INLINE void move(const FuseParams& params, const double* own, double* fused) const {
    for (int i = 0; i < kMostColumns; ++i) {
      const bool moves = i < columns_of(params.rows.spec) && pull > 0;
      fused[i] = moves ? params.rows.spec.rounded(own[i] + shift[i] / pull) : own[i];
    }
  }

  DETPOST_INLINE double score(const FuseParams& params) const {
    if (params.scoring == Scoring::kMax) return params.rows.scores[leader] / params.largest_weight;
    if (params.scoring == Scoring::kBoxAndModel) {
      return score_sum / member_weight * model_weight / params.total_weight;
    }
    if (params.scoring == Scoring::kAbsentAware) {
      return score_sum / (member_weight + (params.total_weight - model_weight));
    }
    const int64_t votes =
        params.allow_overflow ? members : lesser<int64_t>(members, params.model_count);
    return score_sum / members * votes / params.total_weight;
  }
};

namespace cuda {
void fuse(const FuseParams& params, Context& context);
}

}  // namespace detpost
