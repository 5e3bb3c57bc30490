// Matrix NMS among upright boxes that lie in piles, for rows without padding.
//
// The rows of each image and group are sorted along a Z curve through the four coordinates, and a
// binary tree is laid over them. A thread for each row searches it twice: for the nearest better
// box, and then for the better boxes that are nearer to the row than to any still better one.
#pragma once

#include <utility>

#include "common/rescore/box_range.h"
#include "common/rescore/decay.h"
#include "cuda/rescore/rows.cuh"

namespace detpost::cuda::rescoring {

// Grows with the worth of the highest binary digit in which two numbers differ.
__device__ inline int highest_difference(float a, float b) {
  constexpr int kSign = 1000, kNone = -1000, kAboveMantissa = 8;
  if (a == b) return kNone;
  if ((a < 0) != (b < 0)) return kSign;
  const uint32_t one = bit_cast<uint32_t>(fabsf(a)), other = bit_cast<uint32_t>(fabsf(b));
  return int(greater(one, other) >> 23) - greater(__clz(one ^ other), kAboveMantissa);
}

template <class Real>
struct TreeItem {
  typename Upright<Real>::Shape box;
  int64_t group;
  uint32_t image, row;

  __device__ bool in_earlier_list(const TreeItem& other) const {
    return image != other.image ? image < other.image : group < other.group;
  }

  __device__ bool precedes(const TreeItem& other) const {
    if (image != other.image || group != other.group) return in_earlier_list(other);
    const float ours[] = {float(box.x1), float(box.y1), float(box.x2), float(box.y2)};
    const float theirs[] = {float(other.box.x1), float(other.box.y1), float(other.box.x2),
                            float(other.box.y2)};
    int highest = highest_difference(0, 0);
    bool before = row < other.row;
    for (int side = 0; side < 4; ++side) {
      const int digit = highest_difference(ours[side], theirs[side]);
      if (digit > highest) highest = digit, before = ours[side] < theirs[side];
    }
    return before;
  }
};

template <class Real>
struct BoxTree {
  using G = Upright<Real>;
  using Item = TreeItem<Real>;

  static constexpr uint32_t kLeafSize = 8;

  struct Node {
    BoxRange<Real> range;
    uint32_t begin, end;  // of its items
    uint32_t best_row = kNoRow;
    float least_compensate_iou = 1;

    __device__ void add(const Node& other) {
      range.add(other.range);
      begin = lesser(begin, other.begin), end = greater(end, other.end);
      best_row = lesser(best_row, other.best_row);
      least_compensate_iou = lesser(least_compensate_iou, other.least_compensate_iou);
    }
  };

  DecayParams params;
  Item* items;
  float* compensate_ious;  // of the items
  uint32_t first_leaf;
  Node* nodes;         // the halves of node i are 2i and 2i + 1
  uint32_t* arrivals;  // at each node above the leaves

