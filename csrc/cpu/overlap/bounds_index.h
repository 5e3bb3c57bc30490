// A growing set of bounds, searched for those that touch a query.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "common/overlap/bounds.h"
#include "cpu/buffer.h"
#include "cpu/simd.h"

DETPOST_TARGET_BEGIN

// A few entries are one list, scanned a vector at a time. More are spread over layers by size, and
// each layer is a hashed grid with cells to suit it. So neither a huge box among tiny ones nor a
// far outlier slows the search for the others.
class BoundsIndex {
 public:
  struct Entry {
    Bounds bounds;
    uint32_t tag;  // only entries with the query's tag are found
    float area;    // of the box itself
  };

  // `area_ratio` lets searches skip entries whose area is under that share of the query's, or the
  // other way round; 0 skips none. A good guess at the number of entries saves rebuilding.
  void restart(float area_ratio, size_t expected = 0) {
    expected_ = expected;
    area_ratio_ = area_ratio;
    entries_.clear();
    list_.clear();
    layer_count_ = 0;
    hash_bits_ = 0;
    next_rebuild_ = kLongestList;
  }

  // Entries are numbered from 0 in the order of insertion. The bounds must not be empty.
  void insert(const Entry& entry) {
    const uint32_t id = uint32_t(entries_.size());
    entries_.append(entry);
    if (!hash_bits_) {
      append(list_, entry, id);
    } else {
      Layer& layer = layer_for(entry);
      append(layer.list, entry, id);
      add_to_cells(layer, entry, id);
    }
    if (entries_.size() == next_rebuild_) rebuild();
  }

  // Calls `visit(id)` for the entries that touch the query, in no set order and perhaps twice,
  // until it returns true. Returns whether it did.
  template <class Visit>
  DETPOST_INLINE bool any(const Entry& query, Visit&& visit) const {
    const Probe probe(query);
    if (!hash_bits_) return scan_list(list_, probe, visit);
    for (int i = 0; i < layer_count_; ++i) {
      const Layer& layer = layers_[i];
      if (out_of_reach(layer, query)) continue;
      const Cells cells = cells_of(query.bounds, layer);
      if (cells.count() * kBlocksPerCell > int64_t(layer.list.size())) {
        if (scan_list(layer.list, probe, visit)) return true;
        continue;
      }
      for (int32_t y = cells.y1; y <= cells.y2; ++y) {
        for (int32_t x = cells.x1; x <= cells.x2; ++x) {
          uint32_t at = bucket_of(x, y, layer, query.tag);
          do {
            if (scan_block(blocks_[at], probe, visit)) return true;
          } while ((at = links_[at].next));
        }
      }
    }
    return false;
  }

  bool outgrows_cache() const { return hash_bits_ >= kCachedHashBits; }

  // Starts fetching what a search for this query will most likely read. Inlined, since GCC
  // deletes a call that does nothing but prefetch.
  DETPOST_INLINE void prefetch(const Entry& query) const {
    for (int i = 0; i < layer_count_; ++i) {
      const Layer& layer = layers_[i];
      const Cells cells = cells_of(query.bounds, layer);
      if (out_of_reach(layer, query) || cells.count() > 4) continue;
      for (int32_t y = cells.y1; y <= cells.y2; ++y) {
        for (int32_t x = cells.x1; x <= cells.x2; ++x) {
          const uint32_t at = bucket_of(x, y, layer, query.tag);
          for (size_t byte = 0; byte < sizeof(Block); byte += 64) {
            __builtin_prefetch(reinterpret_cast<const char*>(&blocks_[at]) + byte);
          }
          __builtin_prefetch(&links_[at]);
        }
      }
    }
  }

 private:
  static constexpr int kSlots = std::max(8, kLanes);
  static constexpr size_t kLongestList = 128;  // a power of two
  static constexpr int kBlocksPerCell = 2;     // visiting a cell costs as much as scanning these
  static constexpr float kCellInMedians = 6;   // so that most bounds lie in one cell
  static constexpr int kCachedHashBits = 15;

  struct alignas(64) Block {
    float x1[kSlots], y1[kSlots], x2[kSlots], y2[kSlots];
    uint32_t tags[kSlots], ids[kSlots];

    void clear() {
      std::fill_n(x1, kSlots, kInfinity);
      for (float* side : {y1, x2, y2}) std::fill_n(side, kSlots, 0.0f);
      std::fill_n(tags, kSlots, 0);
    }
    void set(uint32_t slot, const Entry& entry, uint32_t id) {
      x1[slot] = entry.bounds.x1, y1[slot] = entry.bounds.y1;
      x2[slot] = entry.bounds.x2, y2[slot] = entry.bounds.y2;
      tags[slot] = entry.tag, ids[slot] = id;
    }
  };

  struct List : Buffer<Block> {
    uint32_t filled;  // slots of the last block
  };

  struct Link {
    uint32_t next;  // the block that continues a bucket, or 0
    uint32_t filled;
  };

  struct Layer {
    int level;
    float cells_per_unit;
    float least_area, most_area;
    List list;  // all its entries, for queries that would cover too many cells
  };

  struct Cells {
    int32_t x1, y1, x2, y2;
    int64_t count() const { return int64_t(x2 - x1 + 1) * (y2 - y1 + 1); }
  };

  struct Probe {
    Floats x1, y1, x2, y2;
    Ints tag;
    explicit Probe(const Entry& query)
        : x1(splat(query.bounds.x1)),
          y1(splat(query.bounds.y1)),
          x2(splat(query.bounds.x2)),
          y2(splat(query.bounds.y2)),
          tag(splat(int32_t(query.tag))) {}
  };

