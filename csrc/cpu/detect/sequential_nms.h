// Greedy suppression: candidates in rank order, each against an index of the kept boxes. It takes
// any input, and decodes no more than it examines. Where that is nearly all, GridNms tries first.
#pragma once

#include "common/detect/rule.h"
#include "cpu/detect/bin_means.h"
#include "cpu/detect/grid_nms.h"
#include "cpu/detect/rank.h"
#include "cpu/overlap/bounds_index.h"

DETPOST_TARGET_BEGIN

template <class G>
class SequentialNms {
 public:
  // Appends the keys of the kept candidates among the first `top_n` of `ranking`.
  void run(const Head& head, const Rule& rule, int64_t image, int64_t top_n, Ranking& ranking,
           BinMeans& means, Buffer<Key>& kept) {
    const int64_t most = std::min(int64_t(ranking.remaining()), top_n);
    if constexpr (!std::is_same_v<G, Quad>) {
      if (GridNms<G>::suits(head, rule, most)) {
        const Buffer<Key>& keys = ranking.keep_best(size_t(most));
        means.prepare(keys.data(), keys.size());
        if (grid_nms_.suppress(head, rule, image, keys, kept)) return;
      }
    }
    index_.restart(rule.safe_iou(head.spec), std::min(most / 3, rule.cap));
    indexed_.clear();
    threshold_ = Real(head.spec.rounded(rule.iou_threshold));
    room_ = rule.cap;
    // Most detectors reach their cap within a few times as many candidates.
    int64_t wanted = rule.cap < top_n / 2 ? rule.cap + rule.cap / 2 + 128 : top_n;
    while (top_n > 0 && room_ > 0 && ranking.remaining()) {
      const Ranking::Run run = ranking.next(size_t(wanted));
      const int64_t count = std::min(int64_t(run.count), top_n);
      for (int64_t i = 0; i < count && room_ > 0; i += kBatch) {
        const int size = int(std::min<int64_t>(kBatch, count - i));
        means.prepare(run.keys + i, size);
        examine(head, rule, image, run.keys + i, size, kept);
      }
      top_n -= count;
      wanted = std::min(top_n, 4 * count);
    }
  }

 private:
  using Real = typename G::Real;
  static constexpr int kBatch = 32;  // decoded together, so that their cache misses overlap

  void examine(const Head& head, const Rule& rule, int64_t image, const Key* keys, int count,
               Buffer<Key>& kept) {
    const BoxSpec spec = head.spec;
    typename G::Shape shapes[kBatch];
    int64_t groups[kBatch];
    bool valid[kBatch];
    for (int i = 0; i < count; ++i) {
      Decoded<G> decoded = {};
      valid[i] = decode<G>(head, image, keys[i], decoded);
      groups[i] = rule.class_agnostic ? 0 : decoded.label;
      shapes[i] = valid[i] && rule.suppress ? shape_of<G>(spec, decoded.box) : typename G::Shape{};
    }
    Bounds inners[kBatch];
    float areas[kBatch];
    const Real inset = rule.inner_inset(head.spec), offset = spec.offset;
    for (int i = 0; i < count; ++i) {
      const Bounds inner = G::inner_bounds(shapes[i], offset, inset);
      inners[i].x1 = inner.x1, inners[i].y1 = inner.y1, inners[i].x2 = inner.x2,
      inners[i].y2 = inner.y2;
      areas[i] = search_area(G::area(shapes[i], offset));
    }
    const auto entry_of = [&](int i) {
      return BoundsIndex::Entry{inners[i], group_tag(groups[i]), areas[i]};
    };
    for (int i = 0; i < count && index_.outgrows_cache(); ++i) {
      if (!inners[i].empty()) index_.prefetch(entry_of(i));
    }

    for (int i = 0; i < count && room_ > 0; ++i) {
      if (!valid[i]) continue;
      if (rule.suppress && !inners[i].empty()) {
        const BoundsIndex::Entry entry = entry_of(i);
        const Real threshold =
            rule.threshold_count ? rule.threshold_of<Real>(spec, groups[i]) : threshold_;
        const bool suppressed = index_.any(entry, [&](uint32_t id) {
          const Kept& other = indexed_[id];
          return other.group == groups[i] &&
                 rule.suppresses(overlap<G>(spec, other.shape, shapes[i]), threshold);
        });
        if (suppressed) continue;
        index_.insert(entry);
        indexed_.append({shapes[i], groups[i]});
      }
      kept.append(keys[i]);
      threshold_ = rule.adapted(spec, threshold_);
      --room_;
    }
  }

  struct Kept {
    typename G::Shape shape;
    int64_t group;
  };

  GridNms<G> grid_nms_;
  BoundsIndex index_;
  Buffer<Kept> indexed_;
  Real threshold_;
  int64_t room_;
};

DETPOST_TARGET_END
