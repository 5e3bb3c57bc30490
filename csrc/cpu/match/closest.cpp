// Following nearest neighbours from side to side ends at two rows that are each other's nearest.
// Taking the closest pairs first would pair those too. So a pile needs a few searches for each row,
// and no list of its pairs.
#include "cpu/match/closest.h"

#include <array>
#include <cmath>

#include "common/overlap/upright.h"
#include "cpu/threads.h"

namespace detpost::cpu {
namespace {

// The enclosing box, the score and the translation. Their distance is at most that of the rows.
constexpr int kAxes = 8;
using Point = std::array<double, kAxes>;

struct Item {
  Point point;
  int64_t row;
  bool free;
};

double largest_gap(const double* a, const double* b, int count, double sign = 1) {
  double gap = 0;
  for (int i = 0; i < count; ++i) gap = greater(gap, std::abs(a[i] - sign * b[i]));
  return gap;
}

// Whichever corner an outline begins at, and whichever way it runs.
double outline_gap(const double* a, const double* b) {
  double least = HUGE_VAL;
  for (int start = 0; start < 4; ++start) {
    for (int step : {1, 3}) {
      double gap = 0;
      for (int i = 0; i < 4; ++i) {
        gap = greater(gap, largest_gap(a + 2 * i, b + 2 * ((start + i * step) % 4), 2));
      }
      least = lesser(least, gap);
    }
  }
  return least;
}

// A k-d tree of one side's free rows. Node n has the children 2n and 2n + 1.
class Tree {
 public:
  std::vector<Item> items;

  void build(const Pairing& pairing, int side, int64_t group) {
    pairing_ = &pairing, side_ = side;
    const PairingRows& rows = pairing.sides[side];
    items.clear();
    for (int64_t row = rows.offsets[group]; row < rows.offsets[group + 1]; ++row) {
      Point point = {HUGE_VAL, HUGE_VAL, -HUGE_VAL, -HUGE_VAL, rows.scores[row]};
      for (int i = 0; i < pairing.columns; ++i) {
        const double value = rows.boxes[row * pairing.columns + i];
        point[i % 2] = lesser(point[i % 2], value);
        point[i % 2 + 2] = greater(point[i % 2 + 2], value);
      }
      if (rows.poses) std::copy_n(rows.poses + row * 7 + 4, 3, &point[5]);
      items.push_back({point, row, true});
    }
    nodes_.resize(4 * items.size() / kLeaf + 2);
    split(1, 0, items.size());
  }

  struct Nearest {
    int64_t item;
    double distance;
  };

  // Replaces `best` only by a row that is strictly nearer to the other side's `query`.
  void search(const Item& query, Nearest& best) const { search(1, 0, items.size(), query, best); }

  void remove(int64_t item) {
    items[item].free = false;
    refit_towards(1, 0, items.size(), item);
  }

 private:
  static constexpr int64_t kLeaf = 8;

  struct Node {
    Point low, high;  // of the free rows; low is above high if there is none

    void include(const Point& least, const Point& most) {
      for (int i = 0; i < kAxes; ++i) {
        low[i] = lesser(low[i], least[i]), high[i] = greater(high[i], most[i]);
      }
    }
  };

  void fit(Node& node, int64_t begin, int64_t end) const {
    node.low.fill(HUGE_VAL), node.high.fill(-HUGE_VAL);
    for (int64_t i = begin; i < end; ++i) {
      if (items[i].free) node.include(items[i].point, items[i].point);
    }
  }

  void split(size_t at, int64_t begin, int64_t end) {
    Node& node = nodes_[at];
    fit(node, begin, end);
    if (end - begin <= kLeaf) return;
    int axis = 0;
    for (int i = 1; i < kAxes; ++i) {
      if (node.high[i] - node.low[i] > node.high[axis] - node.low[axis]) axis = i;
    }
    const int64_t middle = (begin + end) / 2;
    std::nth_element(
        items.begin() + begin, items.begin() + middle, items.begin() + end,
        [axis](const Item& a, const Item& b) { return a.point[axis] < b.point[axis]; });
    split(2 * at, begin, middle), split(2 * at + 1, middle, end);
  }

  void refit_towards(size_t at, int64_t begin, int64_t end, int64_t item) {
    if (end - begin <= kLeaf) return fit(nodes_[at], begin, end);
    const int64_t middle = (begin + end) / 2;
    item < middle ? refit_towards(2 * at, begin, middle, item)
                  : refit_towards(2 * at + 1, middle, end, item);
    nodes_[at] = nodes_[2 * at];
    nodes_[at].include(nodes_[2 * at + 1].low, nodes_[2 * at + 1].high);
  }

