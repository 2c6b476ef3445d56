// Layer norm and RMS norm.

#include <ATen/ATen.h>

#include <limits>
#include <optional>
#include <string>

#include "sconce/modules/kernels/node.h"
#include "sconce/modules/kernels/norm_rows.h"
#include "sconce/modules/kernels/replacement.h"

namespace sconce::internal::kernels {
namespace {

struct Form {
  NormOperands Of(const at::Tensor& dense, const at::Tensor& weight) const {
    const std::int64_t width = c10::multiply_integers(RowShape(dense));
    return {.rows = dense.numel() / width,
            .width = width,
            .centred = centred,
            .epsilon = epsilon,
            .x = Read(dense),
            .weight = Read(weight)};
  }

  at::IntArrayRef RowShape(const at::Tensor& x) const {
    return x.sizes().slice(x.dim() - dimensions);
  }

  bool centred = true;
  double epsilon = 0;
  // The last dimensions, which make a row.
  std::int64_t dimensions = 1;
};

class NormBackward : public KernelNode {
 public:
  enum : std::uint8_t { kInput, kWeight, kBias, kMoments };

  explicit NormBackward(const Form& form) : form_(form) {}

  std::string name() const override {
    return form_.centred ? "sconce::LayerNormBackward"
                         : "sconce::RmsNormBackward";
  }

 private:
  Tensors Backward(const at::Tensor& given) override {
    const at::Tensor x = Dense(Saved(kInput));
    const at::Tensor weight = Saved(kWeight);
    const at::Tensor moments = Saved(kMoments);
    const at::Tensor copy = given.is_contiguous() ? at::Tensor() : Dense(given);
    const at::Tensor& gradient = copy.defined() ? copy : given;
    Tensors gradients = {RoomLike(gradient), {}, {}};
    for (const int i : {kWeight, kBias}) {
      if (Wants(i)) gradients[i] = NewFloats(form_.RowShape(x));
    }
    DifferentiateNorm(form_.Of(x, weight), Read(moments), Read(gradient),
                      {.x = Write(gradients[kInput]),
                       .weight = Write(gradients[kWeight]),
                       .bias = Write(gradients[kBias])});
    return gradients;
  }

  Tensors StockBackward(const at::Tensor& gradient) override {
    return Differentiate(
        {Saved(kInput), Saved(kWeight), Saved(kBias)}, gradient,
        [&](const Tensors& in) {
          const at::IntArrayRef shape = form_.RowShape(in[kInput]);
          if (form_.centred)
            return at::layer_norm(in[kInput], shape, in[kWeight], in[kBias],
                                  form_.epsilon);
          return at::rms_norm(
              in[kInput], shape,
              in[kWeight].defined() ? std::optional(in[kWeight]) : std::nullopt,
              form_.epsilon);
        });
  }

  Form form_;
};

std::optional<at::Tensor> Norm(const at::Tensor& x, c10::SymIntArrayRef shape,
                               const at::Tensor& weight, const at::Tensor& bias,
                               Form form) {
  form.dimensions = std::ssize(shape);
  if (!IsPlain(x) || shape.empty() || x.dim() < form.dimensions)
    return std::nullopt;
  const at::IntArrayRef row = form.RowShape(x);
  const auto fits = [&](const at::Tensor& parameter) {
    return !parameter.defined() ||
           (IsPlain(parameter) && parameter.sizes() == row &&
            parameter.is_contiguous());
  };
  if (row != C10_AS_INTARRAYREF_SLOW(shape) || !fits(weight) || !fits(bias))
    return std::nullopt;
  const at::Tensor dense = Dense(x);
  const NormOperands operands = form.Of(dense, weight);
  const at::Tensor moments = NewFloats({operands.rows, 2});
  at::Tensor result = NewFloats(x.sizes());
  Normalize(operands, Read(bias), Write(moments), Write(result));
  if (auto* node = Attach<NormBackward>(result, {&x, &weight, &bias}, form)) {
    for (const at::Tensor* saved : {&x, &weight, &bias, &moments})
      node->Save(*saved);
  }
  return result;
}

std::optional<at::Tensor> LayerNorm(const at::Tensor& x,
                                    c10::SymIntArrayRef shape,
                                    const std::optional<at::Tensor>& weight,
                                    const std::optional<at::Tensor>& bias,
                                    double epsilon, bool /*cudnn*/) {
  return Norm(x, shape, weight.value_or(at::Tensor()),
              bias.value_or(at::Tensor()), {.epsilon = epsilon});
}
const Replacement<at::_ops::layer_norm, LayerNorm> kLayerNorm;

std::optional<at::Tensor> RmsNorm(const at::Tensor& x,
                                  c10::SymIntArrayRef shape,
                                  const std::optional<at::Tensor>& weight,
                                  std::optional<double> epsilon) {
  return Norm(
      x, shape, weight.value_or(at::Tensor()), {},
      {.centred = false,
       .epsilon = epsilon.value_or(std::numeric_limits<float>::epsilon())});
}
const Replacement<at::_ops::rms_norm, RmsNorm> kRmsNorm;

}  // namespace
}  // namespace sconce::internal::kernels
