// The clusters of one image while it is being fused, and a warp's search among them.
#pragma once

#include "common/rescore/fuse.h"
#include "cuda/rescore/cell.cuh"
#include "cuda/rescore/rows.cuh"

namespace detpost::cuda::rescoring {

// Each array has a place for each row, and an image or part uses as many as it has rows. A
// cluster's shape is in its leader's slot.
struct Clusters {
  struct Link {
    uint32_t cluster, next;
  };

  Cluster* sums;
  Bounds* inners;
  uint32_t* leaders;
  // A list for each hashed cell. A row that founds a cluster, or moves it to another cell, adds
  // a link. The old link stays, and does no harm.
  uint32_t* heads;
  Link* links;
};

struct ImageClusters : Clusters {
  uint32_t first, end;  // of the image's rows
  uint32_t listed;      // the end of its clusters
  uint32_t* levels;     // a bit for each that holds a cluster

  __device__ uint32_t* head(int32_t x, int32_t y, int level, int64_t group) const {
    return heads + first + __umulhi(cell_hash(x, y, level, group_tag(group)), end - first);
  }

  __device__ void set_bounds(uint32_t at, const Bounds& inner, uint32_t row, int64_t group) const {
    const Bounds old = at < listed ? inners[at] : Bounds::nowhere();
    inners[at] = inner;
    if (inner.empty() || (!old.empty() && Cell::of(old) == Cell::of(inner))) return;
    const Cell cell = Cell::of(inner);
    links[row] = {at, atomicExch(head(cell.x, cell.y, cell.level, group), row)};
    atomicOr(levels + cell.level / 32, 1u << cell.level % 32);
  }

  // The lanes share out the clusters whose inner bounds touch this one, and may meet one twice.
  template <class Visit>
  __device__ void search(const Bounds& inner, int64_t group, Visit&& visit) const {
    constexpr uint32_t kAlwaysScanned = 2048;  // clusters
    constexpr uint32_t kClustersPerCell = 8;   // scanning these costs what visiting a cell does
    if (inner.empty()) return;
    Cell cell;
    const uint32_t count = listed - first;
    const int64_t cells = count > kAlwaysScanned ? nth_cell(inner, kNoLimit, cell) : kTooManyCells;
    if (cells * kClustersPerCell >= count) return scan(inner, visit);
    for (int64_t n = lane_index(); n < cells; n += kWarp) {
      nth_cell(inner, n, cell);
      for (uint32_t at = *head(cell.x, cell.y, cell.level, group); at != kNoRow;) {
        const Link link = links[at];
        if (inner.touches(inners[link.cluster])) visit(link.cluster);
        at = link.next;
      }
    }
  }

 private:
  static constexpr int64_t kTooManyCells = int64_t(1) << 32;  // more than there are clusters

  // Counts through the cells, on all levels, that may hold inner bounds which touch these.
  // Sets `cell` to the nth; if there are fewer, returns their number, or kTooManyCells.
  __device__ int64_t nth_cell(const Bounds& inner, int64_t n, Cell& cell) const {
    constexpr int kMostLevelsDown = 10;  // beyond that, cell indices could overflow
    const int own_level = Cell::of(inner).level;
    int64_t count = 0;
    for (int word = 0; word < kGridLevels / 32; ++word) {
      for (uint32_t bits = levels[word]; bits;) {
        const int level = word * 32 + pop_lowest(bits);
        if (level < own_level - kMostLevelsDown) return kTooManyCells;
        const int32_t x = Cell::index(inner.x1, level) - 1, y = Cell::index(inner.y1, level) - 1;
        const int32_t width = Cell::index(inner.x2, level) - x + 1;
        const int32_t cells = width * (Cell::index(inner.y2, level) - y + 1);
        if (n - count < cells) {
          cell = {x + int32_t(n - count) % width, y + int32_t(n - count) / width, level};
          return n;
        }
        count += cells;
      }
    }
    return count;
  }

  template <class Visit>
  __device__ void scan(const Bounds& inner, Visit& visit) const {
    constexpr int kAtOnce = 4;  // loads in flight
    for (uint32_t start = first + lane_index(); start < listed; start += kAtOnce * kWarp) {
      uint32_t touching = 0;
      for (int i = 0; i < kAtOnce; ++i) {
        const uint32_t at = start + i * kWarp;
        const Bounds other = inners[at < listed ? at : start];
        touching |= uint32_t((at < listed) & inner.touches(other)) << i;
      }
      while (touching) visit(start + pop_lowest(touching) * kWarp);
    }
  }
};

}  // namespace detpost::cuda::rescoring
