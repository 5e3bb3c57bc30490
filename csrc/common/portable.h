// What lets one header serve the host and the device.
#pragma once

#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define DETPOST_INLINE __host__ __device__ __forceinline__
#define DETPOST_OUTLINE DETPOST_INLINE  // a call would cost every kernel its registers
#define DETPOST_SIMD_LOOP
#ifdef __CUDA_ARCH__
#define DETPOST_ROLLED_LOOP _Pragma("unroll 1")
#else
#define DETPOST_ROLLED_LOOP
#endif
#else
#define DETPOST_INLINE inline __attribute__((always_inline))
#define DETPOST_OUTLINE __attribute__((noinline)) inline
#define DETPOST_ROLLED_LOOP
#define DETPOST_SIMD_LOOP _Pragma("omp simd")  // or GCC unrolls a short loop into branches
#endif

namespace detpost {

constexpr float kInfinity = __builtin_huge_valf();

template <class To, class From>
DETPOST_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(To));
  return to;
}

// Library minima and maxima treat NaN and -0.0 differently on each device. These return `a`
// unless `b` compares beyond it.
template <class T>
DETPOST_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}

template <class T>
DETPOST_INLINE T greater(T a, T b) {
  return b > a ? b : a;
}

template <class T>
DETPOST_INLINE T clamp(T value, T low, T high) {
  return greater(lesser(value, high), low);
}

template <class T>
DETPOST_INLINE T magnitude(T value) {
  return greater(value, -value);
}

// Each device's arithmetic gives a NaN another sign and payload. This makes them all NumPy's.
template <class T>
DETPOST_INLINE T one_nan(T value) {
  return value == value ? value : T(__builtin_nan(""));
}

template <class T>
DETPOST_INLINE bool is_finite(T value) {
  return value - value == T(0);
}

DETPOST_INLINE int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

// How many `values` pass a test that fails for all after the first to fail it.
template <class T, class Count, class Test>
DETPOST_INLINE Count count_leading(const T* values, Count count, Test test) {
  Count low = 0;
  while (low < count) {
    const Count middle = low + (count - low) / 2;
    if (test(values[middle])) {
      low = middle + 1;
    } else {
      count = middle;
    }
  }
  return low;
}

// How many of the sorted `values` are below `value`.
template <class T, class Count>
DETPOST_INLINE Count count_below(const T* values, Count count, T value) {
  return count_leading(values, count, [value](T other) { return other < value; });
}

}  // namespace detpost
