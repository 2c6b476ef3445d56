#ifndef SCONCE_TRAINER_DATA_PERMUTATION_H_
#define SCONCE_TRAINER_DATA_PERMUTATION_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace sconce {

// The numbers below `size`, in an order that depends only on the arguments: not
// on LibTorch's generator, its version or the standard library. Stored runs
// rely on this order, so it must never change.
at::Tensor Permutation(std::int64_t size, std::uint64_t seed,
                       std::uint64_t stream);

}  // namespace sconce

#endif  // SCONCE_TRAINER_DATA_PERMUTATION_H_
