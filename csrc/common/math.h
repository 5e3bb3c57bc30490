// Elementary functions from +, -, *, / and sqrt alone, which round alike on every device.
#pragma once

#include <cmath>

#include "common/portable.h"

namespace detpost {

constexpr double kPi = 3.14159265358979323846;

// Past these, `exponential` is 0 or infinite.
constexpr float kLowestExponent = -104, kHighestExponent = 89;

// For an x between those, or NaN.
DETPOST_INLINE float exponential_in_range(float x) {
  constexpr float kRounder = 0x1.8p23f;  // adding it leaves the nearest integer in the low bits
  const float shifted = x * 1.44269504f + kRounder;
  const float twos = shifted - kRounder;
  const float r = (x - twos * 0x1.62e4p-1f) - twos * 0x1.7f7d1cp-20f;  // log 2 in two parts
  float tail = 1.0f / 5040;
  tail = tail * r + 1.0f / 720;
  tail = tail * r + 1.0f / 120;
  tail = tail * r + 1.0f / 24;
  tail = tail * r + 1.0f / 6;
  tail = tail * r + 0.5f;
  // Two factors, because 2^twos alone may be outside float32.
  const uint32_t biased = bit_cast<uint32_t>(shifted) - bit_cast<uint32_t>(kRounder) + 2 * 127;
  const uint32_t half = biased >> 1;
  return (1.0f + (r + r * r * tail)) * bit_cast<float>(half << 23) *
         bit_cast<float>((biased - half) << 23);
}

// Within 2 ulp. Free of branches, so that loops over it are vectorised.
DETPOST_INLINE float exponential(float x) {
  return exponential_in_range(clamp(x, kLowestExponent, kHighestExponent));
}

// Within 2 ulp. The quotient is taken in float64, which saves two roundings.
DETPOST_INLINE float sigmoid(float x) {
  const double small = exponential(-magnitude(x));
  return float((x < 0 ? small : 1.0) / (1.0 + small));
}

struct Direction {
  double cosine, sine;
};

// For any finite angle. Exact at multiples of 90 degrees.
DETPOST_INLINE Direction direction_of(double degrees) {
  if (magnitude(degrees) > 1e9) degrees = fmod(degrees, 360.0);  // fmod never rounds
  const int quarters = int(degrees * (1.0 / 90) + (degrees < 0 ? -0.5 : 0.5));
  const double x = (degrees - 90.0 * quarters) * (kPi / 180), square = x * x;
  double cosine = 1, sine = 1;
  constexpr double kCosineSteps[] = {1. / 240, 1. / 182, 1. / 132, 1. / 90,
                                     1. / 56,  1. / 30,  1. / 12,  1. / 2};
  constexpr double kSineSteps[] = {1. / 272, 1. / 210, 1. / 156, 1. / 110,
                                   1. / 72,  1. / 42,  1. / 20,  1. / 6};
  for (int term = 0; term < 8; ++term) {  // the Taylor series, innermost term first
    cosine = 1 - square * kCosineSteps[term] * cosine;
    sine = 1 - square * kSineSteps[term] * sine;
  }
  sine *= x;
  const Direction turned = quarters & 1 ? Direction{-sine, cosine} : Direction{cosine, sine};
  return quarters & 2 ? Direction{-turned.cosine, -turned.sine} : turned;
}

// atan2, in radians. Within 1e-13; 0 at the origin, and NaN unless both are finite.
DETPOST_INLINE double angle_of(double x, double y) {
  if (!is_finite(x) || !is_finite(y)) return __builtin_nan("");
  const double across = magnitude(x), up = magnitude(y);
  double tangent = up == 0 ? 0 : lesser(across, up) / greater(across, up), series = 0;
  for (int halving = 0; halving < 2; ++halving) tangent /= 1 + sqrt(1 + tangent * tangent);
  for (int odd = 17; odd > 0; odd -= 2) series = 1.0 / odd - tangent * tangent * series;
  double angle = 4 * tangent * series;
  if (up > across) angle = kPi / 2 - angle;
  if (x < 0) angle = kPi - angle;
  return y < 0 ? -angle : angle;
}

}  // namespace detpost
