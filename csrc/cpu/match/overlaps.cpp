#include "cpu/match/overlaps.h"

#include <algorithm>
#include <cmath>

#include "cpu/threads.h"

namespace detpost::cpu {
namespace {

template <class G>
class BoxOverlap : public Overlap {
 public:
  explicit BoxOverlap(const BoxSides& boxes) : boxes_(boxes) {}

  double between(int64_t detection, int64_t object, bool crowd, double) const override {
    return boxes_.overlap<G>(detection, object, crowd);
  }

  bool has_extents() const override { return true; }

  Extent extent(Side side, int64_t row) const override {
    const auto box = BoxSides::shape<G>(side == kObjects ? boxes_.objects : boxes_.detections, row);
    const double area = content<G>(box, boxes_.offset);
    if (!is_finite(area)) return {Bounds::nowhere(), 0};
    return {G::inner_bounds(box, boxes_.offset, 0), search_area(area)};
  }

 private:
  BoxSides boxes_;
};

class MaskOverlap : public Overlap {
 public:
  MaskOverlap(const Masks& detections, const Masks& objects, int threads)
      : masks_{detections, objects} {
    for (const Side side : {kDetections, kObjects}) {
      const Masks& masks = masks_[side];
      spans_[side].resize(masks.count);
      parallel_for(masks.count, threads_for(threads, masks.count, masks.offsets[masks.count]),
                   [&](int64_t row, int) { spans_[side][row] = span_of(masks, row); });
    }
  }

  double between(int64_t detection, int64_t object, bool crowd, double least) const override {
    const Span &a = spans_[kDetections][detection], &b = spans_[kObjects][object];
    const auto share = [&](int64_t common) {
      return double(common) / double(crowd ? a.area : a.area + b.area - common);
    };
    const int64_t most =
        std::min({a.area, b.area, lesser(a.end, b.end) - greater(a.first, b.first)});
    if (most <= 0 || share(most) < least) return 0;

    Cursor one(masks_[kDetections], detection), other(masks_[kObjects], object);
    int64_t common = 0;
    for (bool more = one.next() && other.next(); more;
         more = one.end <= other.end ? one.next() : other.next()) {
      common += greater<int64_t>(lesser(one.end, other.end) - greater(one.first, other.first), 0);
    }
    return share(common);
  }

  bool has_extents() const override { return true; }

  // Its columns. Its rows would take a division for each run.
  Extent extent(Side side, int64_t row) const override {
    const Span& span = spans_[side][row];
    if (span.area == 0) return {Bounds::nowhere(), 0};
    const double height = double(greater<int64_t>(masks_[side].heights[row], 1));
    return {Bounds::of(span.first / height, 0.0, span.end / height, 1.0), float(span.area)};
  }

 private:
  struct Span {
    int64_t first, end, area;  // in pixels, column by column
  };

  // Goes through the runs that are set.
  struct Cursor {
    const uint32_t *at, *stop;
    int64_t first = 0, end = 0;

    Cursor(const Masks& masks, int64_t row)
        : at(masks.runs + masks.offsets[row]), stop(masks.runs + masks.offsets[row + 1]) {}

    bool next() {
      if (stop - at < 2) return false;
      first = end + at[0], end = first + at[1];
      at += 2;
      return true;
    }
  };

  static Span span_of(const Masks& masks, int64_t row) {
    const uint32_t* runs = masks.runs + masks.offsets[row];
    const int64_t pairs = (masks.offsets[row + 1] - masks.offsets[row]) / 2;
    uint32_t gaps = 0, area = 0;  // a frame has under 2^32 pixels
    for (int64_t i = 0; i < pairs; ++i) gaps += runs[2 * i], area += runs[2 * i + 1];
    return {pairs ? runs[0] : 0, int64_t(gaps) + area, area};
  }

  Masks masks_[2];
  std::vector<Span> spans_[2];
};

class KeypointOverlap : public Overlap {
 public:
  explicit KeypointOverlap(const Skeletons& skeletons) : all_(skeletons) {}

  double between(int64_t detection, int64_t object, bool, double least) const override {
    const float* points = all_.detections + detection * all_.points * 3;
    const double* true_points = all_.objects + object * all_.points * 3;
    const double area = all_.areas[object] + 0x1p-52;
    if (is_surely_below(least, points, true_points, area)) return 0;
    double sum = 0;
    const auto add = [&](int64_t k, double dx, double dy) {
      const double spread = 2 * all_.sigmas[k], squared = dx * dx + dy * dy;
      // Further off, or at NaN, a point adds less than the sum's rounding.
      if (squared < 80 * spread * spread * area) {
        sum += std::exp(-(squared / (spread * spread) / area / 2));
      }
    };
    int64_t labelled = 0;
    for (int64_t k = 0; k < all_.points; ++k) {
      const double* truth = true_points + 3 * k;
      if (truth[2] > 0) ++labelled, add(k, points[3 * k] - truth[0], points[3 * k + 1] - truth[1]);
    }
    if (labelled) return sum / double(labelled);

    const double* box = all_.boxes + object * 4;
    const auto outside = [box](double value, int axis) {
      const double size = box[axis + 2] - box[axis];
      return greater(box[axis] - size - value, 0.0) + greater(value - box[axis + 2] - size, 0.0);
    };
    for (int64_t k = 0; k < all_.points; ++k) {
      add(k, outside(points[3 * k], 0), outside(points[3 * k + 1], 1));
    }
    return sum / double(all_.points);
  }

 private:
  // Most pairs are of different people, and need no exponential.
  bool is_surely_below(double least, const float* points, const double* truth, double area) const {
    int64_t labelled = 0, near = 0;
    for (int64_t k = 0; k < all_.points; ++k, points += 3, truth += 3) {
      const double dx = points[0] - truth[0], dy = points[1] - truth[1];
      labelled += truth[2] > 0;
      near += (truth[2] > 0) & (dx * dx + dy * dy < 16 * all_.sigmas[k] * all_.sigmas[k] * area);
    }
    constexpr double kMostIfFar = 0.14;  // over exp(-2)
    return near + kMostIfFar * (labelled - near) < least * labelled;
  }

  Skeletons all_;
};

class ListedOverlap : public Overlap {
 public:
  ListedOverlap(const int64_t* offsets, const int64_t* objects, const double* values)
      : offsets_(offsets), objects_(objects), values_(values) {}

  double between(int64_t detection, int64_t object, bool, double) const override {
    const int64_t* end = objects_ + offsets_[detection + 1];
    const int64_t* at = std::lower_bound(objects_ + offsets_[detection], end, object);
    return at != end && *at == object ? values_[at - objects_] : NAN;
  }

 private:
  const int64_t *offsets_, *objects_;
  const double* values_;
};

}  // namespace

std::unique_ptr<Overlap> box_overlap(const BoxSides& boxes) {
  return boxes.with_geometry([&](auto geometry) -> std::unique_ptr<Overlap> {
    return std::make_unique<BoxOverlap<decltype(geometry)>>(boxes);
  });
}

std::unique_ptr<Overlap> mask_overlap(const Masks& detections, const Masks& objects, int threads) {
  return std::make_unique<MaskOverlap>(detections, objects, threads);
}

std::unique_ptr<Overlap> keypoint_overlap(const Skeletons& skeletons) {
  return std::make_unique<KeypointOverlap>(skeletons);
}

std::unique_ptr<Overlap> listed_overlap(const int64_t* offsets, const int64_t* objects,
                                        const double* values) {
  return std::make_unique<ListedOverlap>(offsets, objects, values);
}

}  // namespace detpost::cpu
