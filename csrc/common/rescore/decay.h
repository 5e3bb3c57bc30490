// Soft NMS and matrix NMS: how much an overlap lowers a score.
#pragma once

#include "common/rescore/rows.h"

namespace detpost {

struct DecayParams {
  RankedRows rows;
  NewScores out;
  bool gaussian;  // else linear
  float sigma;

  // What a box that has had its turn multiplies the score of another by.
  DETPOST_INLINE float soft_factor(double overlap) const {
    if (!(overlap > 0)) return 1;
    if (gaussian) return exponential(-(float(overlap) * float(overlap)) / sigma);
    return rows.exceeds(overlap) ? float(1 - overlap) : 1;
  }

  // `compensating IoU` is the better box's own largest overlap with a still better one. At most 1.
  DETPOST_INLINE float matrix_factor(float overlap, float compensate_iou) const {
    if (!(overlap > compensate_iou)) return 1;
    return gaussian ? exponential((compensate_iou * compensate_iou - overlap * overlap) / sigma)
                    : (1 - overlap) / (1 - compensate_iou);
  }

  // Orders the turns of soft NMS. The lowest bit is left free.
  DETPOST_INLINE Key key(int64_t row, float score) const {
    return make_key(score, uint32_t(out.places[row]) << 1);
  }

  // Of a row before any decay, or kNoKey from the image's `end` on.
  DETPOST_INLINE Key key_at(int64_t row, int64_t end) const {
    return row < end ? key(row, rows.scores[row]) : kNoKey;
  }

  // With a cap, the turns mostly go to the best few rows. So soft NMS looks at a window of those,
  // and starts again with a larger one if it gets to the end of it.
  static constexpr int64_t kWindowGrowth = 4;
  DETPOST_INLINE int64_t first_window() const {
    return kWindowGrowth * lesser(rows.rule.cap, rows.count) + 100;
  }
};

// Never raises a score, as a product would a negative one, and never makes NaN of an infinite one.
DETPOST_INLINE float decayed(float score, float factor) {
  return score > 0 ? (factor > 0 ? score * factor : 0) : score;
}

namespace cuda {
void soft_nms(const DecayParams& params, Context& context);
void matrix_nms(const DecayParams& params, Context& context);
}  // namespace cuda

}  // namespace detpost
