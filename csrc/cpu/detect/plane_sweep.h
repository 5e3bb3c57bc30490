// Selecting from scores with a plane of cells for each class, of which few reach the threshold.
// The planes are only compared with its raw value, in the order of memory. What reaches it, a hit,
// is put in the order of the rows afterwards.
#pragma once

#include <algorithm>

#include "common/detect/score.h"
#include "cpu/detect/select.h"
#include "cpu/simd.h"

DETPOST_TARGET_BEGIN

class PlaneSweep {
 public:
  PlaneSweep(const Head& head, const Level& level, int64_t image, float threshold,
             SelectScratch& scratch)
      : head_(head),
        level_(level),
        view_(level.scores),
        image_(image),
        threshold_(threshold),
        floor_(raw_floor(head, threshold)),
        scratch_(scratch) {}

  // False, with nothing appended, for other scores or if too many are hits.
  bool run(int64_t first_cell, int64_t last_cell, Buffer<Key>& keys) {
    if (head_.classes == 1 || magnitude(view_.column) < magnitude(view_.cell) ||
        !(floor_ > -kInfinity) || last_cell - first_cell < kStretch)
      return false;
    const bool bytes =
        (view_.dtype == Dtype::kUint8 || view_.dtype == Dtype::kInt8) && view_.cell == 1;
    if (!(bytes ? sweep(ByteTest(view_, floor_), first_cell, last_cell)
                : sweep(FloatTest{view_, floor_}, first_cell, last_cell)))
      return false;
    take(scratch_.hits.next(scratch_.hits.remaining()), keys);
    return true;
  }

 private:
  static constexpr int kStretch = 64;  // values that are tested together
  // Reading four places at once takes RetinaNet's 64 MB of scores from 3.1 ms to 2.1 on a Zen core.
  static constexpr int kStreams = 4;
  static constexpr int64_t kPiece = 1024;   // of a plane; widened, it stays in the L1 cache
  static constexpr int kValuesPerHit = 64;  // with more hits, sorting them costs what this saves

  struct FloatTest {
    const View& view;
    float floor;

    const float* read(int64_t offset, int64_t count, float* buffer) const {
      return read_run(view, offset, view.cell, count, buffer);
    }
    float raw(float value) const { return value; }

    // A bit for each hit of a stretch.
    DETPOST_INLINE uint64_t hits(const float* values) const {
      Floats tops[2] = {splat(-kInfinity), splat(-kInfinity)};
      for (int i = 0; i < kStretch / kLanes; ++i)
        tops[i % 2] = higher(load<Floats>(values + i * kLanes), tops[i % 2]);
      if (__builtin_expect(!lane_bits(higher(tops[0], tops[1]) >= floor), 1)) return 0;
      uint64_t bits = 0;
      for (int at = 0; at < kStretch; at += kLanes)
        bits |= uint64_t(lane_bits(load<Floats>(values + at) >= floor)) << at;
      return bits;
    }
  };

  // With its sign bit flipped, an int8 is in the order of a uint8.
  struct ByteTest {
    typedef uint8_t Bytes __attribute__((vector_size(4 * kLanes)));
    const View& view;
    uint8_t flip, floor = 0;  // the first byte to reach the raw floor, or else the last

    ByteTest(const View& view, float lowest)
        : view(view), flip(view.dtype == Dtype::kInt8 ? 0x80 : 0) {
      for (int step = 128; step; step /= 2)
        floor += view.dequantised(floor + step - 1 - flip) < lowest ? step : 0;
    }
    const uint8_t* read(int64_t offset, int64_t, float*) const {
      return view.as<uint8_t>() + offset;
    }
    float raw(uint8_t byte) const { return view.dequantised((byte ^ flip) - flip); }

    DETPOST_INLINE uint64_t hits(const uint8_t* bytes) const {
      uint64_t words[kStretch / 8], bits = 0;
      Ints any = {};
      for (int at = 0; at < kStretch; at += 4 * kLanes) {
        const Ints reach = Ints((load<Bytes>(bytes + at) ^ flip) >= floor);
        any |= reach, store(reach, words + at / 8);
      }
      if (__builtin_expect(!lane_bits(any != 0), 1)) return 0;
      for (int i = 0; i < kStretch / 8; ++i)  // The product has a bit of each byte in its last.
        bits |= (words[i] & 0x8040201008040201) * 0x0101010101010101 >> 56 << 8 * i;
      return bits;
    }
  };

  // A hit is a position and then a raw value, so that a Ranking sorts hits by their positions.
  static uint32_t position_of_hit(Key hit) { return uint32_t(hit >> 32); }
  static float raw_of(Key hit) { return bit_cast<float>(uint32_t(hit)); }

