// Greedy NMS by any overlap of the matcher's, such as that of masks or keypoints.
#pragma once

#include "cpu/match/overlaps.h"
#include "cpu/threads.h"

namespace detpost::cpu {

// `overlap` has the same rows on both sides, and a kept row plays the object. Group i has `rows`
// from starts[i] up to starts[i + 1], best first.
inline void suppress_by(const Overlap& overlap, const int64_t* rows, const int64_t* starts,
                        int64_t groups, double threshold, bool inclusive, bool* kept, int threads) {
  constexpr double kNanosecondsPerRow = 1e3;
  threads = threads_for(threads, groups, double(starts[groups]) * kNanosecondsPerRow);
  parallel_for(groups, threads, [&](int64_t group, int) {
    std::vector<int64_t> better;
    for (const int64_t* row = rows + starts[group]; row < rows + starts[group + 1]; ++row) {
      kept[*row] = std::none_of(better.begin(), better.end(), [&](int64_t other) {
        const double value = overlap.between(*row, other, false, threshold);
        return value > threshold || (inclusive && value == threshold && value > 0);
      });
      if (kept[*row]) better.push_back(*row);
    }
  });
}

}  // namespace detpost::cpu
