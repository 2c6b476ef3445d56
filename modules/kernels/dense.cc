#include "sconce/modules/kernels/dense.h"

#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"

namespace sconce::internal::kernels {
namespace {

// As [inputs, outputs].
Matrix MatrixOf(const at::Tensor& weight, bool outputs_first) {
  const Matrix stored = {Read(weight), weight.stride(0), weight.stride(1)};
  return outputs_first ? stored.Transposed() : stored;
}

}  // namespace

DenseForm::DenseForm(const at::Tensor& weight, bool outputs_first)
    : outputs_first(outputs_first),
      is_transposed(weight.stride(0) == 1 && weight.stride(1) != 1),
      inputs(weight.size(outputs_first ? 1 : 0)),
      outputs(weight.size(outputs_first ? 0 : 1)) {}

bool DenseForm::Takes(const at::Tensor& weight, const at::Tensor& bias,
                      bool outputs_first) {
  if (!IsPlain(weight) || weight.dim() != 2) return false;
  return !bias.defined() ||
         (IsPlain(bias) && bias.dim() == 1 &&
          bias.size(0) == weight.size(outputs_first ? 0 : 1) &&
          bias.is_contiguous());
}

Product DenseForm::Forward(Matrix x, std::int64_t rows,
                           const at::Tensor& weight, const at::Tensor& bias,
                           float* result) const {
  return {.rows = rows,
          .columns = outputs,
          .depth = inputs,
          .a = x,
          .b = MatrixOf(weight, outputs_first),
          .c = result,
          .c_stride = outputs,
          .bias = Read(bias),
          .terms = terms};
}

Product DenseForm::InputGradient(const float* gradient, std::int64_t rows,
                                 const at::Tensor& weight,
                                 float* result) const {
  return {.rows = rows,
          .columns = inputs,
          .depth = outputs,
          .a = {gradient, outputs},
          .b = MatrixOf(weight, outputs_first).Transposed(),
          .c = result,
          .c_stride = inputs,
          .terms = terms};
}

at::Tensor DenseForm::WeightGradient(const float* gradient, std::int64_t rows,
                                     Matrix x) const {
  Product product = {.rows = inputs,
                     .columns = outputs,
                     .depth = rows,
                     .a = x.Transposed(),
                     .b = {gradient, outputs}};
  if (outputs_first != is_transposed) {
    product = {.rows = outputs,
               .columns = inputs,
               .depth = rows,
               .a = product.b.Transposed(),
               .b = x};
  }
  at::Tensor result = is_transposed
                          ? at::Tensor(at::detail::empty_strided_cpu(
                                {product.columns, product.rows},
                                {1, product.columns}, at::kFloat))
                          : NewFloats({product.rows, product.columns});
  product.c = Write(result);
  product.c_stride = product.columns;
  product.terms = terms;
  MultiplyDeep(product);
  return result;
}

at::Tensor DenseForm::BiasGradient(const float* gradient,
                                   std::int64_t rows) const {
  at::Tensor result = NewFloats({outputs});
  SumColumns(gradient, rows, outputs, Write(result));
  return result;
}

at::Tensor NewRows(const at::Tensor& like, std::int64_t width) {
  at::DimVector shape(like.sizes());
  shape.back() = width;
  return NewFloats(shape);
}

}  // namespace sconce::internal::kernels
