#include "cpu/match/overlaps.h"

#include <algorithm>
#include <cmath>

#include "common/overlap/geometry.h"

namespace detpost::cpu {
namespace {

template <class G>
class BoxOverlap : public Overlap {
 public:
  BoxOverlap(const double* detections, const double* objects, double offset)
      : boxes_{detections, objects}, offset_(offset) {}

  double between(int64_t detection, int64_t object, bool crowd) const override {
    const auto a = shape(kDetections, detection), b = shape(kObjects, object);
    const double common = G::intersection(a, b, offset_);
    if (!(common > 0)) return 0;
    const double area = G::area(a, offset_);
    return common / (crowd ? area : area + G::area(b, offset_) - common);
  }

  bool has_extents() const override { return true; }

  Extent extent(Side side, int64_t row) const override {
    const auto box = shape(side, row);
    const double area = G::area(box, offset_);
    if (!is_finite(area)) return {Bounds::nowhere(), 0};
    return {G::inner_bounds(box, offset_, 0), search_area(area)};
  }

 private:
  typename G::Shape shape(Side side, int64_t row) const {
    const double* box = boxes_[side] + row * G::kColumns;
    const double no_area[G::kColumns] = {0, 0, -1, -1};
    double zero = 0;
    for (int i = 0; i < G::kColumns; ++i) zero *= box[i];
    return G::shape(zero == 0 ? box : no_area);
  }

  const double* boxes_[2];
  double offset_;
};

class ListedOverlap : public Overlap {
 public:
  ListedOverlap(const int64_t* offsets, const int64_t* objects, const double* values)
      : offsets_(offsets), objects_(objects), values_(values) {}

  double between(int64_t detection, int64_t object, bool) const override {
    const int64_t* end = objects_ + offsets_[detection + 1];
    const int64_t* at = std::lower_bound(objects_ + offsets_[detection], end, object);
    return at != end && *at == object ? values_[at - objects_] : NAN;
  }

 private:
  const int64_t *offsets_, *objects_;
  const double* values_;
};

}  // namespace

std::unique_ptr<Overlap> box_overlap(const double* detections, const double* objects, int columns,
                                     double offset) {
  if (columns == 8) return std::make_unique<BoxOverlap<Quad>>(detections, objects, 0);
  if (columns == 5) return std::make_unique<BoxOverlap<Rotated>>(detections, objects, 0);
  return std::make_unique<BoxOverlap<Upright<double>>>(detections, objects, offset);
}

std::unique_ptr<Overlap> listed_overlap(const int64_t* offsets, const int64_t* objects,
                                        const double* values) {
  return std::make_unique<ListedOverlap>(offsets, objects, values);
}

}  // namespace detpost::cpu
