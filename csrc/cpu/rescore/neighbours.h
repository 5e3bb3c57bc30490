// One image's ranked rows, and a search among those that have been entered.
#pragma once

#include <vector>

#include "common/rescore/rows.h"
#include "cpu/overlap/bounds_index.h"
#include "cpu/threads.h"

DETPOST_TARGET_BEGIN

// Rows are counted from the image's first.
class alignas(128) Neighbours {
 public:
  int64_t first = 0;
  uint32_t count = 0;
  Shapes shapes = {};
  Buffer<Bounds> inners;

  // The image's best rows, up to `most`.
  void load(const RankedRows& rows, int64_t image, int64_t most = kNoLimit) {
    rows_ = &rows;
    first = rows.first(image);
    count = uint32_t(std::min(rows.end(image) - first, most));
    shapes = rows.shapes(units_.room(Shapes::units_for(rows.spec, count)));
    inners.room(count);
    for (uint32_t i = 0; i < count; ++i) inners[i] = shapes.read(i, rows.boxes, first + i);
    last_seekers_.assign(count, kNoRow);
    entered_.clear();
    index_.restart(0);
  }

  // A row may be entered again, with other bounds.
  void enter(uint32_t row, const Bounds& bounds) {
    if (bounds.empty()) return;
    index_.insert({bounds, group_tag(rows_->group(first + row)), 1});
    entered_.append(row);
  }

  // Later searches pass over this row.
  void retire(uint32_t row) { last_seekers_[row] = kRetired; }
  bool retired(uint32_t row) const { return last_seekers_[row] == kRetired; }

  // Calls `visit(other, overlap)` once for each entered row of the same group that touches the
  // row's inner bounds, in no set order. A row searches only once.
  template <class Visit>
  void search(uint32_t row, Visit&& visit) {
    if (inners[row].empty()) return;
    const int64_t group = rows_->group(first + row);
    index_.any({inners[row], group_tag(group), 1}, [&](uint32_t id) {
      const uint32_t other = entered_[id];
      if (last_seekers_[other] == row || retired(other)) return false;
      last_seekers_[other] = row;
      if (rows_->group(first + other) == group) visit(other, shapes.overlap(other, row));
      return false;
    });
  }

 private:
  static constexpr uint32_t kRetired = kNoRow - 1;

  const RankedRows* rows_ = nullptr;
  Buffer<Shapes::Unit> units_;
  BoundsIndex index_;
  Buffer<uint32_t> entered_;
  std::vector<uint32_t> last_seekers_;
};

// Calls `work(neighbours, image)` for every image, on as many threads as pay.
template <class Work>
void for_each_image(const RankedRows& rows, const Context& context, Work&& work) {
  constexpr double kNanosecondsPerRow = 150;
  const int threads = threads_for(context.threads, rows.images, rows.count * kNanosecondsPerRow);
  std::vector<Neighbours> workers(threads);
  parallel_for(rows.images, threads,
               [&](int64_t image, int thread) { work(workers[thread], image); });
}

DETPOST_TARGET_END
