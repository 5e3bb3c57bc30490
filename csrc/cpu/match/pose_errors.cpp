#include "cpu/match/pose_errors.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "cpu/simd.h"
#include "cpu/threads.h"

DETPOST_TARGET_BEGIN
namespace {

constexpr int kBlock = 16;  // the same at every vector width, so that sums are too
constexpr float kFar = std::numeric_limits<float>::infinity();

using Point = std::array<float, 3>;
using Matrix = std::array<double, 12>;

struct Vectors {
  Floats x, y, z;
  Floats squared() const { return x * x + y * y + z * z; }
};

// The last block repeats its last point.
struct Block {
  float values[3][kBlock];
  int count;

  Vectors at(int lane) const {
    return {load<Floats>(values[0] + lane), load<Floats>(values[1] + lane),
            load<Floats>(values[2] + lane)};
  }
};

// Poses are combined in float64, so float32 rounds only what is as small as the model.
struct Transform {
  float m[12];

  explicit Transform(const Matrix& matrix) { std::copy(matrix.begin(), matrix.end(), m); }
  Vectors operator()(const Vectors& p) const {
    return {m[0] * p.x + m[1] * p.y + m[2] * p.z + m[3],
            m[4] * p.x + m[5] * p.y + m[6] * p.z + m[7],
            m[8] * p.x + m[9] * p.y + m[10] * p.z + m[11]};
  }
};

Matrix matrix_at(const double* matrices, int64_t index) {
  Matrix matrix;
  std::copy_n(matrices + 12 * index, 12, matrix.begin());
  return matrix;
}

Matrix product(const Matrix& a, const Matrix& b) {
  Matrix c;
  for (int row = 0; row < 12; row += 4) {
    for (int k = 0; k < 4; ++k)
      c[row + k] = a[row] * b[k] + a[row + 1] * b[4 + k] + a[row + 2] * b[8 + k];
    c[row + 3] += a[row + 3];
  }
  return c;
}

Matrix difference(Matrix a, const Matrix& b) {
  for (int i = 0; i < 12; ++i) a[i] -= b[i];
  return a;
}

// Of a pose whose rotation is orthonormal.
Matrix inverse(const Matrix& pose) {
  Matrix back{};
  for (int row = 0; row < 3; ++row) {
    for (int k = 0; k < 3; ++k) {
      back[4 * row + k] = pose[4 * k + row];
      back[4 * row + 3] -= pose[4 * k + row] * pose[4 * k + 3];
    }
  }
  return back;
}

std::vector<Point> points_of(const PosePairs& pairs) {
  std::vector<Point> points(pairs.point_count);
  for (int64_t i = 0; i < pairs.point_count; ++i)
    std::copy_n(pairs.points + 3 * i, 3, points[i].begin());
  return points;
}

// Neighbours in the list share a block or, if `spread`, every block samples the whole list.
std::vector<Block> in_blocks(const std::vector<Point>& points, bool spread = false) {
  const int64_t size = points.size(), count = (size + kBlock - 1) / kBlock;
  std::vector<Block> blocks(count);
  for (int64_t b = 0; b < count; ++b) {
    blocks[b].count = std::min<int64_t>(kBlock, size - b * kBlock);
    for (int lane = 0; lane < kBlock; ++lane) {
      const Point& point =
          points[std::min(spread ? lane * count + b : b * kBlock + lane, size - 1)];
      for (int k = 0; k < 3; ++k) blocks[b].values[k][lane] = point[k];
    }
  }
  return blocks;
}

template <class Values>
double sum(const Values& values) {
  return std::accumulate(std::begin(values), std::end(values), 0.0);
}

// The root of `squares(points)` for each point of a block, and 0 for the repeated ones.
template <class Squares>
std::array<float, kBlock> roots(const Block& block, const Squares& squares) {
  std::array<float, kBlock> values;
  for (int lane = 0; lane < kBlock; lane += kLanes) store(squares(block.at(lane)), &values[lane]);
  if (block.count < kBlock) std::fill(values.begin() + block.count, values.end(), 0.f);
#pragma omp simd
  for (int lane = 0; lane < kBlock; ++lane) values[lane] = __builtin_sqrtf(values[lane]);
  return values;
}

// The largest of `squares(points)` in the first `count` blocks, or any that reaches `enough`.
template <class Squares>
float largest(const Block* blocks, int64_t count, float enough, const Squares& squares) {
  Floats top{};
  for (int64_t b = 0; b < count; ++b) {
    for (int lane = 0; lane < kBlock; lane += kLanes)
      top = higher(lower(squares(blocks[b].at(lane)), splat(kFar)), top);
    if (lane_bits(top >= enough)) break;
  }
  return highest_lane(top);
}

struct InSpace {
  Transform offset;
  InSpace(const Matrix& a, const Matrix& b) : offset(difference(a, b)) {}
  Floats operator()(const Vectors& points) const { return offset(points).squared(); }
};

struct InImage {
  Transform first, offset;
  InImage(const Matrix& a, const Matrix& b) : first(a), offset(difference(b, a)) {}
  // (a + d) / (a.z + d.z) - a / a.z, without the cancellation.
  Floats operator()(const Vectors& points) const {
    const Vectors a = first(points), d = offset(points);
    const Floats scale = 1 / (a.z * (a.z + d.z));
    const Floats x = (d.x * a.z - a.x * d.z) * scale, y = (d.y * a.z - a.y * d.z) * scale;
    return x * x + y * y;
  }
};

// One block bounds each symmetry from below. Begun with the likeliest, most others stop at once.
template <class Squares>
double at_best_symmetry(const std::vector<Block>& blocks, const Matrix& estimated,
                        const Matrix& truth, const double* symmetries, int64_t count) {
  auto squares = [&](int64_t s) {
    return Squares(estimated, product(truth, matrix_at(symmetries, s)));
  };
  std::vector<std::pair<float, int64_t>> bounds(count);
  for (int64_t s = 0; s < count; ++s) bounds[s] = {largest(blocks.data(), 1, kFar, squares(s)), s};
  std::sort(bounds.begin(), bounds.end());
  float best = kFar;
  for (const auto& [bound, s] : bounds) {
    if (bound >= best) break;
    best = std::min(best, largest(blocks.data(), blocks.size(), best, squares(s)));
  }
  return std::sqrt(double(best));
}

// A k-d tree with a block in each leaf, searched for a vector of neighbouring points at a time.
class Tree {
 public:
  explicit Tree(std::vector<Point> points) : points_(std::move(points)) {
    build(0, points_.size());
  }

