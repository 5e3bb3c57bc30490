#include "cpu/pose/votes.h"

#include <queue>
#include <tuple>

#include "cpu/threads.h"

namespace detpost::cpu {

using hough::Best;
using hough::Range;
using hough::Voter;
using hough::Voters;

namespace {

constexpr double kNanosecondsPerVoter = 8;  // in one band

struct Coverage {
  Range rows, columns;
};

Coverage coverage_of(const hough::HoughParams& params, const Voters& voters) {
  if (params.rays) return {{0, params.height}, {0, params.width}};
  Range rows = {params.height, 0}, columns = {params.width, 0};
  for (int32_t i = 0; i < voters.count; ++i) {
    const Voter& voter = voters.items[i];
    if (voter.rows.begin == voter.rows.end) continue;
    rows = {lesser(rows.begin, voter.rows.begin), greater(rows.end, voter.rows.end)};
    const int32_t x = int32_t(voter.place.x), radius = voter.radius(params);
    columns = {lesser(columns.begin, x - radius), greater(columns.end, x + radius + 1)};
  }
  if (rows.begin >= rows.end) return {};
  return {rows, {greater(columns.begin, 0), lesser(columns.end, params.width)}};
}

}  // namespace

VoteMap::VoteMap(const hough::HoughParams& params, const Voters& voters, int threads)
    : params_(params), voters_(voters), threads_(threads) {
  const Coverage covered = coverage_of(params, voters);
  rows_ = covered.rows, columns_ = covered.columns;
  for (int32_t strip_rows = 1; levels_.empty() || levels_.back().size() > 1;
       strip_rows *= kStrips) {
    std::vector<Node>& level = levels_.emplace_back();
    for (int32_t top = rows_.begin; top < rows_.end; top += kStrips * strip_rows)
      level.push_back({{top, strip_rows, columns_}, {}, {}});
  }
  if (params.rays) add_rays();
}

// Strips take turns by the best key that a cell of theirs could have. So the first single row to
// have its turn holds the best cell.
Best VoteMap::best() {
  if (params_.rays || levels_[0].empty()) return best_of_rays_;
  std::priority_queue<std::tuple<uint64_t, int, int32_t>> turns;  // key, level, number in the level
  for (int32_t level = int32_t(levels_.size()) - 1, index = 0;; --level) {
    Node& node = levels_[level][index];
    if (!node.counted()) add_cones(node, voters_, 1, threads_);
    for (int32_t strip = 0; strip < kStrips; ++strip) {
      const int32_t y = node.band.top + strip * node.band.strip_rows;
      const int32_t votes = node.most.strips[strip];
      if (y < rows_.end && votes >= params_.min_votes)
        turns.push({Best::of(params_, votes, 0, y).key, level, index * kStrips + strip});
    }
    if (turns.empty()) return {};
    Best bound;
    std::tie(bound.key, level, index) = turns.top();
    turns.pop();
    if (level > 0) continue;
    int32_t x = columns_.begin;
    while (at(x, rows_.begin + index) != bound.votes()) ++x;
    return Best::of(params_, bound.votes(), x, rows_.begin + index);
  }
}

void VoteMap::withdraw(std::vector<Voter>& voters) {
  const Voters leaving = {voters.data(), int32_t(voters.size()), voters_.radius};
  const Range rows = coverage_of(params_, leaving).rows;
  std::vector<Node*> nodes;
  for (std::vector<Node>& level : levels_) {
    for (Node& node : level) {
      if (node.counted() && node.band.rows().meets(rows)) nodes.push_back(&node);
    }
  }
  add_cones(nodes, leaving, -1);
}

void VoteMap::count_from(int32_t votes) {
  for (size_t level = levels_.size(); level-- > 0;) {
    std::vector<Node*> nodes;
    for (size_t i = 0; i < levels_[level].size(); ++i) {
      const bool needed = level + 1 == levels_.size() ||
                          levels_[level + 1][i / kStrips].most.strips[i % kStrips] >= votes;
      if (needed && !levels_[level][i].counted()) nodes.push_back(&levels_[level][i]);
    }
    add_cones(nodes, voters_, 1);
  }
}

void VoteMap::add_cones(const std::vector<Node*>& nodes, const Voters& voters,
                        int32_t weight) const {
  const double nanoseconds = kNanosecondsPerVoter * voters.count * double(nodes.size());
  const int workers = threads_for(threads_, nodes.size(), nanoseconds);
  parallel_for(nodes.size(), workers,
               [&](int64_t i, int) { add_cones(*nodes[i], voters, weight, threads_ / workers); });
}

void VoteMap::add_cones(Node& node, const Voters& voters, int32_t weight, int threads) const {
  constexpr int64_t kPortion = 4096;
  const Range near = voters.near(node.band.rows(), voters.radius);
  const int64_t count = near.end - near.begin, portions = divide_up(count, kPortion);
  const int workers = threads_for(threads, portions, kNanosecondsPerVoter * count);
  std::vector<BandColumn> steps(workers * (width() + 1));
  parallel_for(portions, workers, [&](int64_t portion, int worker) {
    const int64_t first = near.begin + portion * kPortion;
    const auto mark = DETPOST_DISPATCH(mark_spans);
    mark(node.band, voters.items + first, lesser(kPortion, near.end - first), weight,
         &steps[worker * (width() + 1)]);
  });
  node.votes.resize(width());
  for (size_t first = 0; first < steps.size(); first += width() + 1)
    DETPOST_DISPATCH(sum_steps)(&steps[first], width(), node.votes.data(), node.most);
}

// A ray crosses bands, so each thread votes into a map of its own.
void VoteMap::add_rays() {
  constexpr int64_t kVotersPerRow = 16;  // of each such map: then adding them up costs little
  const int64_t count = voters_.count;
  const double nanoseconds = double(count) * params_.width;  // about one for each column
  const int workers = threads_for(threads_, count / (kVotersPerRow * params_.height), nanoseconds);
  const size_t stride = width(), size = levels_[0].size() * stride;
  std::vector<BandColumn> maps(workers * size);
  parallel_for(count, workers, [&](int64_t index, int worker) {
    BandColumn* votes = &maps[worker * size];
    hough::walk_ray(params_, voters_.items[index], [=](uint32_t x, uint32_t y) {
      ++votes[y / kStrips * stride + x].strips[y % kStrips];
    });
  });
  for (Node& node : levels_[0]) {
    node.votes.resize(stride);
    for (size_t first = node.band.top / kStrips * stride; first < maps.size(); first += size) {
      for (size_t x = 0; x < stride; ++x) {
        for (int32_t strip = 0; strip < kStrips; ++strip)
          node.votes[x].strips[strip] += maps[first + x].strips[strip];
      }
    }
    for (int32_t x = 0; x < params_.width; ++x) {
      for (int32_t y = node.band.top; y < lesser(node.band.rows().end, params_.height); ++y)
        best_of_rays_.merge(Best::of(params_, node.votes[x].strips[y - node.band.top], x, y));
    }
  }
  levels_.resize(1);
}

}  // namespace detpost::cpu