  template <class Test>
  bool sweep(const Test test, int64_t first_cell, int64_t last_cell) {
    const uint32_t anchors = level_.anchors_per_cell, per_cell = anchors * head_.classes;
    const int64_t foreground = head_.last_class - head_.first_class, planes = anchors * foreground;
    const int64_t apart = divide_up(planes, kStreams),
                  most = (last_cell - first_cell) * planes / kValuesPerHit;
    const bool in_place =
        view_.cell == 1 && (view_.dtype == Dtype::kFloat32 || std::is_same_v<Test, ByteTest>);
    const int64_t piece = in_place ? 8 * kPiece : kPiece;
    float* buffers = scratch_.floats.room(kStreams * kPiece);
    Buffer<Key>& hits = scratch_.hits.restart();
    for (int64_t plane = 0; plane < apart; ++plane) {
      for (int64_t cell = first_cell; cell < last_cell; cell += piece) {
        const int64_t count = std::min(piece, last_cell - cell);
        decltype(test.read(0, 0, buffers)) values[kStreams];
        uint32_t positions[kStreams];
        int streams = 0;
        for (int64_t own = plane; own < planes; own += apart, ++streams) {
          const Place place = {image_, cell, uint32_t(own / foreground)};
          const uint32_t category = head_.first_class + uint32_t(own % foreground);
          values[streams] = test.read(place.in(view_) + category * view_.column, count,
                                      buffers + streams * kPiece);
          positions[streams] = (level_.first_row + place.anchor) * head_.classes +
                               uint32_t(cell) * per_cell + category;
        }
        Key *const start = hits.room(streams * count), *out = start;
        const auto note = [&](int stream, int64_t i) {
          *out++ = Key(positions[stream] + uint32_t(i) * per_cell) << 32 |
                   bit_cast<uint32_t>(test.raw(values[stream][i]));
        };
        for (int64_t done = 0; done < count && count >= kStretch; done += kStretch) {
          const int64_t at = std::min(done, count - kStretch);  // The last overlaps the one before.
          for (int stream = 0; stream < streams; ++stream) {
            for (uint64_t bits = test.hits(values[stream] + at) >> (done - at); bits;
                 bits &= bits - 1)
              note(stream, done + __builtin_ctzll(bits));
          }
        }
        for (int stream = 0; stream < streams && count < kStretch; ++stream) {
          for (int64_t i = 0; i < count; ++i) {
            if (test.raw(values[stream][i]) >= floor_) note(stream, i);
          }
        }
        hits.grow(out - start);
        if (int64_t(hits.size()) > most) return false;
      }
    }
    return true;
  }

  // The hits are in the order of their positions.
  void take(const Ranking::Run& hits, Buffer<Key>& keys) const {
    Key* out = keys.room(hits.count);
    const uint32_t classes = head_.classes;
    size_t count = head_.multi_label ? hits.count : 0, passed = 0;
    std::copy_n(hits.keys, count, out);
    for (size_t i = count, end = 0; i < hits.count; ++i) {  // each row's best
      const uint32_t position = position_of_hit(hits.keys[i]);
      if (position >= end) {
        end = size_t(position / classes + 1) * classes, out[count++] = hits.keys[i];
      } else if (raw_of(hits.keys[i]) > raw_of(out[count - 1])) {
        out[count - 1] = hits.keys[i];
      }
    }
    constexpr size_t kAtOnce = 256;
    for (size_t first = 0; first < count; first += kAtOnce) {
      const size_t size = std::min(kAtOnce, count - first);
      float scores[kAtOnce];
      for (size_t i = 0; i < size; ++i) scores[i] = raw_of(out[first + i]);
      if (head_.activation == Activation::kSigmoid) {
        for (size_t i = 0; i < size; ++i) scores[i] = sigmoid(scores[i]);
      }
      for (size_t i = 0; i < size; ++i) {
        const uint32_t position = position_of_hit(out[first + i]);
        RowTerms terms;
        if (level_.objectness) {
          const uint32_t row = position / classes - level_.first_row;
          terms.weight = row_weight(head_, level_, place_of(level_, image_, row));
        }
        const float score = class_score(Activation::kNone, head_.geometric_mean, scores[i], terms);
        out[passed] = make_key(score, position);
        passed += score >= threshold_;
      }
    }
    keys.grow(passed);
  }

  const Head& head_;
  const Level& level_;
  const View& view_;
  const int64_t image_;
  const float threshold_, floor_;
  SelectScratch& scratch_;
};

DETPOST_TARGET_END
