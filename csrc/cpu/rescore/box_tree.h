// Matrix NMS among upright boxes that lie in piles.
//
// A box's compensating IoU is its overlap with the nearest better box, and it lowers only the worse
// boxes that are nearer still. A k-d tree over the four coordinates finds both without listing a
// pile's other pairs.
#pragma once

#include <algorithm>
#include <vector>

#include "common/rescore/box_range.h"
#include "common/rescore/decay.h"
#include "cpu/target.h"

DETPOST_TARGET_BEGIN

template <class Real>
class BoxTree {
  using G = Upright<Real>;
  using Box = typename G::Shape;

 public:
  // The rows of one image and group, in rank order.
  BoxTree(const DecayParams& params, const int64_t* rows, size_t count)
      : params_(params), spec_(params.rows.spec), rows_(rows), items_(count), leaf_of_(count) {
    for (size_t i = 0; i < count; ++i)
      items_[i] = {read_shape<G>(spec_, params.rows.boxes, rows[i]), uint32_t(i)};
    while (first_leaf_ * kLeafSize < count) first_leaf_ *= 2;
    nodes_.resize(2 * first_leaf_);
    split(1, 0, uint32_t(count));
  }

  void write_scores() {
    for (const size_t leaf : leaf_of_) {
      Item& item = items_[nodes_[leaf].end];
      search(leaf, item, [&](Item&, float overlap) { item.compensate_iou = overlap; });
      ++nodes_[leaf].end;
      enter(leaf, item.box);
    }
    for (Node& node : nodes_) node = {node.end, node.end};
    for (size_t rank = items_.size(); rank-- > 0;) {
      const size_t leaf = leaf_of_[rank];
      const Item& item = items_[nodes_[leaf].begin - 1];
      search(leaf, item, [&](Item& worse, float overlap) {
        worse.factor = lesser(worse.factor, params_.matrix_factor(overlap, item.compensate_iou));
      });
      --nodes_[leaf].begin;
      enter(leaf, item.box);
    }
    for (const Item& item : items_) {
      const int64_t row = rows_[item.rank];
      params_.out.set(row, decayed(params_.rows.scores[row], item.factor));
    }
  }

 private:
  static constexpr size_t kLeafSize = 16;
  static constexpr Real Box::* kSides[] = {&Box::x1, &Box::y1, &Box::x2, &Box::y2};

  struct Item {
    Box box;
    uint32_t rank;
    float compensate_iou = 0, factor = 1;
  };

  // Describes those of its boxes that have been entered.
  struct Node {
    uint32_t begin = 0, end = 0;  // of a leaf's items
    BoxRange<Real> range = {};
  };

  void split(size_t at, uint32_t begin, uint32_t end) {
    Item *first = items_.data() + begin, *last = items_.data() + end;
    if (at >= first_leaf_) {
      std::sort(first, last, [](const Item& a, const Item& b) { return a.rank < b.rank; });
      for (const Item* item = first; item < last; ++item) leaf_of_[item->rank] = uint32_t(at);
      nodes_[at].begin = nodes_[at].end = begin;
      return;
    }
    Real Box::* widest = &Box::x1;
    Real most = 0;
    for (Real Box::* side : kSides) {
      Real low = kInfinity, high = -kInfinity;
      for (const Item* item = first; item < last; ++item)
        low = lesser(low, item->box.*side), high = greater(high, item->box.*side);
      if (high - low > most) most = high - low, widest = side;
    }
    const uint32_t middle = begin + (end - begin) / 2;
    std::nth_element(first, items_.data() + middle, last,
                     [=](const Item& a, const Item& b) { return a.box.*widest < b.box.*widest; });
    split(2 * at, begin, middle);
    split(2 * at + 1, middle, end);
  }

  void enter(size_t leaf, const Box& box) {
    if (!(G::area(box, spec_.offset) > 0)) return;
    for (size_t at = leaf; at > 0; at /= 2) nodes_[at].range.add({box, box});
  }

  // Calls `visit(other, overlap)` for the entered boxes that overlap an item by more than its
  // compensating IoU, which `visit` may raise. The nearest come first: those of the item's own
  // leaf, then the other half of each node above it.
  template <class Visit>
  void search(size_t leaf, const Item& item, Visit visit) {
    const typename BoxRange<Real>::Probe probe(item.box, spec_.offset);
    const auto search_node = [&](size_t at, const auto& search_half) -> void {
      if (probe.most_overlap(nodes_[at].range) <= item.compensate_iou) return;
      if (at < first_leaf_) {
        search_half(2 * at, search_half);
        search_half(2 * at + 1, search_half);
      }
      for (uint32_t i = nodes_[at].begin; i < nodes_[at].end; ++i) {
        const float value = float(overlap<G>(spec_, items_[i].box, probe.box));
        if (value > item.compensate_iou) visit(items_[i], value);
      }
    };
    search_node(leaf, search_node);
    for (size_t at = leaf; at > 1; at /= 2) search_node(at ^ 1, search_node);
  }

  const DecayParams& params_;
  const BoxSpec spec_;
  const int64_t* rows_;
  std::vector<Item> items_;  // by leaf, and then by rank
  std::vector<uint32_t> leaf_of_;
  std::vector<Node> nodes_;  // the halves of node i are 2i and 2i + 1
  size_t first_leaf_ = 1;
};

DETPOST_TARGET_END
