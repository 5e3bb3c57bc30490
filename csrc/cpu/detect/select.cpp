#include "cpu/detect/select.h"

#include "common/detect/score.h"
#include "cpu/detect/plane_sweep.h"
#include "cpu/simd.h"

DETPOST_TARGET_BEGIN
namespace {

constexpr int64_t kTileRows = 2048;  // their best values and classes stay in the L1 cache

// The highest value that is not NaN, or minus infinity. So it may be if it is under `floor`.
inline float highest(const float* values, int64_t count, float floor = -kInfinity) {
  float best = -kInfinity;
  if (count < kLanes) {
    for (int64_t i = 0; i < count; ++i) best = greater(best, values[i]);
    return best;
  }
  Floats bests = splat(best);
  for (int64_t i = 0; i < count; i += kLanes) {
    bests = higher(load<Floats>(values + std::min(i, count - kLanes)), bests);
  }
  return lane_bits(bests >= floor) ? highest_lane(bests) : -kInfinity;
}

// Calls `visit(i)` for each value of at least `floor`, in order, until it returns true.
template <class Visit>
inline void each_at_least(const float* values, int64_t count, float floor, Visit visit) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (uint32_t bits = lane_bits(load<Floats>(values + i) >= floor); bits;) {
      if (visit(i + pop_lowest(bits))) return;
    }
  }
  for (; i < count; ++i) {
    if (values[i] >= floor && visit(i)) return;
  }
}

// Raises `best` where one of the planes is higher, and notes which in `classes`. The next call's
// planes lie `ahead` bytes on. They are fetched meanwhile, as a plane is too short for the CPU to
// get into its stride.
template <int kPlanes>
inline void raise_best(const float* const* planes, int32_t first_class, int64_t count, float* best,
                       int32_t* classes, int64_t ahead) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Floats top = load<Floats>(best + i);
    Ints which = load<Ints>(classes + i);
    for (int plane = 0; plane < kPlanes; ++plane) {
      const Floats next = load<Floats>(planes[plane] + i);
      __builtin_prefetch(reinterpret_cast<const void*>(uintptr_t(planes[plane] + i) + ahead));
      which = next > top ? splat(first_class + plane) : which;
      top = higher(next, top);
    }
    store(top, best + i);
    store(which, classes + i);
  }
  for (; i < count; ++i) {
    for (int plane = 0; plane < kPlanes; ++plane) {
      if (planes[plane][i] > best[i]) best[i] = planes[plane][i], classes[i] = first_class + plane;
    }
  }
}

// The highest of some bytes, each with its sign bit flipped by `flip`.
inline uint8_t highest_byte(const uint8_t* bytes, int64_t count, uint8_t flip) {
  typedef uint8_t Bytes __attribute__((vector_size(16)));
  uint8_t best = 0;
  if (count < 16) {
    for (int64_t i = 0; i < count; ++i) best = greater<uint8_t>(best, bytes[i] ^ flip);
    return best;
  }
  Bytes bests = {};
  for (int64_t i = 0; i < count; i += 16)
    bests = higher(load<Bytes>(bytes + std::min(i, count - 16)) ^ flip, bests);
  uint8_t lanes[16];
  store(bests, lanes);
#pragma omp simd reduction(max : best)
  for (int i = 0; i < 16; ++i) best = lanes[i] > best ? lanes[i] : best;
  return best;
}

class Selector {
 public:
  Selector(const Head& head, const Level& level, int64_t image, float threshold,
           Buffer<float>& scratch, Buffer<Key>& keys)
      : head_(head),
        level_(level),
        view_(level.scores),
        image_(image),
        threshold_(threshold),
        floor_(raw_floor(head, threshold)),
        keys_(keys),
        tile_cells_(std::max<int64_t>(1, kTileRows / level.anchors_per_cell)) {
    const int64_t tile_rows = tile_cells_ * level.anchors_per_cell;
    best_ = scratch.room(2 * tile_rows + kPlanes * tile_cells_ + 2 * int64_t(head.classes));
    best_classes_ = reinterpret_cast<int32_t*>(best_ + tile_rows);
    planes_ = best_ + 2 * tile_rows;
    row_ = planes_ + kPlanes * tile_cells_;
    row_scores_ = row_ + head.classes;
  }

