// Soft NMS, matrix NMS, fusion and finding suppressors on the CPU. Threads go across images.
#include "cpu/rescore/rescore.h"

#include <numeric>
#include <queue>
#include <utility>

#include "cpu/rescore/box_tree.h"
#include "cpu/rescore/neighbours.h"

DETPOST_TARGET_BEGIN
namespace {

void clear(const NewScores& out) {
  memset(out.values, NewScores::kNanByte, out.count * sizeof(float));
}

struct Turn {
  Key key;
  uint32_t row;
  bool operator<(const Turn& other) const { return key > other.key; }  // the best on top
};

// A row queues under the score that it had. If that has decayed by its turn, it queues again.
// False if a row that is not loaded, of which `beyond` is the best key, may be due a turn.
bool take_turns(const DecayParams& params, Neighbours& image, Key beyond) {
  const int64_t first = image.first;
  const float* given = params.rows.scores + first;
  std::vector<float> scores(given, given + image.count);
  for (uint32_t i = 0; i < image.count; ++i) image.enter(i, image.inners[i]);
  std::priority_queue<Turn> again;
  uint32_t next = 0;
  for (int64_t room = params.rows.rule.cap; room > 0;) {
    Turn turn = {next < image.count ? params.key(first + next, given[next]) : beyond, next};
    if (!again.empty() && turn < again.top()) {
      turn = again.top();
      again.pop();
    } else if (next++ == image.count) {
      return beyond == kNoKey;
    }
    if (image.retired(turn.row)) continue;
    const Key now = params.key(first + turn.row, scores[turn.row]);
    if (now != turn.key) {
      again.push({now, turn.row});
      continue;
    }
    params.out.set(first + turn.row, scores[turn.row]);
    --room;
    image.retire(turn.row);
    image.search(turn.row, [&](uint32_t other, double overlap) {
      scores[other] = decayed(scores[other], params.soft_factor(overlap));
      if (scores[other] < params.rows.rule.score_threshold) image.retire(other);
    });
  }
  return true;
}

// Visits every pair that intersects. It gives up, if it may, once they promise to be so many that a
// tree is faster. They grow with the square of the rows that have had their turn.
bool decay_by_neighbours(const DecayParams& params, Neighbours& image, bool may_give_up) {
  constexpr double kPairsForEachRow = 16, kSample = 256;
  int64_t pairs = 0;
  std::vector<float> compensate_ious(image.count);
  for (uint32_t i = 0; i < image.count; ++i) {
    float factor = 1, largest = 0;
    image.search(i, [&](uint32_t better, double overlap) {
      largest = greater(largest, float(overlap));
      factor = lesser(factor, params.matrix_factor(float(overlap), compensate_ious[better]));
      ++pairs;
    });
    if (may_give_up && pairs > kSample + kPairsForEachRow * i * i / image.count) return false;
    compensate_ious[i] = largest;
    image.enter(i, image.inners[i]);
    params.out.set(image.first + i, decayed(params.rows.scores[image.first + i], factor));
  }
  return true;
}

template <class Real>
void decay_by_trees(const DecayParams& params, int64_t image) {
  std::vector<int64_t> rows(params.rows.end(image) - params.rows.first(image));
  std::iota(rows.begin(), rows.end(), params.rows.first(image));
  const auto by_group = [&](int64_t a, int64_t b) {
    return params.rows.group(a) < params.rows.group(b);
  };
  std::stable_sort(rows.begin(), rows.end(), by_group);
  for (auto first = rows.begin(), last = first; first != rows.end(); first = last) {
    last = std::upper_bound(first, rows.end(), *first, by_group);
    BoxTree<Real>(params, &*first, last - first).write_scores();
  }
}

// A fused box moves a little with each member. With a margin, it is seldom entered again.
Bounds with_margin(const Bounds& inner) {
  const float dx = (inner.x2 - inner.x1) / 4, dy = (inner.y2 - inner.y1) / 4;
  return inner.empty() ? inner
                       : Bounds::of(inner.x1 - dx, inner.y1 - dy, inner.x2 + dx, inner.y2 + dy);
}

bool encloses(const Bounds& outer, const Bounds& inner) {
  return outer.x1 <= inner.x1 && outer.y1 <= inner.y1 && inner.x2 <= outer.x2 &&
         inner.y2 <= outer.y2;
}

// A cluster's shape and entered bounds take the place of its leader's.
void fuse_image(const FuseParams& params, Neighbours& image) {
  Buffer<Cluster> clusters;
  std::vector<uint32_t> cluster_of(image.count);
  for (uint32_t i = 0; i < image.count; ++i) {
    uint32_t best = kNoRow;
    double most = kApart;
    image.search(i, [&](uint32_t leader, double overlap) {
      if (is_better_match(leader, overlap, best, most)) best = leader, most = overlap;
    });
    if (!params.rows.exceeds(most)) {
      cluster_of[i] = uint32_t(clusters.size());
      clusters.append(Cluster::of(params, uint32_t(image.first + i)));
      image.enter(i, image.inners[i] = with_margin(image.inners[i]));
      continue;
    }
    double fused[kMostColumns];
    clusters[cluster_of[best]].add(params, uint32_t(image.first + i), fused);
    const Bounds inner = image.shapes.set(best, fused);
    if (!encloses(image.inners[best], inner))
      image.enter(best, image.inners[best] = with_margin(inner));
  }
  for (size_t i = 0; i < clusters.size(); ++i) clusters[i].write(params);
}

void find_suppressors_in(const SuppressorParams& params, Neighbours& image) {
  for (uint32_t i = 0; i < image.count; ++i) {
    const int64_t row = image.first + i;
    uint32_t best = kNoRow;
    params.overlaps[row] = 0;
    if (params.kept[row]) {
      image.enter(i, image.inners[i]);
    } else {
      image.search(i, [&](uint32_t kept, double overlap) {
        if (kept < best && params.suppresses(overlap, row))
          best = kept, params.overlaps[row] = overlap;
      });
    }
    params.suppressors[row] = best == kNoRow ? -1 : image.first + best;
  }
}

}  // namespace

