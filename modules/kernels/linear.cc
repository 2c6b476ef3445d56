#include "sconce/modules/kernels/linear.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include <string>

#include "sconce/modules/kernels/gemm.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/parallel.h"
#include "sconce/modules/kernels/replacement.h"
#include "sconce/modules/kernels/rows.h"
#include "sconce/modules/kernels/simd.h"

namespace sconce::internal::kernels {
namespace {

struct Form {
  // The weight is [outputs, inputs], and not the reverse.
  bool outputs_first = false;
  bool relu = false;
};

// As [inputs, outputs].
Matrix MatrixOf(const at::Tensor& weight, Form form) {
  const Matrix stored = {Read(weight), weight.stride(0), weight.stride(1)};
  return form.outputs_first ? stored.Transposed() : stored;
}

// A tensor with all but its last dimension taken as rows.
struct Rows {
  explicit Rows(const at::Tensor& x)
      : owner(x.dim() == 2 ? x : Dense(x)),
        matrix(x.dim() == 2 ? Matrix{Read(x), x.stride(0), x.stride(1)}
                            : Matrix{Read(owner), x.size(-1)}) {}

  at::Tensor owner;
  Matrix matrix;
};

at::Tensor BeforeRelu(const at::Tensor& gradient, const at::Tensor& result) {
  at::Tensor passed = NewFloats(gradient.sizes());
  ForAllVectors(gradient.numel(), [from = Read(gradient), y = Read(result),
                                   to = Write(passed)](
                                      std::int64_t i, auto part) SCONCE_INLINE {
    const auto incoming = part.Load(from + i);
    part.Store(to + i, part.Load(y + i) <= 0.0f ? 0.0f : incoming);
  });
  return passed;
}

class LinearBackward : public KernelNode {
 public:
  // What is saved, and but for the last also the inputs.
  enum : std::uint8_t { kInput, kWeight, kResult, kBias = kResult };

  LinearBackward(const at::Tensor& weight, Form form)
      : form_(form),
        inputs_(weight.size(form.outputs_first ? 1 : 0)),
        is_weight_transposed_(weight.stride(0) == 1 && weight.stride(1) != 1) {}

  std::string name() const override { return "sconce::LinearBackward"; }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor gradient =
        form_.relu ? BeforeRelu(Dense(given), Saved(kResult)) : Dense(given);
    const std::int64_t outputs = gradient.size(-1);
    const std::int64_t rows = gradient.numel() / outputs;
    Tensors gradients(3);
    if (Wants(kBias)) {
      gradients[kBias] = NewFloats({outputs});
      SumColumns(Read(gradient), rows, outputs, Write(gradients[kBias]));
    }
    if (Wants(kWeight))
      gradients[kWeight] =
          WeightGradient({Read(gradient), outputs}, rows, outputs);
    if (Wants(kInput)) {
      const at::Tensor weight = Saved(kWeight);
      at::DimVector shape(gradient.sizes());
      shape.back() = inputs_;
      gradients[kInput] = NewFloats(shape);
      Multiply({.rows = rows,
                .columns = inputs_,
                .depth = outputs,
                .a = {Read(gradient), outputs},
                .b = MatrixOf(weight, form_).Transposed(),
                .c = Write(gradients[kInput]),
                .c_stride = inputs_});
    }
    return gradients;
  }

  // Laid out like the weight, so that autograd keeps it without a copy.
  at::Tensor WeightGradient(Matrix gradient, std::int64_t rows,
                            std::int64_t outputs) {
    const Rows x(Saved(kInput));
    Product product = {.rows = inputs_,
                       .columns = outputs,
                       .depth = rows,
                       .a = x.matrix.Transposed(),
                       .b = gradient};
    if (form_.outputs_first != is_weight_transposed_) {
      product = {.rows = outputs,
                 .columns = inputs_,
                 .depth = rows,
                 .a = gradient.Transposed(),
                 .b = x.matrix};
    }
    at::Tensor result = is_weight_transposed_
                            ? at::Tensor(at::detail::empty_strided_cpu(
                                  {product.columns, product.rows},
                                  {1, product.columns}, at::kFloat))
                            : NewFloats({product.rows, product.columns});
    product.c = Write(result);
    product.c_stride = product.columns;
    Multiply(product);
    return result;
  }

