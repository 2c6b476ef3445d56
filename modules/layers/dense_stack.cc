#include "sconce/modules/layers/dense_stack.h"

#include <optional>
#include <string>
#include <utility>

#include "sconce/modules/kernels/linear.h"
#include "sconce/modules/kernels/mode.h"

namespace sconce {

DenseStack::DenseStack(LayerSizes sizes, std::span<const std::int32_t> hidden,
                       double dropout) {
  TORCH_CHECK(sizes.inputs > 0, "the samples have no values");
  std::int64_t width = sizes.inputs;
  const auto add = [&](std::int64_t outputs) {
    linears_.push_back(AddChild(std::to_string(linears_.size()),
                                torch::nn::Linear(width, outputs)));
    width = outputs;
  };
  for (const std::int32_t outputs : hidden) add(outputs);
  add(sizes.outputs);
  fusion_.Remember(*this);
  if (dropout == 0) return;
  TORCH_CHECK(!hidden.empty(), "dropout needs a hidden layer");
  dropout_ = AddChild("dropout", torch::nn::Dropout(dropout));
}

at::Tensor DenseStack::forward(const at::Tensor& input) {
  at::Tensor x = input.dim() == 1 ? input.unsqueeze(1) : input.flatten(1);
  const bool fuses = internal::FastKernels::enabled() && fusion_.can_fuse();
  for (std::size_t i = 0; i + 1 < linears_.size(); ++i) {
    const Child<torch::nn::LinearImpl>& linear = linears_[i];
    std::optional<at::Tensor> fused;
    if (fuses)
      fused = internal::kernels::LinearRelu(x, linear->weight, linear->bias);
    x = fused.has_value() ? *std::move(fused) : linear(x).relu();
    if (dropout_) x = dropout_(x);
  }
  const Child<torch::nn::LinearImpl>& last = linears_.back();
  // Its own `forward` would put a transposition in the graph.
  return fuses ? at::linear(x, last->weight, last->bias) : last(x);
}

}  // namespace sconce
