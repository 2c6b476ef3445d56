// Attention for all samples and heads, on raw memory.

#ifndef SCONCE_MODULES_KERNELS_ATTENTION_PROBLEM_H_
#define SCONCE_MODULES_KERNELS_ATTENTION_PROBLEM_H_

#include <ATen/core/Tensor.h>

#include <array>
#include <cstdint>
#include <vector>

#include "sconce/modules/kernels/attention_head.h"

namespace sconce::internal::kernels {

// The memory of [samples, heads, length, width].
template <typename Float>
struct Heads {
  Float* data;
  std::array<std::int64_t, 4> strides;
};

// Queries, keys and values.
template <typename Float>
using Triple = std::array<Heads<Float>, 3>;

struct AttentionProblem {
  // False where ATen does better.
  bool Suits() const;

  // What is written has contiguous rows. Returns the softmax's normalizers.
  at::Tensor Forward(const Triple<const float>& in,
                     const Heads<float>& result) const;
  void Backward(const Triple<const float>& in, const at::Tensor& normalizers,
                const Heads<const float>& gradient,
                const Triple<float>& out) const;

  // ATen's, for queries, keys and values.
  at::Tensor Stock(const std::vector<at::Tensor>& in) const;

  std::int64_t samples = 0;
  std::int64_t heads = 0;
  // Of heads that share keys and values.
  std::int64_t groups = 0;
  AttentionForm form;
  // If set, the samples lie end to end in the first, from these positions on,
  // and `form` has all of them.
  // NOLINTNEXTLINE(readability-redundant-member-init): it may be left out.
  std::vector<std::int64_t> starts = {};
  // If defined, it is added to the scores, as [samples, heads, queries, keys].
  // NOLINTNEXTLINE(readability-redundant-member-init): it may be left out.
  at::Tensor mask = {};
};

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_ATTENTION_PROBLEM_H_
