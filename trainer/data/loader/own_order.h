#ifndef SCONCE_TRAINER_DATA_LOADER_OWN_ORDER_H_
#define SCONCE_TRAINER_DATA_LOADER_OWN_ORDER_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

namespace sconce::internal {

// A second base for a Dataset that is too large to hold an order of all its
// samples, or too slow to read in any order. It shuffles its epochs itself.
class OwnOrder {
 public:
  virtual ~OwnOrder() = default;

  // Returns the samples at these positions of an epoch's order, which has each
  // sample once and is a function of the seed and the epoch alone.
  virtual at::Tensor SamplesAt(const at::Tensor& positions, std::uint64_t seed,
                               std::int64_t epoch) = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DATA_LOADER_OWN_ORDER_H_
