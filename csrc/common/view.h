// Reading a network's output where it lies, in its own type and layout.
#pragma once

#include "common/portable.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>
#endif

namespace detpost {

// The order is that of VIEW_TYPES in detpost/backend/buffers.py.
enum class Dtype : int32_t {
  kFloat32,
  kFloat16,
  kBfloat16,
  kFloat64,
  kInt32,
  kInt64,
  kUint8,
  kInt8,
  kInt16,
  kUint16
};

DETPOST_INLINE float widen_float16(uint16_t bits) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(bits));
#else
  const uint32_t sign = uint32_t(bits & 0x8000) << 16;
  const uint32_t rest = uint32_t(bits & 0x7fff) << 13;
  const uint32_t normal = rest + (rest >= 0x0f800000 ? 0x70000000 : 0x38000000);
  const float denormal = float(bits & 0x3ff) * 0x1p-24f;
  return bit_cast<float>(sign | (rest < 0x00800000 ? bit_cast<uint32_t>(denormal) : normal));
#endif
}

DETPOST_INLINE float widen_bfloat16(uint16_t bits) { return bit_cast<float>(uint32_t(bits) << 16); }

// An array seen as (image, cell, anchor, column), with strides in elements. A row is one anchor of
// one cell. A stride of 0 repeats the array along that axis.
struct View {
  const void* data = nullptr;
  Dtype dtype = Dtype::kFloat32;
  int64_t image = 0, cell = 0, anchor = 0, column = 0;
  float zero_point = 0, scale = 1;  // of a quantised array; a scale is above 0

  DETPOST_INLINE explicit operator bool() const { return data != nullptr; }

  // The same table, from a later row and column on.
  View moved(int64_t rows, int64_t columns) const {
    constexpr int kSizes[] = {4, 2, 2, 8, 4, 8, 1, 1, 2, 2};  // of each Dtype
    View view = *this;
    if (data) view.data = as<char>() + (rows * anchor + columns * column) * kSizes[int(dtype)];
    return view;
  }

  template <class Stored>
  DETPOST_INLINE const Stored* as() const {
    return static_cast<const Stored*>(data);
  }

  // Reads `kCount` elements `step` apart. The type is looked at once, so the loads overlap.
  template <int kCount, class T>
  DETPOST_INLINE void load(int64_t offset, int64_t step, T* out) const {
    if (dtype == Dtype::kFloat32) {
      for (int i = 0; i < kCount; ++i) out[i] = T(as<float>()[offset + i * step]);
    } else if (dtype == Dtype::kFloat16) {
      for (int i = 0; i < kCount; ++i) out[i] = T(widen_float16(as<uint16_t>()[offset + i * step]));
    } else if (dtype == Dtype::kBfloat16) {
      for (int i = 0; i < kCount; ++i)
        out[i] = T(widen_bfloat16(as<uint16_t>()[offset + i * step]));
    } else {
      for (int i = 0; i < kCount; ++i) out[i] = T(as<double>()[offset + i * step]);
    }
  }

  // One element of a floating-point array.
  DETPOST_INLINE float number(int64_t offset) const {
    float value;
    load<1>(offset, 0, &value);
    return value;
  }

  DETPOST_INLINE float dequantised(int32_t stored) const {
    return (float(stored) - zero_point) * scale;
  }

  // As `load`, also for quantised arrays of 8 or 16 bits. From `count` on, it repeats the last.
  template <int kCount>
  DETPOST_INLINE void values(int64_t offset, int64_t step, int count, float* out) const {
    const auto read = [&](auto* stored, auto widen) {
      for (int i = 0; i < kCount; ++i) out[i] = widen(stored[offset + lesser(i, count - 1) * step]);
    };
    const auto dequantise = [&](int32_t stored) { return dequantised(stored); };
    if (dtype == Dtype::kFloat32) {
      read(as<float>(), [](float value) { return value; });
    } else if (dtype == Dtype::kFloat16) {
      read(as<uint16_t>(), [](uint16_t bits) { return widen_float16(bits); });
    } else if (dtype == Dtype::kBfloat16) {
      read(as<uint16_t>(), [](uint16_t bits) { return widen_bfloat16(bits); });
    } else if (dtype == Dtype::kFloat64) {
      read(as<double>(), [](double value) { return float(value); });
    } else if (dtype == Dtype::kUint8 || dtype == Dtype::kInt8) {
      const int32_t sign = dtype == Dtype::kInt8 ? 0x80 : 0;
      read(as<uint8_t>(), [&](int32_t bits) { return dequantise((bits ^ sign) - sign); });
    } else {
      const int32_t sign = dtype == Dtype::kInt16 ? 0x8000 : 0;
      read(as<uint16_t>(), [&](int32_t bits) { return dequantise((bits ^ sign) - sign); });
    }
  }

  // One element of a floating-point or quantised array.
  DETPOST_INLINE float value(int64_t offset) const {
    float result;
    values<1>(offset, 0, 1, &result);
    return result;
  }

  // One element of an array of int64, int32 or uint8.
  DETPOST_INLINE int64_t integer(int64_t offset) const {
    if (dtype == Dtype::kInt64) return as<int64_t>()[offset];
    return dtype == Dtype::kInt32 ? as<int32_t>()[offset] : as<uint8_t>()[offset];
  }

  // One element of either kind.
  DETPOST_INLINE double real(int64_t offset) const {
    if (dtype >= Dtype::kInt32) return double(integer(offset));
    return dtype == Dtype::kFloat64 ? as<double>()[offset] : number(offset);
  }
};

}  // namespace detpost