  Tensors StockBackward(const at::Tensor& given) override {
    const at::Tensor gradient =
        form_.relu ? at::threshold_backward(given, Saved(kResult), 0) : given;
    const at::Tensor rows = gradient.reshape({-1, gradient.size(-1)});
    Tensors gradients(3);
    if (Wants(kInput)) {
      const at::Tensor weight = Saved(kWeight);
      gradients[kInput] =
          gradient.matmul(form_.outputs_first ? weight : weight.t());
    }
    if (Wants(kWeight)) {
      const at::Tensor x = Saved(kInput).reshape({-1, inputs_});
      gradients[kWeight] =
          form_.outputs_first ? rows.t().mm(x) : x.t().mm(rows);
    }
    if (Wants(kBias)) gradients[kBias] = rows.sum(0);
    return gradients;
  }

  Form form_;
  std::int64_t inputs_;
  bool is_weight_transposed_;
};

std::optional<at::Tensor> Affine(const at::Tensor& x, const at::Tensor& weight,
                                 const at::Tensor& bias, Form form) {
  if (!IsPlain(x) || !IsPlain(weight) || x.dim() < 2 || weight.dim() != 2)
    return std::nullopt;
  const std::int64_t inputs = weight.size(form.outputs_first ? 1 : 0);
  const std::int64_t outputs = weight.size(form.outputs_first ? 0 : 1);
  if (x.size(-1) != inputs) return std::nullopt;
  if (bias.defined() && !(IsPlain(bias) && bias.dim() == 1 &&
                          bias.size(0) == outputs && bias.is_contiguous())) {
    return std::nullopt;
  }
  at::DimVector shape(x.sizes());
  shape.back() = outputs;
  at::Tensor result = NewFloats(shape);
  const Rows rows(x);
  Multiply({.rows = x.numel() / inputs,
            .columns = outputs,
            .depth = inputs,
            .a = rows.matrix,
            .b = MatrixOf(weight, form),
            .c = Write(result),
            .c_stride = outputs,
            .bias = Read(bias),
            .relu = form.relu});
  if (auto* node =
          Attach<LinearBackward>(result, {&x, &weight, &bias}, weight, form)) {
    node->Save(weight.requires_grad() ? x : at::Tensor());
    node->Save(x.requires_grad() ? weight : at::Tensor());
    if (form.relu) node->Save(result);
  }
  return result;
}

std::optional<at::Tensor> Linear(const at::Tensor& x, const at::Tensor& weight,
                                 const std::optional<at::Tensor>& bias) {
  return Affine(x, weight, bias.value_or(at::Tensor()),
                {.outputs_first = true});
}
const Replacement<at::_ops::linear, Linear> kLinear;

// torch::nn::Linear calls addmm or matmul, and never linear.
std::optional<at::Tensor> Addmm(const at::Tensor& bias, const at::Tensor& x,
                                const at::Tensor& weight,
                                const at::Scalar& beta,
                                const at::Scalar& alpha) {
  if (!bias.defined() || x.dim() != 2 || !beta.equal(1) || !alpha.equal(1))
    return std::nullopt;
  return Affine(x, weight, bias, {});
}
const Replacement<at::_ops::addmm, Addmm> kAddmm;

std::optional<at::Tensor> Matmul(const at::Tensor& x,
                                 const at::Tensor& weight) {
  return Affine(x, weight, {}, {});
}
const Replacement<at::_ops::matmul, Matmul> kMatmul;

std::optional<at::Tensor> Mm(const at::Tensor& x, const at::Tensor& weight) {
  return x.dim() == 2 ? Matmul(x, weight) : std::nullopt;
}
const Replacement<at::_ops::mm, Mm> kMm;

}  // namespace

std::optional<at::Tensor> LinearRelu(const at::Tensor& x,
                                     const at::Tensor& weight,
                                     const at::Tensor& bias) {
  if (!FastKernels::enabled()) return std::nullopt;
  RECORD_FUNCTION("sconce::linear_relu",
                  std::vector<c10::IValue>({x, weight, bias}));
  return Affine(x, weight, bias, {.outputs_first = true, .relu = true});
}

}  // namespace sconce::internal::kernels
