#include "sconce/trainer/data/permutation.h"

#include <ATen/ops/arange.h>

#include <utility>

#include "absl/numeric/int128.h"

namespace sconce {
namespace {

// One round of SplitMix64.
std::uint64_t Next(std::uint64_t& state) {
  std::uint64_t bits = state += 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace

at::Tensor Permutation(std::int64_t size, std::uint64_t seed,
                       std::uint64_t stream) {
  std::uint64_t mixed = Next(seed) ^ stream;
  std::uint64_t state = Next(mixed);
  at::Tensor order = at::arange(size, at::kLong);
  std::int64_t* const items = order.mutable_data_ptr<std::int64_t>();
  for (std::int64_t count = size; count > 1; --count) {
    const std::uint64_t pick =
        absl::Uint128High64(absl::uint128(Next(state)) * count);
    std::swap(items[count - 1], items[pick]);
  }
  return order;
}

}  // namespace sconce