  // Leaf by leaf.
  const std::vector<Point>& points() const { return points_; }

  Floats nearest_squared(const Vectors& queries) const {
    Floats best = splat(kFar);
    search(0, queries, best);
    return best;
  }

 private:
  struct Node {
    Point low, high;
    int64_t first, last, second_child;  // the first child is the next node; a leaf has 0
  };

  int64_t build(int64_t first, int64_t last) {
    const int64_t index = nodes_.size();
    Node node{points_[first], points_[first], first, last, 0};
    for (int64_t i = first; i < last; ++i) {
      for (int k = 0; k < 3; ++k) {
        node.low[k] = std::min(node.low[k], points_[i][k]);
        node.high[k] = std::max(node.high[k], points_[i][k]);
      }
    }
    nodes_.push_back(node);
    if (last - first <= kBlock) return index;
    int axis = 0;
    for (int k = 1; k < 3; ++k) {
      if (node.high[k] - node.low[k] > node.high[axis] - node.low[axis]) axis = k;
    }
    const int64_t middle = first + (last - first + kBlock - 1) / kBlock / 2 * kBlock;
    std::nth_element(points_.begin() + first, points_.begin() + middle, points_.begin() + last,
                     [axis](const Point& a, const Point& b) { return a[axis] < b[axis]; });
    build(first, middle);
    const int64_t second = build(middle, last);
    nodes_[index].second_child = second;
    return index;
  }

  static Floats gap(const Node& node, const Vectors& q) {
    auto along = [&](int k, Floats v) {
      return higher(higher(node.low[k] - v, v - node.high[k]), Floats{});
    };
    return Vectors{along(0, q.x), along(1, q.y), along(2, q.z)}.squared();
  }

  void search(int64_t index, const Vectors& q, Floats& best) const {
    const Node& node = nodes_[index];
    if (!node.second_child) {
      Floats least = best;
      for (int64_t i = node.first; i < node.last; ++i) {
        const Point& p = points_[i];
        least = lower(Vectors{q.x - p[0], q.y - p[1], q.z - p[2]}.squared(), least);
      }
      best = least;
      return;
    }
    const int64_t children[2] = {index + 1, node.second_child};
    const Floats gaps[2] = {gap(nodes_[children[0]], q), gap(nodes_[children[1]], q)};
    const int nearer = gaps[1][0] < gaps[0][0];
    for (const int side : {nearer, 1 - nearer}) {
      if (lane_bits(gaps[side] < best)) search(children[side], q, best);
    }
  }

