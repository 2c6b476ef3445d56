#include "sconce/modules/kernels/linear.h"

#include <ATen/ATen.h>
#include <ATen/record_function.h>

#include <array>
#include <string>

#include "sconce/modules/kernels/activations.h"
#include "sconce/modules/kernels/dense.h"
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

// Takes all but the last dimension as rows. With more than two, `x` is
// contiguous.
Matrix RowsOf(const at::Tensor& x) {
  return x.dim() == 2 ? Matrix{Read(x), x.stride(0), x.stride(1)}
                      : Matrix{Read(x), x.size(-1)};
}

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
  // The inputs, and what is saved. If there is a gate, the input is the gated
  // SiLU of that and what is saved in the input's place.
  enum : std::uint8_t {
    kInput = 0,
    kWeight = 1,
    kBias = 2,
    kGate = 2,
    kResult = 3
  };

  LinearBackward(const DenseForm& form, bool relu) : form_(form), relu_(relu) {}

  std::string name() const override { return "sconce::LinearBackward"; }

 private:
  at::Tensor Input() {
    const at::Tensor gate = Saved(kGate);
    if (!gate.defined()) return Saved(kInput);
    const FastKernels kernels;
    return GatedSilu(gate, Saved(kInput));
  }

  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor gradient =
        relu_ ? BeforeRelu(Dense(given), Saved(kResult)) : Dense(given);
    const std::int64_t rows = gradient.numel() / form_.outputs;
    Tensors gradients(3);
    if (Wants(kBias))
      gradients[kBias] = form_.BiasGradient(Read(gradient), rows);
    if (Wants(kWeight)) {
      const at::Tensor saved = Input();
      // A hook on saved tensors may have given it other strides.
      const at::Tensor input = saved.dim() == 2 ? saved : Dense(saved);
      gradients[kWeight] =
          form_.WeightGradient(Read(gradient), rows, RowsOf(input));
    }
    if (Wants(kInput)) {
      gradients[kInput] = NewRows(gradient, form_.inputs);
      Multiply(form_.InputGradient(Read(gradient), rows, Saved(kWeight),
                                   Write(gradients[kInput])));
    }
    return gradients;
  }

  Tensors StockBackward(const at::Tensor& given) override {
    const at::Tensor gradient =
        relu_ ? at::threshold_backward(given, Saved(kResult), 0) : given;
    const at::Tensor rows = gradient.reshape({-1, gradient.size(-1)});
    Tensors gradients(3);
    if (Wants(kInput)) {
      const at::Tensor weight = Saved(kWeight);
      gradients[kInput] =
          gradient.matmul(form_.outputs_first ? weight : weight.t());
    }
    if (Wants(kWeight)) {
      const at::Tensor x = Input().reshape({-1, form_.inputs});
      gradients[kWeight] =
          form_.outputs_first ? rows.t().mm(x) : x.t().mm(rows);
    }
    if (Wants(kBias)) gradients[kBias] = rows.sum(0);
    return gradients;
  }

  DenseForm form_;
  bool relu_;
};

std::optional<at::Tensor> Affine(const at::Tensor& x, const at::Tensor& weight,
                                 const at::Tensor& bias, Form form) {
  if (!IsPlain(x) || x.dim() < 2 ||
      !DenseForm::Takes(weight, bias, form.outputs_first))
    return std::nullopt;
  const DenseForm dense(weight, form.outputs_first);
  if (x.size(-1) != dense.inputs) return std::nullopt;
  // ATen too saves a copy, so its callers may change `x` in place afterwards.
  if (x.dim() > 2 && !x.is_contiguous())
    return Affine(x.contiguous(), weight, bias, form);
  at::Tensor result = NewRows(x, dense.outputs);
  Product product = dense.Forward(RowsOf(x), x.numel() / dense.inputs, weight,
                                  bias, Write(result));
  product.relu = form.relu;
  Multiply(product);
  if (auto* node = Attach<LinearBackward>(result, {&x, &weight, &bias}, dense,
                                          form.relu)) {
    std::array<at::Tensor, 2> gated;
    if (weight.requires_grad())
      gated = GatedSiluArguments(x).value_or(std::array{at::Tensor(), x});
    node->Save(gated[1]);
    node->Save(x.requires_grad() ? weight : at::Tensor());
    node->Save(gated[0]);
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
