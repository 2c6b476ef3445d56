// The three products of a linear layer.

#ifndef SCONCE_MODULES_KERNELS_DENSE_H_
#define SCONCE_MODULES_KERNELS_DENSE_H_

#include <ATen/core/Tensor.h>

#include <cstdint>

#include "sconce/modules/kernels/gemm.h"

namespace sconce::internal::kernels {

// How a linear layer's weight is laid out.
struct DenseForm {
  DenseForm(const at::Tensor& weight, bool outputs_first);

  // Whether the kernels take them. `bias` may be undefined.
  static bool Takes(const at::Tensor& weight, const at::Tensor& bias,
                    bool outputs_first);

  // Results and gradients are contiguous.
  Product Forward(Matrix x, std::int64_t rows, const at::Tensor& weight,
                  const at::Tensor& bias, float* result) const;
  Product InputGradient(const float* gradient, std::int64_t rows,
                        const at::Tensor& weight, float* result) const;
  // Laid out like the weight, so that autograd keeps it without a copy.
  at::Tensor WeightGradient(const float* gradient, std::int64_t rows,
                            Matrix x) const;
  at::Tensor BiasGradient(const float* gradient, std::int64_t rows) const;

  // The weight is [outputs, inputs], and not the reverse.
  bool outputs_first;
  // Its first dimension is the contiguous one.
  bool is_transposed;
  std::int64_t inputs;
  std::int64_t outputs;
  Terms terms = Terms::kFloats;
};

// A new tensor whose shape is `like`'s but for the last dimension.
at::Tensor NewRows(const at::Tensor& like, std::int64_t width);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_DENSE_H_
