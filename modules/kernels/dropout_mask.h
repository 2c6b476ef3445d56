#ifndef SCONCE_MODULES_KERNELS_DROPOUT_MASK_H_
#define SCONCE_MODULES_KERNELS_DROPOUT_MASK_H_

#include <cstdint>

#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {

// Fewer values cost ATen little, and keep PyTorch's masks.
inline constexpr std::int64_t kFewestToDrop = 1 << 14;

// Returns dropout's factors for the places from `first` on. They are a hash of
// the place and the seed, so that the backward pass needs no stored mask. `p`
// is the share to drop, and below 1.
template <typename V>
SCONCE_INLINE inline V DropoutFactors(float p, std::uint64_t seed,
                                      std::int64_t first) {
  using Bits = Vector<std::uint32_t, kLanes<V>>;
  Bits bits = __builtin_convertvector(LaneNumbers<V>(), Bits) +
              static_cast<std::uint32_t>(first + seed);
  bits = (bits ^ (bits >> 16)) * 0x85ebca6bU +
         static_cast<std::uint32_t>(seed >> 32);
  bits = (bits ^ (bits >> 13)) * 0xc2b2ae35U;
  bits = (bits ^ (bits >> 16)) * 0x9e3779b1U;
  return bits >= static_cast<std::uint32_t>(p * 0x1p32) ? V(1 / (1 - p))
                                                        : V(0.0f);
}

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_DROPOUT_MASK_H_