  // Calls `visit(other, overlap)` for the better items of an item's list, but not in the nodes
  // that it overlaps by at most `least(node)`. The nearest come first: those of its own leaf, then
  // the other half of each node above it.
  template <class Least, class Visit>
  __device__ void search(uint32_t place, Least least, Visit visit) const {
    const Item own = items[place];
    const typename BoxRange<Real>::Probe probe(own.box, params.rows.spec.offset);
    const uint32_t begin =
        count_leading(items, place, [&](const Item& item) { return item.in_earlier_list(own); });
    const uint32_t end = count_leading(items, uint32_t(params.rows.count), [&](const Item& item) {
      return !own.in_earlier_list(item);
    });
    for (uint32_t path = first_leaf + place / kLeafSize, top = path; top;) {
      for (uint32_t at = top;;) {
        const Node node = nodes[at];
        if (node.best_row < own.row && node.begin < end && begin < node.end &&
            probe.most_overlap(node.range) > least(node)) {
          if (at < first_leaf) {
            at *= 2;
            continue;
          }
          for (uint32_t i = greater(begin, node.begin); i < lesser(end, node.end); ++i) {
            if (items[i].row < own.row)
              visit(i, float(overlap<G>(params.rows.spec, items[i].box, own.box)));
          }
        }
        while (at != top && at % 2) at /= 2;
        if (at++ == top) break;
      }
      top = path ^ 1, path /= 2;
    }
  }
};

template <class Real>
__global__ void read_items(RankedRows rows, TreeItem<Real>* items) {
  const int64_t row = thread_row();
  if (row >= rows.count) return;
  items[row] = {read_shape<Upright<Real>>(rows.spec, rows.boxes, row), rows.group(row),
                uint32_t(rows.image_of(row)), uint32_t(row)};
}

constexpr int kRunsMerged = 4;

template <class Item>
__global__ void merge_runs(const Item* from, Item* to, int64_t count, int64_t length) {
  const int64_t at = thread_row();
  if (at >= count) return;
  const Item own = from[at];
  const int64_t first = at - at % (length * kRunsMerged);
  int64_t place = first;
  for (int64_t run = first; run < lesser(first + length * kRunsMerged, count); run += length) {
    place += run <= at && at < run + length
                 ? at - run
                 : count_leading(
                       from + run, uint32_t(lesser(length, count - run)),
                       [&](const Item& item) { return item.precedes(own); });
  }
  to[place] = own;
}

// A thread for each leaf. The second of two to reach a node describes it, and climbs on.
template <class Real>
__global__ void describe_nodes(BoxTree<Real> tree) {
  using Tree = BoxTree<Real>;
  if (thread_row() >= tree.first_leaf) return;
  const int64_t count = tree.params.rows.count, first = thread_row() * Tree::kLeafSize;
  const uint32_t begin = lesser(first, count), end = lesser(first + Tree::kLeafSize, count);
  typename Tree::Node node = {{}, begin, end};
  for (uint32_t i = begin; i < end; ++i) {
    const auto& item = tree.items[i];
    if (Tree::G::area(item.box, tree.params.rows.spec.offset) > 0)
      node.add({{item.box, item.box}, begin, end, item.row, tree.compensate_ious[i]});
  }
  for (uint32_t at = tree.first_leaf + thread_row();; at /= 2) {
    tree.nodes[at] = node;
    __threadfence();
    if (at == 1 || atomicAdd(tree.arrivals + at / 2, 1u) % 2 == 0) return;
    __threadfence();
    node.add(tree.nodes[at ^ 1]);
  }
}

template <class Real>
__global__ void find_compensation(BoxTree<Real> tree) {
  if (thread_row() >= tree.params.rows.count) return;
  float most = 0;
  tree.search(
      thread_row(), [&](const auto&) { return most; },
      [&](uint32_t, float overlap) { most = greater(most, overlap); });
  tree.compensate_ious[thread_row()] = most;
}

template <class Real>
__global__ void find_factors(BoxTree<Real> tree) {
  const DecayParams& params = tree.params;
  if (thread_row() >= params.rows.count) return;
  const uint32_t row = tree.items[thread_row()].row;
  float factor = 1;
  tree.search(
      thread_row(), [](const auto& node) { return node.least_compensate_iou; },
      [&](uint32_t better, float overlap) {
        factor = lesser(factor, params.matrix_factor(overlap, tree.compensate_ious[better]));
      });
  params.out.set(row, decayed(params.rows.scores[row], factor));
}

template <class Real>
void decay_by_tree(Context& context, const DecayParams& params) {
  using Tree = BoxTree<Real>;
  using Item = TreeItem<Real>;
  const int64_t count = params.rows.count;
  Item *items = context.take<Item>(count), *spare = context.take<Item>(count);
  launch(context, by_row(count), read_items<Real>, params.rows, items);
  for (int64_t length = 1; length < count; length *= kRunsMerged, std::swap(items, spare))
    launch(context, by_row(count), merge_runs<Item>, items, spare, count, length);
  uint32_t leaves = 1;
  while (int64_t(leaves) * Tree::kLeafSize < count) leaves *= 2;
  const Tree tree = {params,
                     items,
                     take_zeros<float>(context, count),
                     leaves,
                     context.take<typename Tree::Node>(2 * leaves),
                     take_zeros<uint32_t>(context, leaves)};
  for (const auto search : {find_compensation<Real>, find_factors<Real>}) {
    launch(context, by_row(leaves), describe_nodes<Real>, tree);
    launch(context, by_row(count), search, tree);
  }
}

}  // namespace detpost::cuda::rescoring
