// The small layers that transformers share.

#ifndef SCONCE_MODULES_LAYERS_TRANSFORMER_PARTS_H_
#define SCONCE_MODULES_LAYERS_TRANSFORMER_PARTS_H_

#include <ATen/ATen.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sconce/modules/kernels/branch.h"
#include "sconce/modules/module.h"

namespace sconce::internal::transformer {

// These start with normal weights and zero biases.
torch::nn::Linear NormalLinear(std::int64_t inputs, std::int64_t outputs,
                               bool bias = true, double deviation = 0.02);
torch::nn::Embedding NormalEmbedding(std::int64_t count, std::int64_t width,
                                     double deviation = 0.02);
at::Tensor NormalTensor(at::IntArrayRef shape, double deviation = 0.02);

// A linear layer around given tensors, which another layer may own too.
class Projection : public Module {
 public:
  // GPT-2 stores its weights as kInputsFirst.
  enum class Layout : std::uint8_t { kOutputsFirst, kInputsFirst };

  // `bias` may be undefined.
  explicit Projection(const at::Tensor& weight, const at::Tensor& bias = {},
                      Layout layout = Layout::kOutputsFirst);

  at::Tensor forward(const at::Tensor& x);

  kernels::Branch::Linear parts() const {
    return {weight_, bias_, layout_ == Layout::kOutputsFirst};
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  Layout layout_;
};

// Normalises the last dimension.
class Norm : public Module {
 public:
  enum class Kind : std::uint8_t { kLayer, kLayerWithoutBias, kRms };

  Norm(std::int64_t width, double epsilon, Kind kind = Kind::kLayer);

  at::Tensor forward(const at::Tensor& x);

  kernels::Branch::Norm parts() const {
    return {weight_, bias_, epsilon_, kind_ != Kind::kRms};
  }

 private:
  at::Tensor weight_;
  at::Tensor bias_;
  double epsilon_;
  Kind kind_;
};

inline bool DropsNothing(const torch::nn::DropoutImpl& dropout) {
  return !dropout.is_training() || dropout.options.p() == 0;
}

// Adds a module that only gives its children's names their prefix.
Module& AddGroup(Module& parent, const std::string& name);

// Adds the children "NAME.0", "NAME.1" and so on, each from `arguments`.
template <typename Block, typename... Arguments>
std::vector<Child<Block>> AddBlocks(Module& parent, const std::string& name,
                                    int count, const Arguments&... arguments) {
  Module& list = AddGroup(parent, name);
  std::vector<Child<Block>> blocks;
  blocks.reserve(count);
  for (int i = 0; i < count; ++i) {
    blocks.push_back(list.AddChild(std::to_string(i),
                                   std::make_shared<Block>(arguments...)));
  }
  return blocks;
}

// Returns the positions of `tokens`, which follow `first` others. It throws if
// they run past `context`.
at::Tensor PositionsOf(const at::Tensor& tokens, std::int64_t context,
                       std::int64_t first = 0);

// float32 in place of a 16-bit type, for sums and angles.
inline at::ScalarType AtLeastFloat(at::ScalarType type) {
  return at::promote_types(type, at::kFloat);
}

}  // namespace sconce::internal::transformer

#endif  // SCONCE_MODULES_LAYERS_TRANSFORMER_PARTS_H_
