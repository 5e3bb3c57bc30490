// After greedy NMS: which kept box suppressed each of the others, and a box that covers them all.
#pragma once

#include "common/rescore/rows.h"

namespace detpost {

struct SuppressorParams {
  RankedRows rows;
  const uint8_t* kept;
  const double* thresholds;  // of each row, or null if all have the rule's
  int64_t* suppressors;      // out: the best kept row that suppresses each row, or -1
  double* overlaps;          // out: with that row, or 0
  void* enclosing_boxes;     // out, or null: each box, grown over those that it suppressed

  DETPOST_INLINE bool suppresses(double overlap, int64_t row) const {
    return thresholds ? rows.rule.suppresses(overlap, thresholds[row]) : rows.exceeds(overlap);
  }
};

// The smallest rectangle around some boxes whose sides run like those of the first: upright, at its
// angle, or along a quad's longest edge. The order of the others does not matter. The boxes must be
// in a result's form: corners, or angles in clockwise degrees.
class EnclosingBox {
 public:
  DETPOST_INLINE EnclosingBox(const RankedRows& rows, int64_t row)
      : columns_(columns_of(rows.spec)) {
    rows.load_box(row, own_);
    if (columns_ != 4) x_ = own_[0], y_ = own_[1];
    if (columns_ == 5) {
      const Direction direction = direction_of(own_[4]);
      dx_ = direction.cosine, dy_ = direction.sine;
    }
    double longest = 0;
    for (int i = 0; i < 8 && columns_ == 8; i += 2) {
      const double dx = own_[(i + 2) % 8] - own_[i], dy = own_[(i + 3) % 8] - own_[i + 1];
      if (dx * dx + dy * dy <= longest) continue;
      longest = dx * dx + dy * dy;
      const double scale = greater(magnitude(dx), magnitude(dy));  // keeps upright edges exact
      dx_ = dx / scale, dy_ = dy / scale;
    }
    add(rows, row);
  }

  DETPOST_INLINE void add(const RankedRows& rows, int64_t row) {
    double box[kMostColumns];
    rows.load_box(row, box);
    if (columns_ == 5) {
      const Rotated::Shape shape = Rotated::shape(box);
      for (int corner = 0; corner < 4; ++corner) {
        const double u = corner & 1 ? shape.half_width : -shape.half_width;
        const double v = corner & 2 ? shape.half_height : -shape.half_height;
        reach(shape.x + (u * shape.cosine - v * shape.sine),
              shape.y + (u * shape.sine + v * shape.cosine));
      }
    } else {
      for (int i = 0; i < columns_; i += 2) reach(box[i], box[i + 1]);
    }
    ++boxes_;
  }

  // A box that is alone stays as it was.
  DETPOST_INLINE void write(const SuppressorParams& params, int64_t row) const {
    double box[kMostColumns] = {u1_, v1_, u2_, v2_};
    if (columns_ == 5) {
      place((u1_ + u2_) / 2, (v1_ + v2_) / 2, box);
      box[2] = u2_ - u1_, box[3] = v2_ - v1_, box[4] = own_[4];
    } else if (columns_ == 8) {
      place(u1_, v1_, box), place(u2_, v1_, box + 2);
      place(u2_, v2_, box + 4), place(u1_, v2_, box + 6);
    }
    params.rows.store_box(boxes_ > 1 ? box : own_, params.enclosing_boxes, row);
  }

 private:
  DETPOST_INLINE void reach(double x, double y) {
    // Adding 0.0 leaves no -0.0, which would make the extremes depend on the order.
    const double u = (x - x_) * dx_ + (y - y_) * dy_ + 0.0;
    const double v = (y - y_) * dx_ - (x - x_) * dy_ + 0.0;
    u1_ = lesser(u1_, u), u2_ = greater(u2_, u), v1_ = lesser(v1_, v), v2_ = greater(v2_, v);
  }

  DETPOST_INLINE void place(double u, double v, double* point) const {
    const double square = dx_ * dx_ + dy_ * dy_;
    point[0] = x_ + (u * dx_ - v * dy_) / square, point[1] = y_ + (u * dy_ + v * dx_) / square;
  }

  int columns_, boxes_ = 0;
  double own_[kMostColumns];
  double x_ = 0, y_ = 0, dx_ = 1, dy_ = 0;  // the frame's origin and first axis
  double u1_ = kInfinity, v1_ = kInfinity, u2_ = -kInfinity, v2_ = -kInfinity;
};

// The rows that one kept row suppressed form a list: `heads` has its first, and `links` the next.
DETPOST_INLINE void write_enclosing_box(const SuppressorParams& params, const uint32_t* heads,
                                        const uint32_t* links, int64_t row) {
  EnclosingBox enclosing_box(params.rows, row);
  for (uint32_t other = heads[row]; other != kNoRow; other = links[other]) {
    enclosing_box.add(params.rows, other);
  }
  enclosing_box.write(params, row);
}

namespace cuda {
void find_suppressors(const SuppressorParams& params, Context& context);
}

}  // namespace detpost
