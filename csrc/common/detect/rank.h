// One 64-bit key orders candidates: by descending score, then by position in the input.
#pragma once

#include "common/portable.h"

namespace detpost {

using Key = uint64_t;

constexpr Key kNoKey = ~Key(0);  // after every candidate

// Smaller for a higher score. Not for NaN.
DETPOST_INLINE uint32_t descending_bits(float score) {
  const uint32_t bits = bit_cast<uint32_t>(score + 0.0f);  // -0.0 becomes 0.0
  return bits >> 31 ? bits : bits ^ 0x7fffffff;
}

// `position` is row * classes + class.
DETPOST_INLINE Key make_key(float score, uint32_t position) {
  return Key(descending_bits(score)) << 32 | position;
}

DETPOST_INLINE uint32_t position_of(Key key) { return uint32_t(key); }

DETPOST_INLINE Key with_position(Key key, uint32_t position) { return key >> 32 << 32 | position; }

DETPOST_INLINE float score_of(Key key) {
  const uint32_t bits = uint32_t(key >> 32);
  return bit_cast<float>(bits >> 31 ? bits : bits ^ 0x7fffffff);
}

}  // namespace detpost
