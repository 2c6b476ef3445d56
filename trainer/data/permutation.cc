#include "sconce/trainer/data/permutation.h"

#include <ATen/ops/arange.h>

#include <utility>

#include "sconce/trainer/data/split_mix.h"

namespace sconce {

at::Tensor Permutation(std::int64_t size, std::uint64_t seed,
                       std::uint64_t stream) {
  internal::SplitMix random(seed, stream);
  at::Tensor order = at::arange(size, at::kLong);
  std::int64_t* const items = order.mutable_data_ptr<std::int64_t>();
  for (std::int64_t count = size; count > 1; --count) {
    std::swap(items[count - 1], items[random.Below(count)]);
  }
  return order;
}

}  // namespace sconce