  std::vector<Point> points_;
  std::vector<Node> nodes_;
};

// A block's centre can stand in for its points. The distance to the nearest point changes no faster
// than the query moves, so the block's sum is then off by at most its `slack`.
struct Centres {
  std::vector<Block> blocks;
  std::vector<double> slack;

  explicit Centres(const std::vector<Block>& leaves) {
    std::vector<Point> centres;
    for (const Block& leaf : leaves) {
      Point& c = centres.emplace_back();
      for (int k = 0; k < 3; ++k) c[k] = sum(leaf.values[k]) / kBlock;
      auto squares = [&](const Vectors& p) {
        return Vectors{p.x - c[0], p.y - c[1], p.z - c[2]}.squared();
      };
      slack.push_back(sum(roots(leaf, squares)));
    }
    blocks = in_blocks(centres);
  }
};

// No vector grows by more than this factor.
double stretch(const Matrix& pose) {
  const Matrix gram = product(inverse(pose), pose);
  double most = 0;
  for (int row = 0; row < 12; row += 4)
    most = std::max(most, std::abs(gram[row]) + std::abs(gram[row + 1]) + std::abs(gram[row + 2]));
  return 1.001 * std::sqrt(most);
}

template <class Error>
void for_each_pair(const PosePairs& pairs, int threads, double nanoseconds_a_point, double* errors,
                   Error&& error) {
  const double work = nanoseconds_a_point * pairs.count * pairs.point_count;
  parallel_for(pairs.count, threads_for(threads, pairs.count, work), [&](int64_t pair, int) {
    errors[pair] = error(matrix_at(pairs.estimated, pair), matrix_at(pairs.truth, pair), pair);
  });
}

}  // namespace

void mean_distances(const PosePairs& pairs, int threads, double* errors) {
  const std::vector<Block> blocks = in_blocks(points_of(pairs));
  for_each_pair(pairs, threads, 0.5, errors, [&](const Matrix& a, const Matrix& b, int64_t) {
    const InSpace squares(a, b);
    double sums[kBlock] = {};
    for (const Block& block : blocks) {
      const auto distances = roots(block, squares);
#pragma omp simd
      for (int lane = 0; lane < kBlock; ++lane) sums[lane] += distances[lane];
    }
    return sum(sums) / pairs.point_count;
  });
}

void largest_distances(const PosePairs& pairs, const double* symmetries, int64_t symmetry_count,
                       bool projected, int threads, double* errors) {
  const std::vector<Block> blocks = in_blocks(points_of(pairs), true);
  const auto measure = projected ? at_best_symmetry<InImage> : at_best_symmetry<InSpace>;
  for_each_pair(pairs, threads, 0.5, errors, [&](const Matrix& a, const Matrix& b, int64_t) {
    return measure(blocks, a, b, symmetries, symmetry_count);
  });
}

void nearest_distances(const PosePairs& pairs, const double* limits, int threads, double* errors) {
  const Tree model(points_of(pairs));
  const std::vector<Block> blocks = in_blocks(model.points());
  const Centres centres(blocks);
  for_each_pair(pairs, threads, 20, errors, [&](const Matrix& a, const Matrix& b, int64_t pair) {
    const Matrix pose =
        product(inverse(a), b);  // seen from the estimate, one tree serves all pairs
    const Transform place(pose);
    auto squares = [&](const Vectors& points) { return model.nearest_squared(place(points)); };
    const double limit = limits[pair] * pairs.point_count, growth = stretch(pose);
    std::vector<double> rough(blocks.size());
    for (size_t first = 0; first < blocks.size() && !std::isnan(limit); first += kBlock) {
      const auto distances = roots(centres.blocks[first / kBlock], squares);
      for (size_t i = first; i < std::min(first + kBlock, blocks.size()); ++i)
        rough[i] = double(distances[i - first]) * blocks[i].count;
    }
    // Block by block, the exact sum replaces the rough one, until the side of the limit is sure.
    double total = sum(rough), slack = sum(centres.slack);
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (std::abs(total - limit) > slack * growth + 1e-5 * total) break;
      total += sum(roots(blocks[i], squares)) - rough[i];
      slack -= centres.slack[i];
    }
    return total / pairs.point_count;
  });
}

DETPOST_TARGET_END