  void run(int64_t first_cell, int64_t last_cell) {
    const bool single =
        head_.classes == 1 && !level_.objectness && head_.activation != Activation::kSoftmax;
    const bool by_row = head_.activation == Activation::kSoftmax ||
                        (head_.classes > 1 && magnitude(view_.column) < magnitude(view_.cell));
    const bool bytes = (view_.dtype == Dtype::kUint8 || view_.dtype == Dtype::kInt8) &&
                       head_.activation != Activation::kSoftmax &&
                       (by_row ? view_.column : view_.cell) == 1;
    for (int64_t cell = first_cell; cell < last_cell; cell += tile_cells_) {
      const int64_t cells = std::min(tile_cells_, last_cell - cell);
      if (single && floor_ > -kInfinity && level_.anchors_per_cell > 1 && view_) {
        sparse_anchors(cell, cells);
      } else if (single && head_.activation == Activation::kNone) {
        single_class(cell, cells);
      } else if (bytes) {
        as_bytes(cell, cells, by_row);
      } else if (by_row) {
        row_by_row(cell, cells);
      } else {
        plane_by_plane(cell, cells);
      }
    }
  }

 private:
  static constexpr int kPlanes = 4;

  uint32_t row_of(const Place& place) const {
    return level_.first_row + uint32_t(place.cell) * level_.anchors_per_cell + place.anchor;
  }

  void single_class(int64_t first_cell, int64_t cells) {
    const uint32_t anchors = level_.anchors_per_cell;
    const float* scores = best_;
    if (!view_) {
      std::fill_n(best_, cells * anchors, 1.0f);
    } else if (anchors == 1) {
      scores = read_run(view_, Place{image_, first_cell, 0}.in(view_), view_.cell, cells, best_);
    } else {
      for (uint32_t anchor = 0; anchor < anchors; ++anchor) {
        const int64_t offset = Place{image_, first_cell, anchor}.in(view_);
        const float* plane = read_run(view_, offset, view_.cell, cells, planes_);
        for (int64_t i = 0; i < cells; ++i) best_[i * anchors + anchor] = plane[i];
      }
    }
    const uint32_t first = row_of({image_, first_cell, 0}), count = uint32_t(cells * anchors);
    Key* out = keys_.room(count);
    uint32_t passed = 0;
    for (uint32_t i = 0; i < count; ++i) {
      out[i] = make_key(scores[i], first + i);
      passed += scores[i] >= threshold_;
    }
    if (passed < count) {
      for (uint32_t i = 0, at = 0; i < count; ++i) {
        out[at] = out[i];
        at += scores[i] >= threshold_;
      }
    }
    keys_.grow(passed);
  }

  // For a single class with a plane for each anchor, where few values reach the floor. Those are
  // marked in the order of their rows, and then activated together.
  void sparse_anchors(int64_t first_cell, int64_t cells) {
    const uint32_t anchors = level_.anchors_per_cell,
                   words = uint32_t(divide_up(cells * anchors, 32));
    uint32_t* marks = reinterpret_cast<uint32_t*>(best_classes_);
    std::fill_n(marks, words, 0);
    for (uint32_t anchor = 0; anchor < anchors; ++anchor) {
      const int64_t offset = Place{image_, first_cell, anchor}.in(view_);
      const float* plane = read_run(view_, offset, view_.cell, cells, planes_);
      each_at_least(plane, cells, floor_, [&](int64_t i) {
        const int64_t row = i * anchors + anchor;
        marks[row / 32] |= 1u << row % 32, best_[row] = plane[i];
        return false;
      });
    }
    const uint32_t first = row_of({image_, first_cell, 0});
    Key* out = keys_.room(cells * anchors);
    uint32_t count = 0, passed = 0;
    for (uint32_t word = 0; word < words; ++word) {
      for (uint32_t bits = marks[word]; bits; ++count) {
        const uint32_t row = word * 32 + pop_lowest(bits);
        out[count] = first + row, best_[count] = best_[row];
      }
    }
    float* scores = best_;
    if (head_.activation == Activation::kSigmoid) {
      for (uint32_t i = 0; i < count; ++i) scores[i] = sigmoid(scores[i]);
    }
    for (uint32_t i = 0; i < count; ++i) {
      out[passed] = make_key(scores[i], uint32_t(out[i]));
      passed += scores[i] >= threshold_;
    }
    keys_.grow(passed);
  }

  // For scores whose classes are adjacent.
  void row_by_row(int64_t first_cell, int64_t cells) {
    const int64_t foreground = head_.last_class - head_.first_class;
    for (int64_t cell = first_cell; cell < first_cell + cells; ++cell) {
      for (uint32_t anchor = 0; anchor < level_.anchors_per_cell; ++anchor) {
        const Place place = {image_, cell, anchor};
        const float* raw = read_row(place);
        const float best = highest(raw + head_.first_class, foreground, floor_);
        if (best >= floor_) consider(place, best, -1, raw);
      }
    }
  }