  Upright<double>::Shape grown(const Point& point) const {
    const double margin = pairing_->margin;
    return {point[0] - margin, point[1] - margin, point[2] + margin, point[3] + margin};
  }

  // Whether boxes overlap enough. The IoU grows as each side nears the query's, so a node's point
  // nearest to the query answers for the whole node.
  bool may_pair(const Point& a, const Point& b, double slack) const {
    if (std::equal(&a[0], &a[4], &b[0])) return true;
    using Box = Upright<double>;
    const double common = Box::intersection(grown(a), grown(b), 0);
    const double joint = Box::area(grown(a), 0) + Box::area(grown(b), 0) - common;
    return common / joint * slack >= pairing_->least_iou;
  }

  double least_distance(const Node& node, const Point& query) const {
    if (node.low[0] > node.high[0]) return HUGE_VAL;
    Point near;
    for (int i = 0; i < kAxes; ++i) near[i] = clamp(query[i], node.low[i], node.high[i]);
    if (!may_pair(near, query, 1 + 1e-9)) return HUGE_VAL;
    return largest_gap(&near[0], &query[0], 4) + std::abs(near[4] - query[4]) +
           largest_gap(&near[5], &query[5], 3);
  }

  double distance(const Item& own, const Item& query) const {
    const PairingRows &here = pairing_->sides[side_], &there = pairing_->sides[1 - side_];
    const int columns = pairing_->columns;
    const double *a = here.boxes + own.row * columns, *b = there.boxes + query.row * columns;
    const double sum = (columns == 4 ? largest_gap(a, b, 4) : outline_gap(a, b)) +
                       std::abs(own.point[4] - query.point[4]);
    if (!here.poses) return sum;
    a = here.poses + own.row * 7, b = there.poses + query.row * 7;
    const double turn = lesser(largest_gap(a, b, 4), largest_gap(a, b, 4, -1));
    return sum + greater(turn, largest_gap(a + 4, b + 4, 3));
  }

  void search(size_t at, int64_t begin, int64_t end, const Item& query, Nearest& best) const {
    if (end - begin <= kLeaf) {
      for (int64_t i = begin; i < end; ++i) {
        if (!items[i].free) continue;
        const double gap = distance(items[i], query);
        if (gap < best.distance && may_pair(items[i].point, query.point, 1)) best = {i, gap};
      }
      return;
    }
    const int64_t ends[] = {begin, (begin + end) / 2, end};
    const double least[] = {least_distance(nodes_[2 * at], query.point),
                            least_distance(nodes_[2 * at + 1], query.point)};
    const int nearer = least[1] < least[0];
    for (const int child : {nearer, 1 - nearer}) {
      if (least[child] < best.distance) {
        search(2 * at + child, ends[child], ends[child + 1], query, best);
      }
    }
  }

  const Pairing* pairing_ = nullptr;
  int side_ = 0;
  std::vector<Node> nodes_;
};

struct alignas(64) Worker {
  Tree trees[2];
  std::vector<Tree::Nearest> chain;  // rows of alternate sides, each nearest to the one before

  void pair_group(const Pairing& pairing, int64_t group, int64_t* partners) {
    for (int side = 0; side < 2; ++side) trees[side].build(pairing, side, group);
    for (const Item& item : trees[0].items) partners[item.row] = -1;
    for (size_t start = 0; start < trees[0].items.size(); ++start) {
      if (trees[0].items[start].free) chain.push_back({int64_t(start), HUGE_VAL});
      while (!chain.empty()) {
        const int side = (chain.size() - 1) % 2;
        const int64_t own = chain.back().item;
        Tree::Nearest nearer = {-1, chain.back().distance};
        trees[1 - side].search(trees[side].items[own], nearer);
        if (nearer.item >= 0) {
          chain.push_back(nearer);
          continue;
        }
        trees[side].remove(own);
        chain.pop_back();
        if (chain.empty()) break;
        const int64_t other = chain.back().item;
        trees[1 - side].remove(other);
        chain.pop_back();
        partners[trees[0].items[side ? other : own].row] = trees[1].items[side ? own : other].row;
      }
    }
  }
};

}  // namespace

void pair_closest(const Pairing& pairing, int64_t* partners, int threads) {
  const int64_t groups = pairing.group_count;
  threads = threads_for(threads, groups, pairing.sides[0].offsets[groups] * 300.0);
  std::vector<Worker> workers(threads);
  parallel_for(groups, threads, [&](int64_t group, int worker) {
    workers[worker].pair_group(pairing, group, partners);
  });
}

}  // namespace detpost::cpu
