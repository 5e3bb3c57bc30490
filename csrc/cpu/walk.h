// Greedy suppression: candidates in rank order, each against an index of the kept boxes.
#pragma once

#include "common/rule.h"
#include "cpu/bounds_index.h"
#include "cpu/rank.h"

DETPOST_TARGET_BEGIN

template <class G>
BoundsIndex::Entry index_entry(const Candidate<G>& candidate, const BoxSpec& spec) {
  return {candidate.core, group_tag(candidate.group),
          search_area(G::area(candidate.shape, spec.offset))};
}

template <class G>
class Walker {
 public:
  // Appends the keys of the kept candidates among the first `top_n` of `ranking`.
  void walk(const Head& head, const Rule& rule, int64_t image, int64_t top_n, Ranking& ranking,
            Buffer<Key>& kept) {
    index_.restart(rule.safe_iou(head.spec));
    indexed_.clear();
    threshold_ = Real(head.spec.rounded(rule.iou_threshold));
    room_ = rule.cap;
    // Most detectors reach their cap within a few times as many candidates.
    int64_t wanted = rule.cap < top_n / 2 ? rule.cap + rule.cap / 2 + 128 : top_n;
    while (top_n > 0 && room_ > 0 && ranking.remaining()) {
      const Ranking::Run run = ranking.next(size_t(wanted));
      const int64_t count = std::min(int64_t(run.count), top_n);
      for (int64_t i = 0; i < count && room_ > 0; i += kBatch) {
        examine(head, rule, image, run.keys + i, int(std::min<int64_t>(kBatch, count - i)), kept);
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
    const float inset = core_inset(head, rule);
    Candidate<G> candidates[kBatch];
    BoundsIndex::Entry entries[kBatch];
    bool valid[kBatch];
    for (int i = 0; i < count; ++i) {
      valid[i] = prepare<G>(head, rule, inset, image, keys[i], candidates[i]);
      entries[i] = index_entry(candidates[i], spec);
    }
    for (int i = 0; i < count; ++i) {
      if (!entries[i].bounds.empty()) index_.prefetch(entries[i]);
    }
    for (int i = 0; i < count && room_ > 0; ++i) {
      if (!valid[i]) continue;
      const Candidate<G>& candidate = candidates[i];
      if (!candidate.core.empty()) {
        const Real threshold =
            rule.threshold_count ? rule.threshold_of<Real>(spec, candidate.group) : threshold_;
        const bool suppressed = index_.any(entries[i], [&](uint32_t id) {
          const Kept& other = indexed_[id];
          return other.group == candidate.group &&
                 rule.suppresses(overlap<G>(spec, other.shape, candidate.shape), threshold);
        });
        if (suppressed) continue;
        index_.insert(entries[i]);
        indexed_.append({candidate.shape, candidate.group});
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

  BoundsIndex index_;
  Buffer<Kept> indexed_;
  Real threshold_;
  int64_t room_;
};

DETPOST_TARGET_END