  // For scores with a plane of cells for each class.
  void plane_by_plane(int64_t first_cell, int64_t cells) {
    const uint32_t anchors = level_.anchors_per_cell;
    const bool in_place = view_.dtype == Dtype::kFloat32 && view_.cell == 1;
    const int64_t ahead = in_place ? kPlanes * view_.column * int64_t(sizeof(float)) : 0;
    std::fill_n(best_, cells * anchors, -kInfinity);
    std::fill_n(best_classes_, cells * anchors, -1);
    for (uint32_t anchor = 0; anchor < anchors; ++anchor) {
      const int64_t offset = Place{image_, first_cell, anchor}.in(view_);
      for (uint32_t category = head_.first_class; category < head_.last_class;
           category += kPlanes) {
        const float* planes[kPlanes];
        // Past the end, repeat a plane: it cannot win twice.
        for (uint32_t i = 0; i < kPlanes; ++i) {
          planes[i] = category + i < head_.last_class
                          ? read_run(view_, offset + (category + i) * view_.column, view_.cell,
                                     cells, planes_ + i * cells)
                          : planes[0];
        }
        raise_best<kPlanes>(planes, category, cells, best_ + anchor * cells,
                            best_classes_ + anchor * cells, ahead);
      }
    }
    if (anchors == 1) {
      return each_at_least(best_, cells, floor_, [&](int64_t i) {
        consider({image_, first_cell + i, 0}, best_[i], best_classes_[i], nullptr);
        return false;
      });
    }
    for (int64_t i = 0; i < cells; ++i) {
      for (uint32_t anchor = 0; anchor < anchors; ++anchor) {
        const int64_t at = anchor * cells + i;
        if (best_[at] < floor_) continue;
        consider({image_, first_cell + i, anchor}, best_[at], best_classes_[at], nullptr);
      }
    }
  }

  // For 8-bit scores, whose order is that of their values. Only each row's highest is widened.
  void as_bytes(int64_t first_cell, int64_t cells, bool by_row) {
    const uint32_t anchors = level_.anchors_per_cell;
    const uint8_t flip = view_.dtype == Dtype::kInt8 ? 0x80 : 0;
    const int64_t foreground = head_.last_class - head_.first_class;
    uint8_t* __restrict tops = reinterpret_cast<uint8_t*>(planes_);
    for (uint32_t anchor = 0; anchor < anchors; ++anchor) {
      const uint8_t* bytes = view_.as<uint8_t>() + Place{image_, first_cell, anchor}.in(view_) +
                             head_.first_class * view_.column;
      if (by_row) {
        for (int64_t i = 0; i < cells; ++i)
          tops[i] = highest_byte(bytes + i * view_.cell, foreground, flip);
      } else {
        std::fill_n(tops, cells, 0);
        for (int64_t category = 0; category < foreground; ++category, bytes += view_.column) {
          for (int64_t i = 0; i < cells; ++i) tops[i] = greater<uint8_t>(tops[i], bytes[i] ^ flip);
        }
      }
      const View view = view_;
      float* best = best_ + anchor;
      for (int64_t i = 0; i < cells; ++i) best[i * anchors] = view.dequantised(tops[i] - flip);
    }
    each_at_least(best_, cells * anchors, floor_, [&](int64_t i) {
      consider({image_, first_cell + i / anchors, uint32_t(i % anchors)}, best_[i], -1, nullptr);
      return false;
    });
  }

  const float* read_row(const Place& place) {
    return read_run(view_, place.in(view_), view_.column, head_.classes, row_);
  }

  // Takes the candidates of a row whose highest raw value is `best`. Its class may be unknown
  // (-1), and the row may be unread (null).
  DETPOST_INLINE void consider(const Place& place, float best, int64_t best_class,
                               const float* raw) {
    RowTerms terms;
    terms.weight = row_weight(head_, level_, place);
    if (head_.activation == Activation::kSoftmax) sum_softmax(raw, terms);
    const float score = class_score(head_, best, terms);
    const uint32_t first = head_.first_class, position = row_of(place) * head_.classes;
    if (head_.multi_label) {
      if (none_can_pass(score, terms, threshold_)) return;
      return take_every_class(position, raw ? raw : read_row(place), terms);
    }
    if (!(score >= threshold_)) return;
    if (best_class < 0) {
      if (!raw) raw = read_row(place);
      each_at_least(raw + first, head_.last_class - first, best, [&](int64_t i) {
        best_class = first + i;
        return true;
      });
    }
    if (best_class >= 0) keys_.append(make_key(score, position + uint32_t(best_class)));
  }

  void sum_softmax(const float* raw, RowTerms& terms) {
    const float peak = terms.peak = highest(raw, head_.classes);
    float* out = row_scores_;
    for (int64_t i = 0, count = head_.classes; i < count; ++i) out[i] = softmax_term(raw[i], peak);
    terms.total = 0;
    for (uint32_t i = 0; i < head_.classes; ++i) terms.total += out[i];
  }

