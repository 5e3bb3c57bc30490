// Vectors of the target's width, as GCC and Clang vector extensions.
#pragma once

#include "common/view.h"
#include "cpu/target.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

DETPOST_TARGET_BEGIN

#if defined(DETPOST_TARGET_AVX512)
constexpr int kLanes = 16;
#elif defined(DETPOST_TARGET_AVX2)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

typedef float Floats __attribute__((vector_size(4 * kLanes)));
typedef int32_t Ints __attribute__((vector_size(4 * kLanes)));  // a comparison gives -1 or 0
typedef float Four __attribute__((vector_size(16)));            // the sides of one box
typedef int32_t FourInts __attribute__((vector_size(16)));

template <class Vector, class T>
inline Vector load(const T* values) {
  Vector vector;
  memcpy(&vector, values, sizeof(vector));
  return vector;
}

template <class Vector, class T>
inline void store(Vector vector, T* values) {
  memcpy(values, &vector, sizeof(vector));
}

inline Floats splat(float value) { return value - Floats{}; }
inline Ints splat(int32_t value) { return value - Ints{}; }

// Lane by lane. NaN in `a` gives `b`. `lesser` and `greater` cannot serve: they are compiled
// without this target's instructions, and so cannot be handed its wide vectors.
template <class Vector>
inline Vector lower(Vector a, Vector b) {
  return a < b ? a : b;
}

template <class Vector>
inline Vector higher(Vector a, Vector b) {
  return a > b ? a : b;
}

// Bit i is set where lane i of a comparison holds.
inline uint32_t lane_bits(Ints holds) {
#if defined(DETPOST_TARGET_AVX512)
  return _mm512_movepi32_mask(__m512i(holds));
#elif defined(DETPOST_TARGET_AVX2)
  return _mm256_movemask_ps(__m256(holds));
#elif defined(__x86_64__)
  return _mm_movemask_ps(__m128(holds));
#else
  const Ints bits = holds & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

// The lanes hold no NaN.
inline float highest_lane(Floats values) {
  Four parts[kLanes / 4];
  memcpy(parts, &values, sizeof(values));
  Four top = parts[0];
  for (int i = 1; i < kLanes / 4; ++i) top = higher(parts[i], top);
  return greater(greater(top[0], top[1]), greater(top[2], top[3]));
}

// Clears the lowest set bit and returns its position.
inline int pop_lowest(uint32_t& bits) {
  const int position = __builtin_ctz(bits);
  bits &= bits - 1;
  return position;
}

inline void widen_float16s(const uint16_t* halves, int64_t count, float* out) {
  int64_t i = 0;
#ifndef DETPOST_TARGET_BASELINE
  for (; i + 8 <= count; i += 8) store(_mm256_cvtph_ps(load<__m128i>(halves + i)), out + i);
#endif
  for (; i < count; ++i) out[i] = widen_float16(halves[i]);
}

// `count` elements, `step` apart, as adjacent floats: where they lie if possible, else in `buffer`.
inline const float* read_run(const View& view, int64_t offset, int64_t step, int64_t count,
                             float* buffer) {
  if (view.dtype == Dtype::kFloat32) {
    const float* values = view.as<float>() + offset;
    if (step == 1) return values;
    for (int64_t i = 0; i < count; ++i) buffer[i] = values[i * step];
  } else if (step == 1 && view.dtype == Dtype::kFloat16) {
    widen_float16s(view.as<uint16_t>() + offset, count, buffer);
  } else if (view.dtype < Dtype::kInt32) {
    for (int64_t i = 0; i < count; ++i) buffer[i] = view.number(offset + i * step);
  } else {
    const auto dequantise = [&, own = view](auto* stored) {
      for (int64_t i = 0; i < count; ++i) buffer[i] = own.dequantised(stored[offset + i * step]);
    };
    if (view.dtype == Dtype::kUint8) dequantise(view.as<uint8_t>());
    if (view.dtype == Dtype::kInt8) dequantise(view.as<int8_t>());
    if (view.dtype == Dtype::kUint16) dequantise(view.as<uint16_t>());
    if (view.dtype == Dtype::kInt16) dequantise(view.as<int16_t>());
  }
  return buffer;
}

DETPOST_TARGET_END
