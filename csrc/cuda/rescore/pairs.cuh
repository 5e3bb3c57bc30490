// Every pair of ranked rows whose inner bounds touch, each met once, in memory linear in the rows.
//
// Cells are hashed into buckets. A row looks for partners on its own level and on coarser
// ones, where at most 3 x 3 cells can hold one.
#pragma once

#include "cuda/rescore/cell.cuh"
#include "cuda/rescore/rows.cuh"

namespace detpost::cuda::rescoring {

struct PairGrid {
  struct Entry {
    Bounds inner;
    uint32_t row;
    Cell cell;
  };

  static constexpr uint32_t kPile = 1024;  // entries of one bucket

  Prepared all;
  const uint8_t* sides;  // optional, 0 or 1: only rows of different sides are then partners
  int hash_bits;
  uint32_t* ends;   // of each bucket's entries; then the entries used, `piled` and `levels`
  uint32_t* sizes;  // of each bucket
  Entry* entries;

  __host__ __device__ int64_t buckets() const { return int64_t(1) << hash_bits; }
  __host__ __device__ uint32_t* piled() const { return ends + buckets() + 1; }
  __device__ uint32_t* levels() const { return piled() + 1; }  // a bit for each

  __device__ uint32_t tag(int64_t row, bool opposite) const {
    const uint32_t side = sides ? sides[row] != opposite : 0;
    return group_tag(all.rows.group(row), uint32_t(all.rows.image_of(row)) * 2 + side);
  }
  __device__ uint32_t bucket(int32_t x, int32_t y, int level, uint32_t tag) const {
    return cell_hash(x, y, level, tag) >> (32 - hash_bits);
  }
};

// Runs twice: to count each bucket's entries, and then to fill them in.
template <bool kFill>
__global__ void enter_bounds(PairGrid grid) {
  const int64_t row = thread_row();
  if (row >= grid.all.rows.count || grid.all.inners[row].empty()) return;
  const Bounds inner = grid.all.inners[row];
  const auto [x, y, level] = Cell::of(inner);
  const uint32_t bucket = grid.bucket(x, y, level, grid.tag(row, false));
  if (kFill) {
    grid.entries[atomicAdd(grid.ends + bucket, 1u)] = {inner, uint32_t(row), {x, y, level}};
  } else {
    atomicAdd(grid.sizes + bucket, 1u);
    uint32_t* levels = grid.levels() + level / 32;
    if (!(__ldcg(levels) >> level % 32 & 1)) atomicOr(levels, 1u << level % 32);
  }
}

static __global__ void place_buckets(PairGrid grid) {
  const uint32_t size = grid.sizes[thread_row()];
  grid.ends[thread_row()] = claim(grid.ends + grid.buckets(), size);
  if (size > PairGrid::kPile) *grid.piled() = 1;
}

inline PairGrid pair_grid(Context& context, const Prepared& all, const uint8_t* sides = nullptr) {
  PairGrid grid = {all, sides, 8, nullptr, nullptr, context.take<PairGrid::Entry>(all.rows.count)};
  while (grid.buckets() < 2 * all.rows.count) ++grid.hash_bits;
  grid.sizes = take_zeros<uint32_t>(context, 2 * grid.buckets() + 2 + kGridLevels / 32);
  grid.ends = grid.sizes + grid.buckets();
  launch(context, by_row(all.rows.count), enter_bounds<false>, grid);
  launch(context, by_row(grid.buckets()), place_buckets, grid);
  launch(context, by_row(all.rows.count), enter_bounds<true>, grid);
  return grid;
}

// Whether one cell holds so many rows that their pairs take milliseconds. The host may wait.
inline bool has_pile(const Context& context, const PairGrid& grid) {
  uint32_t piled = 0;
  if (grid.all.rows.count > PairGrid::kPile) download(context, &piled, grid.piled(), sizeof(piled));
  return piled;
}

constexpr int kCellsSearched = 9;  // on each level; a row has a thread for each

// Calls `visit(shapes, better, worse)` for the rows of one image and group whose bounds touch.
template <class Visit>
__global__ void __launch_bounds__(kRowThreads, 8) visit_pairs(PairGrid grid, Visit visit) {
  const RankedRows& rows = grid.all.rows;
  const int cell = int(thread_row() / rows.count);
  const int64_t at = thread_row() % rows.count;
  if (cell >= kCellsSearched || at >= grid.ends[grid.buckets()]) return;
  const PairGrid::Entry own = grid.entries[at];  // in this order, a warp's rows share their cells
  const int64_t image = rows.image_of(own.row), group = rows.group(own.row);
  const uint32_t tag = grid.tag(own.row, true);
  for (int word = own.cell.level / 32; word < kGridLevels / 32; ++word) {
    for (uint32_t bits = grid.levels()[word]; bits;) {
      const int level = word * 32 + pop_lowest(bits);
      if (level < own.cell.level) continue;
      const int32_t x = Cell::index(own.inner.x1, level) - 1 + cell % 3;
      const int32_t y = Cell::index(own.inner.y1, level) - 1 + cell / 3;
      if (x > Cell::index(own.inner.x2, level) || y > Cell::index(own.inner.y2, level)) continue;
      const uint32_t bucket = grid.bucket(x, y, level, tag), end = grid.ends[bucket];
      for (uint32_t i = end - grid.sizes[bucket]; i < end; ++i) {
        const PairGrid::Entry other = grid.entries[i];
        if (!own.inner.touches(other.inner) || !(other.cell == Cell{x, y, level}) ||
            (level == own.cell.level && other.row >= own.row) ||
            rows.image_of(other.row) != image || rows.group(other.row) != group ||
            (grid.sides && grid.sides[other.row] == grid.sides[own.row])) {
          continue;
        }
        visit(grid.all.shapes, lesser(own.row, other.row), greater(own.row, other.row));
      }
    }
  }
}

template <class Visit>
void for_each_touching(const Context& context, const PairGrid& grid, const Visit& visit) {
  launch(context, by_row(grid.all.rows.count * kCellsSearched), visit_pairs<Visit>, grid, visit);
}

template <class Visit>
struct IfIntersecting {
  Visit visit;

  __device__ void operator()(const Shapes& shapes, uint32_t better, uint32_t worse) const {
    const double overlap = shapes.overlap(better, worse);
    if (overlap > kApart) visit(better, worse, overlap);
  }
};

// Calls `visit(better, worse, overlap)` for those of them that intersect.
template <class Visit>
void for_each_pair(const Context& context, const PairGrid& grid, const Visit& visit) {
  for_each_touching(context, grid, IfIntersecting<Visit>{visit});
}

}  // namespace detpost::cuda::rescoring
