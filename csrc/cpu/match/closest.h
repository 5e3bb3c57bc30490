// Pairing the detections of two results, the closest pairs first.
#pragma once

#include <cstdint>

namespace detpost::cpu {

// A result's rows, ordered by group. All numbers are finite.
struct PairingRows {
  const int64_t* offsets;  // (G + 1,) where each group begins
  const double* boxes;     // (N, 4) xyxy or (N, 8) corners
  const double* scores;
  const double* poses;  // (N, 7), or null
};

struct Pairing {
  PairingRows sides[2];
  int64_t group_count;
  int columns;
  // Two rows of a group may pair if their enclosing boxes, grown by `margin`, have this IoU.
  double least_iou, margin;
};

// The distance of two rows is the sum of the largest differences of their corners, their scores and
// their poses. `partners` gets, for each row of the first side, a row of the second or -1.
void pair_closest(const Pairing& pairing, int64_t* partners, int threads);

}  // namespace detpost::cpu
