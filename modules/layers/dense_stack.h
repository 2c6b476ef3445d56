#ifndef SCONCE_MODULES_LAYERS_DENSE_STACK_H_
#define SCONCE_MODULES_LAYERS_DENSE_STACK_H_

#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>

#include <cstdint>
#include <span>
#include <vector>

#include "sconce/modules/layer.h"
#include "sconce/modules/layers/fusion_guard.h"

namespace sconce {

// Linear layers "0", "1" and so on over flattened samples, with ReLU between
// them and, unless its rate is 0, "dropout" after each ReLU.
class DenseStack : public Layer {
 public:
  DenseStack(LayerSizes sizes, std::span<const std::int32_t> hidden,
             double dropout);

  at::Tensor forward(const at::Tensor& input) override;

 private:
  std::vector<Child<torch::nn::LinearImpl>> linears_;
  Child<torch::nn::DropoutImpl> dropout_;
  internal::FusionGuard fusion_;
};

}  // namespace sconce

#endif  // SCONCE_MODULES_LAYERS_DENSE_STACK_H_
