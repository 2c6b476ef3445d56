// Elementary functions of the vectors of simd.h. NaN passes through them.

#ifndef SCONCE_MODULES_KERNELS_VECTOR_MATH_H_
#define SCONCE_MODULES_KERNELS_VECTOR_MATH_H_

#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

// e^x for x <= 0, within 2 units in the last place. It is 0 below about -87.7.
template <typename V>
SCONCE_INLINE inline V ExpOfNonPositive(V x) {
  x = Max(V(-88.0f), x);
  // The sum's low bits are n = round(x / ln 2), with the exponent's bias.
  constexpr float kRounder = 12582912.0f + 127;
  const V shifted = x * 1.44269504f + kRounder;
  const V n = shifted - kRounder;
  V r = n * -0.693359375f + x;
  r = n * 2.12194440e-4f + r;
  V series = r * 1.38146471e-3f + 8.3687285e-3f;
  series = series * r + 4.16683883e-2f;
  series = series * r + 1.66665205e-1f;
  series = series * r + 4.99999934e-1f;
  series = series * r + 1.0f;
  series = series * r + 1.0f;
  using Bits = Vector<std::uint32_t, kLanes<V>>;
  return series *
         __builtin_bit_cast(V, __builtin_bit_cast(Bits, shifted) << 23);
}

template <typename V>
struct Point {
  V value;
  V slope;
};

template <typename V>
SCONCE_INLINE inline Point<V> SigmoidAt(V x) {
  const V odds = ExpOfNonPositive(-__builtin_elementwise_abs(x));
  const V larger = 1.0f / (1.0f + odds);
  const V smaller = odds * larger;
  return {.value = x < 0.0f ? smaller : larger, .slope = smaller * larger};
}

template <typename V>
struct Normal {
  // The chance of a smaller value, within 2e-7.
  V below;
  V density;
};

// The standard normal distribution at x.
template <typename V>
SCONCE_INLINE inline Normal<V> NormalAt(V x) {
  const V bell = ExpOfNonPositive(-0.5f * x * x);
  // A minimax fit to the tail's area over the bell's height.
  const V t = 1.0f / (__builtin_elementwise_abs(x) * 0.275f + 1.0f);
  V ratio = t * -0.114165865f + 0.449165722f;
  ratio = ratio * t - 0.326390392f;
  ratio = ratio * t + 0.330220745f;
  ratio = ratio * t + 0.043596193f;
  ratio = ratio * t + 0.117573608f;
  const V tail = ratio * t * bell;
  return {.below = x < 0.0f ? tail : 1.0f - tail,
          .density = bell * 0.398942280f};
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_VECTOR_MATH_H_
