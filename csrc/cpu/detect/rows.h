// Rows of a result, held by the thread that found them until the result has its size.
#pragma once

#include "common/detect/engine.h"
#include "cpu/buffer.h"

namespace detpost::cpu {

class HeldRows {
 public:
  void clear() { boxes_.clear(), scores_.clear(), labels_.clear(), sources_.clear(); }

  // Adds rows for the caller to write, numbered from 0. Valid until the next call.
  Output add(size_t count, size_t box_bytes) {
    box_bytes_ = box_bytes;
    const Output added = {boxes_.room(count * box_bytes), scores_.room(count), labels_.room(count),
                          nullptr, sources_.room(count)};
    boxes_.grow(count * box_bytes), scores_.grow(count), labels_.grow(count), sources_.grow(count);
    return added;
  }

  size_t size() const { return scores_.size(); }

  // Copies `count` rows of an image, from `first` on, to the rows from `to` on.
  void copy(size_t first, size_t count, int64_t image, const Output& out, int64_t to) const {
    std::copy_n(sources_.data() + first, count, out.source_index + to);
    if (!out.boxes) return;
    std::copy_n(boxes_.data() + first * box_bytes_, count * box_bytes_,
                static_cast<char*>(out.boxes) + to * box_bytes_);
    std::copy_n(scores_.data() + first, count, out.scores + to);
    std::copy_n(labels_.data() + first, count, out.labels + to);
    if (out.image_index) std::fill_n(out.image_index + to, count, image);
  }

 private:
  Buffer<char> boxes_;
  Buffer<float> scores_;
  Buffer<int64_t> labels_, sources_;
  size_t box_bytes_ = 0;
};

}  // namespace detpost::cpu
