// A team works on one object: a block of threads on the GPU, and one thread's loops on the CPU.
//
// Every member of a team runs the same code on the same values, and shares out these four loops.
// Each ends in a barrier, and gives all members its result.
//
//   each(count, visit)              visit(i), for every i below count
//   least(count, key)               the smallest key(i), a uint64
//   select(rows, columns, is, put)  put(rank, row, column) where is(row, column), ranked in raster
//                                   order; returns how many there are
//   sum(count, terms)               the sum of terms(i), each a Sums<N>
//
// A sum is taken in one order everywhere. Lane l adds the terms l, l + kLanes and so on. Then the
// lanes that are a multiple of 32 apart are added in turn, and those 32 sums by repeated halving.
#pragma once

#include "common/portable.h"

#ifdef __CUDACC__
#define DETPOST_UNROLL _Pragma("unroll")
#else
#define DETPOST_UNROLL _Pragma("GCC unroll 32")
#endif

namespace detpost::correspond {

constexpr int kLanes = 256;
constexpr int kLanesInRow = 32;

template <int kCount>
struct Sums {
  static constexpr int kSize = kCount;
  float values[kCount];

  DETPOST_INLINE float& operator[](int i) { return values[i]; }
  DETPOST_INLINE float operator[](int i) const { return values[i]; }
};

// Random bits for a counter: SplitMix64's output function. Nothing depends on an object's place
// in its batch.
DETPOST_INLINE uint64_t random_bits(uint64_t seed, uint64_t counter) {
  uint64_t bits = seed * 0xd1342543de82ef95 + (counter + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

DETPOST_INLINE int32_t random_below(uint64_t seed, uint64_t counter, int32_t count) {
  return int32_t((random_bits(seed, counter) >> 32) * uint64_t(count) >> 32);
}

// Item `i` of `wanted` from `count`: one at random from each of `wanted` equal stretches. An even
// step would pick one column from a mask of the wrong width.
DETPOST_INLINE int32_t spread_pick(uint64_t seed, int32_t i, int32_t wanted, int32_t count) {
  if (wanted == count) return i;
  const int32_t begin = int64_t(i) * count / wanted, end = int64_t(i + 1) * count / wanted;
  return begin + random_below(~seed, i, end - begin);
}

// Tukey's biweight, of a squared error as a share of the squared cut-off. 0 for NaN.
DETPOST_INLINE float closeness(float squared) { return squared < 1 ? 1 - squared : 0; }

}  // namespace detpost::correspond
