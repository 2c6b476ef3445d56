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
  V series = r * 1.38436537e-3f + 8.37415550e-3f;
  series = series * r + 4.16680016e-2f;
  series = series * r + 1.66664317e-1f;
  series = series * r + 4.99999940e-1f;
  series = series * r + 1.0f;
  series = series * r + 1.0f;
  using Bits = Vector<std::uint32_t, kLanes<V>>;
  return series *
         __builtin_bit_cast(V, __builtin_bit_cast(Bits, shifted) << 23);
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_VECTOR_MATH_H_
