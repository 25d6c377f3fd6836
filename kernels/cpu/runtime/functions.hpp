// The functions that a neuron's equations may call, for vectors. Each is good to a few parts in
// 10⁷, and hands on a NaN. They are left to the compiler to inline, as a neuron may call many.
#pragma once

#include "simd.hpp"

namespace spikepod {

// Adding it to a float leaves the nearest whole number in the low bits.
constexpr float kRounder = 12582912.0f;

static inline Vec exp_of(Vec x) {
  const Vec shifted = x * 1.44269504f + kRounder, n = shifted - kRounder;
  const Vec r = (x - n * 0.693359375f) + n * 2.12194440e-4f;
  Vec series = splat(1.0f);
  SPIKEPOD_UNROLL for (int k = 7; k > 0; --k) series = 1.0f + series * (r * (1.0f / k));
  const Vec y = series * (Vec)(((((IntVec)shifted & 0xff) + 127) & 0xff) << 23);
  return select(above(x, splat(88.0f)), splat(__builtin_inff()),
                unless(above(splat(-87.0f), x), y));
}

// x is 2ᵉ m with m near 1, and log m is 2 artanh((m − 1) / (m + 1)).
static inline Vec log_of(Vec x) {
  constexpr int32_t kRootOfHalf = 0x3f3504f3;
  const IntVec bits = (IntVec)magnitude(x) - kRootOfHalf;
  const Vec m = (Vec)((bits & 0x7fffff) + kRootOfHalf), z = (m - 1.0f) / (m + 1.0f);
  Vec series = splat(2.0f / 9);
  SPIKEPOD_UNROLL for (int k = 7; k > 0; k -= 2) series = 2.0f / k + series * (z * z);
  const Vec y = z * series + __builtin_convertvector(bits >> 23, Vec) * 0.693147181f + 0.0f * x;
  const Vec otherwise = select(above(Vec{}, x), splat(__builtin_nanf("")), x - __builtin_inff());
  return select(above(x, Vec{}), y, otherwise);
}

static inline Vec tanh_of(Vec x) {
  const Vec square = x * x;
  const Vec small = x + x * square * (-1.0f / 3 + square * (2.0f / 15 - square * (17.0f / 315)));
  return select(above(splat(0.03f), square), small, 1.0f - 2.0f / (exp_of(x + x) + 1.0f));
}

// sin(x + quarters · π / 2), for 0 or 1 quarters. Past 10⁴ it loses digits, but stays bounded.
SPIKEPOD_SIMD Vec sine(Vec x, int quarters) {
  const Vec shifted = (x * 0.318309886f + 0.5f * quarters) + kRounder;
  const Vec n = (shifted - kRounder) - 0.5f * quarters;
  Vec r = ((x - n * 3.140625f) - n * 9.67502594e-4f) - n * 1.50995799e-7f;
  r = unless(above(magnitude(r), splat(2.0f)), r);
  Vec series = splat(1.0f);
  SPIKEPOD_UNROLL for (int k = 11; k > 1; k -= 2) {
    series = 1.0f - series * (r * r * (1.0f / (k * (k - 1))));
  }
  return (Vec)((IntVec)(r * series) ^ (-((IntVec)shifted & 1) & INT32_MIN));
}
static inline Vec sin_of(Vec x) { return sine(x, 0); }
static inline Vec cos_of(Vec x) { return sine(x, 1); }

}  // namespace spikepod
