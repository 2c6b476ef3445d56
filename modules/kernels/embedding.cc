// Looking up rows of a table, with a dense gradient.

#include <ATen/ATen.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string>

#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

std::span<const std::int64_t> IndicesOf(const at::Tensor& dense) {
  return {dense.const_data_ptr<std::int64_t>(),
          static_cast<std::size_t>(dense.numel())};
}

class EmbeddingBackward : public KernelNode {
 public:
  EmbeddingBackward(std::int64_t entries, std::int64_t padding)
      : entries_(entries), padding_(padding) {}

  std::string name() const override { return "sconce::EmbeddingBackward"; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor gradient = Dense(given);
    const at::Tensor indices = Dense(Saved(0));
    const std::int64_t width = gradient.size(-1);
    const at::Tensor result = NewFloats({entries_, width});
    // Each thread sums its own entries, in the order of the indices.
    ParallelFor(
        entries_, RowsPerThread(width),
        [&](std::int64_t begin, std::int64_t end) {
          float* const table = Write(result);
          std::fill(table + begin * width, table + end * width, 0.0f);
          Vectorized([=, indices = IndicesOf(indices), rows = Read(gradient),
                      padding = padding_]<typename V>() SCONCE_INLINE {
            const float* from = rows;
            for (const std::int64_t index : indices) {
              if (index >= begin && index < end && index != padding) {
                float* const to = table + index * width;
                ForEachVector<V>(width, [&](std::int64_t j,
                                            auto part) SCONCE_INLINE {
                  part.Store(to + j, part.Load(to + j) + part.Load(from + j));
                });
              }
              from += width;
            }
          });
        });
    return {result};
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return {at::embedding_dense_backward(gradient, Saved(0), entries_, padding_,
                                         /*scale_grad_by_freq=*/false)};
  }

  std::int64_t entries_;
  std::int64_t padding_;
};

std::optional<at::Tensor> Embedding(const at::Tensor& table,
                                    const at::Tensor& given,
                                    const c10::SymInt& padding,
                                    bool by_frequency, bool sparse) {
  if (by_frequency || sparse || !IsPlain(table) || table.dim() != 2 ||
      !table.is_contiguous() || !IsPlain(given, at::kLong))
    return std::nullopt;
  const at::Tensor dense = Dense(given);
  const std::span<const std::int64_t> indices = IndicesOf(dense);
  const auto [least, most] = std::ranges::minmax(indices);
  if (least < 0 || most >= table.size(0)) return std::nullopt;
  const std::int64_t width = table.size(1);
  at::DimVector shape(given.sizes());
  shape.push_back(width);
  at::Tensor result = NewFloats(shape);
  ParallelFor(given.numel(), RowsPerThread(width),
              [&](std::int64_t begin, std::int64_t end) {
                const float* const from = Read(table);
                float* const to = Write(result);
                for (std::int64_t i = begin; i < end; ++i)
                  std::copy_n(from + indices[i] * width, width, to + i * width);
              });
  if (auto* node = Attach<EmbeddingBackward>(result, {&table}, table.size(0),
                                             padding.expect_int()))
    node->Save(given);
  return result;
}
const Replacement<at::_ops::embedding, Embedding> kEmbedding;

}  // namespace
}  // namespace sconce::internal::kernels