  template <class Visit>
  static DETPOST_INLINE bool scan_block(const Block& block, const Probe& probe, Visit& visit) {
    uint32_t bits = 0;
    for (int i = 0; i < kSlots; i += kLanes) {
      bits |= lane_bits((load<Floats>(block.x1 + i) <= probe.x2) &
                        (load<Floats>(block.x2 + i) >= probe.x1) &
                        (load<Floats>(block.y1 + i) <= probe.y2) &
                        (load<Floats>(block.y2 + i) >= probe.y1) &
                        (load<Ints>(block.tags + i) == probe.tag))
              << i;
    }
    while (bits) {
      if (visit(block.ids[pop_lowest(bits)])) return true;
    }
    return false;
  }

  template <class Visit>
  static DETPOST_INLINE bool scan_list(const List& list, const Probe& probe, Visit& visit) {
    for (size_t i = 0; i < list.size(); ++i) {
      if (scan_block(list[i], probe, visit)) return true;
    }
    return false;
  }

  static void append(List& list, const Entry& entry, uint32_t id) {
    if (!list.size() || list.filled == kSlots) {
      list.room(1)->clear();
      list.grow(1);
      list.filled = 0;
    }
    list[list.size() - 1].set(list.filled++, entry, id);
  }

  // Any rounding will do, as long as it never reorders two coordinates. Truncating makes the cells
  // along the axes twice as wide.
  static Cells cells_of(const Bounds& bounds, const Layer& layer) {
    const Four far = {1e9f, 1e9f, 1e9f, 1e9f};
    const Four scaled = higher(lower(load<Four>(&bounds) * layer.cells_per_unit, far), -far);
    const FourInts cells = __builtin_convertvector(scaled, FourInts);
    return {cells[0], cells[1], cells[2], cells[3]};
  }

  uint32_t bucket_of(int32_t x, int32_t y, const Layer& layer, uint32_t tag) const {
    return cell_hash(x, y, layer.level, tag) >> (32 - hash_bits_);
  }

  bool out_of_reach(const Layer& layer, const Entry& query) const {
    return areas_too_unlike(layer.most_area, query.area, area_ratio_) |
           areas_too_unlike(query.area, layer.least_area, area_ratio_);
  }

  // Layer 0 holds sizes from a quarter of the median to four times it, and each further layer
  // sizes 16 times as large or as small.
  Layer& layer_for(const Entry& entry) {
    const double relative = entry.bounds.size() * per_median_;
    const int level = (int(bit_cast<uint64_t>(relative) >> 52) - 1023 + 2) >> 2;
    int at = 0;
    while (at < layer_count_ && layers_[at].level != level) ++at;
    if (at == layer_count_) {
      if (size_t(layer_count_++) == layers_.size()) layers_.emplace_back();
      Layer& added = layers_[at];
      added.level = level;
      added.cells_per_unit = float(std::ldexp(per_median_ / kCellInMedians, -4 * level));
      added.least_area = added.most_area = entry.area;
      added.list.clear();
    }
    Layer& layer = layers_[at];
    layer.least_area = std::min(layer.least_area, entry.area);
    layer.most_area = std::max(layer.most_area, entry.area);
    return layer;
  }

  void add_to_cells(const Layer& layer, const Entry& entry, uint32_t id) {
    const Cells cells = cells_of(entry.bounds, layer);
    for (int32_t y = cells.y1; y <= cells.y2; ++y) {
      for (int32_t x = cells.x1; x <= cells.x2; ++x) {
        const uint32_t at = bucket_of(x, y, layer, entry.tag);
        if (links_[at].filled == kSlots) {  // move the full block down the chain
          blocks_.append(Block(blocks_[at]));
          links_.append(Link(links_[at]));
          links_[at] = {uint32_t(blocks_.size() - 1), 0};
          blocks_[at].clear();
        }
        blocks_[at].set(links_[at].filled++, entry, id);
      }
    }
  }

  // Lays the grids out anew, with room for at least four times the entries.
  __attribute__((noinline)) void rebuild() {
    const size_t count = entries_.size();
    float sizes[63];
    for (size_t i = 0; i < 63; ++i) sizes[i] = entries_[i * count / 63].bounds.size();
    std::nth_element(sizes, sizes + 31, sizes + 63);
    per_median_ = 1 / sizes[31];

    for (next_rebuild_ = 4 * count; next_rebuild_ < std::min(expected_, 32 * count);)
      next_rebuild_ *= 2;
    const size_t buckets = next_rebuild_ * 2 / kSlots;
    hash_bits_ = __builtin_ctzll(buckets);
    blocks_.clear();
    links_.clear();
    Block* blocks = blocks_.room(buckets + buckets / 2);
    for (size_t i = 0; i < buckets; ++i) blocks[i].clear();
    std::fill_n(links_.room(buckets), buckets, Link{0, 0});
    blocks_.grow(buckets);
    links_.grow(buckets);

    layer_count_ = 0;
    for (uint32_t id = 0; id < count; ++id) {
      Layer& layer = layer_for(entries_[id]);
      append(layer.list, entries_[id], id);
      add_to_cells(layer, entries_[id], id);
    }
    // The fullest layer first: it most likely ends a search.
    const auto fullest = std::max_element(
        layers_.begin(), layers_.begin() + layer_count_,
        [](const Layer& a, const Layer& b) { return a.list.size() < b.list.size(); });
    std::iter_swap(layers_.begin(), fullest);
  }

  Buffer<Entry> entries_;
  List list_;
  std::vector<Layer> layers_;
  Buffer<Block> blocks_;  // the buckets, then the blocks that continue them
  Buffer<Link> links_;
  int layer_count_ = 0;
  int hash_bits_ = 0;  // 0 while there is only the list
  size_t next_rebuild_ = 0, expected_ = 0;
  double per_median_ = 1;
  float area_ratio_ = 0;
};

DETPOST_TARGET_END