void soft_nms(const DecayParams& params, Context& context) {
  clear(params.out);
  for_each_image(params.rows, context, [&](Neighbours& near, int64_t image) {
    for (int64_t window = params.first_window();; window *= DecayParams::kWindowGrowth) {
      near.load(params.rows, image, window);
      if (take_turns(params, near, params.key_at(near.first + near.count, params.rows.end(image))))
        break;
    }
  });
}

void matrix_nms(const DecayParams& params, Context& context) {
  clear(params.out);
  for_each_image(params.rows, context, [&](Neighbours& near, int64_t image) {
    near.load(params.rows, image);
    if (decay_by_neighbours(params, near, has_box_ranges(params.rows.spec))) return;
    params.rows.spec.wide ? decay_by_trees<double>(params, image)
                          : decay_by_trees<float>(params, image);
  });
}

void fuse(const FuseParams& params, Context& context) {
  clear(params.out);
  for_each_image(params.rows, context, [&](Neighbours& near, int64_t image) {
    near.load(params.rows, image);
    fuse_image(params, near);
  });
}

void find_suppressors(const SuppressorParams& params, Context& context) {
  const size_t listed = params.enclosing_boxes ? params.rows.count : 0;
  std::vector<uint32_t> heads(listed, kNoRow), links(listed);
  for_each_image(params.rows, context, [&](Neighbours& near, int64_t image) {
    near.load(params.rows, image);
    find_suppressors_in(params, near);
    if (!params.enclosing_boxes) return;
    // Backwards, so that a row's list is complete when it is reached.
    for (int64_t row = near.first + near.count; row-- > near.first;) {
      const int64_t kept = params.suppressors[row];
      if (kept >= 0) links[row] = std::exchange(heads[kept], uint32_t(row));
      write_enclosing_box(params, heads.data(), links.data(), row);
    }
  });
}

DETPOST_TARGET_END
