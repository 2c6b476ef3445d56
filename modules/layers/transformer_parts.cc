#include "sconce/modules/layers/transformer_parts.h"

namespace sconce::internal::transformer {

torch::nn::Linear NormalLinear(std::int64_t inputs, std::int64_t outputs,
                               bool bias, double deviation) {
  torch::nn::Linear linear(
      torch::nn::LinearOptions(inputs, outputs).bias(bias));
  linear->weight.detach().normal_(0, deviation);
  if (bias) linear->bias.detach().zero_();
  return linear;
}

torch::nn::Embedding NormalEmbedding(std::int64_t count, std::int64_t width,
                                     double deviation) {
  return torch::nn::Embedding(
      torch::nn::EmbeddingOptions(count, width)
          ._weight(NormalTensor({count, width}, deviation)));
}

at::Tensor NormalTensor(at::IntArrayRef shape, double deviation) {
  return at::empty(shape).normal_(0, deviation);
}

Projection::Projection(const at::Tensor& weight, const at::Tensor& bias,
                       Layout layout)
    : weight_(register_parameter("weight", weight)), layout_(layout) {
  if (bias.defined()) bias_ = register_parameter("bias", bias);
}

at::Tensor Projection::forward(const at::Tensor& x) {
  return at::linear(x, layout_ == Layout::kInputsFirst ? weight_.t() : weight_,
                    bias_);
}

Norm::Norm(std::int64_t width, double epsilon, Kind kind)
    : weight_(register_parameter("weight", at::ones({width}))),
      epsilon_(epsilon),
      kind_(kind) {
  if (kind == Kind::kLayer) {
    bias_ = register_parameter("bias", at::zeros({width}));
  }
}

at::Tensor Norm::forward(const at::Tensor& x) {
  if (kind_ == Kind::kRms) {
    // ATen warns of a 16-bit input beside a 32-bit weight.
    return at::rms_norm(x.to(weight_.scalar_type()), weight_.sizes(), weight_,
                        epsilon_)
        .type_as(x);
  }
  return at::layer_norm(x, weight_.sizes(), weight_, bias_, epsilon_);
}

Module& AddGroup(Module& parent, const std::string& name) {
  return *parent.register_module(name, std::make_shared<Module>());
}

at::Tensor PositionsOf(const at::Tensor& tokens, std::int64_t context,
                       std::int64_t first) {
  const std::int64_t end = first + tokens.size(1);
  TORCH_CHECK(end <= context, "context is ", context, ", but the input has ",
              end, " tokens");
  return at::arange(first, end, tokens.options());
}

}  // namespace sconce::internal::transformer
