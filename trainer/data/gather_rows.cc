#include "sconce/trainer/data/gather_rows.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace sconce::internal {
namespace {

// More than this is worth ATen's threads.
constexpr std::size_t kMostBytes = 1 << 20;

bool IsPlainMemory(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.layout() == at::kStrided &&
         !tensor.is_nested() && !tensor.is_quantized() && !tensor.is_conj() &&
         !tensor.is_neg() && !tensor.requires_grad() && tensor.dim() > 0 &&
         tensor.numel() > 0 && tensor.is_contiguous();
}

// Undefined where ATen should do the work, or word the error.
at::Tensor CopyRows(const at::Tensor& rows, const at::Tensor& indices) {
  if (!IsPlainMemory(rows) || !IsPlainMemory(indices) || indices.dim() != 1 ||
      indices.scalar_type() != at::kLong) {
    return {};
  }
  const std::span wanted(indices.const_data_ptr<std::int64_t>(),
                         indices.numel());
  const std::int64_t count = rows.size(0);
  const std::size_t row_bytes = rows.nbytes() / count;
  const auto [least, most] = std::ranges::minmax(wanted);
  if (least < 0 || most >= count || row_bytes * wanted.size() > kMostBytes)
    return {};

  const auto* const from = static_cast<const char*>(rows.const_data_ptr());
  // Shuffled rows miss the cache; this way the misses overlap.
  constexpr std::size_t kLine = 64;
  for (const std::int64_t row : wanted) {
    for (std::size_t i = 0; i < std::min(row_bytes, 4 * kLine); i += kLine)
      __builtin_prefetch(from + row * row_bytes + i);
  }
  at::DimVector sizes(rows.sizes());
  sizes[0] = indices.numel();
  at::Tensor batch(at::detail::empty_cpu(sizes, rows.scalar_type()));
  auto* to = static_cast<char*>(batch.mutable_data_ptr());
  for (const std::int64_t row : wanted) {
    // Labels and indices then need no call.
    if (row_bytes == sizeof(std::int64_t)) {
      std::memcpy(to, from + row * row_bytes, sizeof(std::int64_t));
    } else {
      std::memcpy(to, from + row * row_bytes, row_bytes);
    }
    to += row_bytes;
  }
  return batch;
}

}  // namespace

at::Tensor GatherRows(const at::Tensor& rows, const at::Tensor& indices) {
  at::Tensor batch = CopyRows(rows, indices);
  if (batch.defined()) return batch;
  return rows.index_select(0, indices.to(rows.device()));
}

}  // namespace sconce::internal
