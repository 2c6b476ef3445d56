// Names and placeholders for the sharded parts of docs/checkpoint-format.md.

#ifndef SCONCE_CHECKPOINT_STORE_SHARDS_H_
#define SCONCE_CHECKPOINT_STORE_SHARDS_H_

#include <ATen/ops/empty.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace sconce::internal {

inline constexpr std::string_view kShardInfix = ".shard-";

inline std::string ShardName(std::string_view part, std::int64_t rank) {
  return absl::StrCat(part, kShardInfix, rank);
}

inline bool IsShardName(std::string_view name) {
  return absl::StrContains(name, kShardInfix);
}

// It has no values, and its shape is 0 and then the whole tensor's.
inline at::Tensor Placeholder(at::IntArrayRef shape, at::ScalarType type) {
  at::DimVector sizes = {0};
  sizes.append(shape.begin(), shape.end());
  return at::empty(sizes, type);
}

// `other` is the whole tensor, or a shard.
inline bool IsPlaceholderOf(const at::Tensor& tensor, const at::Tensor& other) {
  return tensor.dim() > 2 && tensor.size(0) == 0 && other.dim() < tensor.dim();
}

}  // namespace sconce::internal

#endif  // SCONCE_CHECKPOINT_STORE_SHARDS_H_