  // One copy for each activation, so that the loop is vectorised.
  template <Activation kActivation>
  void score_row(const float* raw, int64_t count, const RowTerms terms) {
    float* out = row_scores_;
    const bool mean = head_.geometric_mean;
    for (int64_t i = 0; i < count; ++i) out[i] = class_score(kActivation, mean, raw[i], terms);
  }

  // Where few classes reach the floor, only those are activated.
  bool take_few_classes(uint32_t position, const float* raw, const RowTerms& terms) {
    const uint32_t first = head_.first_class, count = head_.last_class - first;
    const float floor = floor_;
    uint32_t reaching = 0;
    for (size_t i = first; i < first + size_t(count); ++i) reaching += raw[i] >= floor;
    if (reaching > count / kLanes) return false;
    each_at_least(raw + first, count, floor, [&](int64_t i) {
      const float score = class_score(head_, raw[first + i], terms);
      if (score >= threshold_) keys_.append(make_key(score, position + first + uint32_t(i)));
      return false;
    });
    return true;
  }

  void take_every_class(uint32_t position, const float* raw, const RowTerms& terms) {
    const uint32_t first = head_.first_class, count = head_.last_class - first;
    if (head_.activation == Activation::kSigmoid && take_few_classes(position, raw, terms)) return;
    if (head_.activation == Activation::kNone) {
      score_row<Activation::kNone>(raw + first, count, terms);
    } else if (head_.activation == Activation::kSigmoid) {
      score_row<Activation::kSigmoid>(raw + first, count, terms);
    } else {
      score_row<Activation::kSoftmax>(raw + first, count, terms);
    }
    Key* out = keys_.room(count);
    size_t passed = 0;
    each_at_least(row_scores_, count, threshold_, [&](int64_t i) {
      out[passed++] = make_key(row_scores_[i], position + first + uint32_t(i));
      return false;
    });
    keys_.grow(passed);
  }

  const Head& head_;
  const Level& level_;
  const View& view_;
  const int64_t image_;
  const float threshold_, floor_;
  Buffer<Key>& keys_;
  const int64_t tile_cells_;
  float *best_, *planes_, *row_, *row_scores_;
  int32_t* best_classes_;
};

// A score that somewhat more than `top_n` rows are likely to reach, judged by a sample of a single
// class's values. Minus infinity if there is little to gain.
float likely_cut(const Head& head, const Level& level, int64_t image, int64_t first_cell,
                 int64_t last_cell, int64_t top_n) {
  constexpr int kSample = 1024;
  const int64_t cells = last_cell - first_cell, rows = cells * level.anchors_per_cell;
  const bool simple = head.classes == 1 && level.scores && !level.objectness && !head.peaks_only &&
                      head.activation != Activation::kSoftmax;
  if (!simple || rows < 4 * kSample || rows / 4 < top_n) return -kInfinity;
  float sample[kSample];
  for (uint32_t i = 0, anchor = 0; i < kSample; ++i) {
    const int64_t cell = first_cell + (cells * (i * 2654435769u) >> 32);  // by the golden ratio
    sample[i] =
        greater(-kInfinity, level.scores.value(Place{image, cell, anchor}.in(level.scores)));
    anchor = anchor + 1 < level.anchors_per_cell ? anchor + 1 : 0;
  }
  const double expected = double(top_n) * kSample / rows;
  float* cut = sample + int(expected + 2.5 * std::sqrt(expected) + 2);
  std::nth_element(sample, cut, sample + kSample, std::greater<>());
  return class_score(head, *cut, {});
}

}  // namespace

void select(const Head& head, const Level& level, int64_t image, const Rule& rule,
            SelectScratch& scratch, Buffer<Key>& keys) {
  const int64_t first = head.row_starts ? head.row_starts[image] : 0;
  const int64_t last = head.row_starts ? head.row_starts[image + 1] : level.cells;
  const size_t before = keys.size();
  const float cut = likely_cut(head, level, image, first, last, rule.top_n);
  if (cut > rule.score_threshold) {
    Selector(head, level, image, cut, scratch.floats, keys).run(first, last);
    if (int64_t(keys.size() - before) >= rule.top_n) return;
    keys.clear(), keys.grow(before);
  }
  if (!PlaneSweep(head, level, image, rule.score_threshold, scratch).run(first, last, keys))
    Selector(head, level, image, rule.score_threshold, scratch.floats, keys).run(first, last);
  if (!head.peaks_only) return;
  size_t peaks = before;
  for (size_t i = before; i < keys.size(); ++i) {
    const uint32_t position = position_of(keys[i]), row = position / head.classes;
    if (is_peak(level, place_of(level, image, row - level.first_row), position % head.classes))
      keys[peaks++] = keys[i];
  }
  keys.clear(), keys.grow(peaks);
}

DETPOST_TARGET_END
