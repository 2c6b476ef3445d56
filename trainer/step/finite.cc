#include "sconce/trainer/step/finite.h"

#include <cmath>

#include "sconce/modules/find.h"

namespace sconce::internal {
namespace {

bool HasValues(const at::Tensor& tensor) {
  return tensor.defined() && !tensor.is_meta() && tensor.numel() > 0 &&
         (tensor.is_floating_point() || tensor.is_complex());
}

// A finite sum clears a tensor in one pass, with no memory of its size.
bool SumIsFinite(const at::Tensor& tensor) {
  return tensor.sum().isfinite().item<bool>();
}

// Looks at the tensors of those names in `instead`, where it has them.
std::optional<std::string> FindNonFinite(const torch::nn::Module& model,
                                         const TensorDict& instead) {
  for (const bool in_buffers : {false, true}) {
    for (const auto& [name, own] :
         in_buffers ? FindBuffers(model) : FindParameters(model)) {
      const at::Tensor& value = instead.contains(name) ? instead.at(name) : own;
      if (!HasValues(value) || SumIsFinite(value)) continue;
      if ((in_buffers ? value.isnan() : value.isfinite().logical_not())
              .any()
              .item<bool>())
        return name;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> FindNonFiniteWeight(const torch::nn::Module& model,
                                               const TensorDict& set_aside) {
  const at::NoGradGuard no_grad;
  std::optional<std::string> name = FindNonFinite(model, {});
  return name.has_value() || set_aside.empty()
             ? name
             : FindNonFinite(model, set_aside);
}

}  // namespace sconce::internal
