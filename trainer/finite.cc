#include "sconce/trainer/finite.h"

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

}  // namespace

std::optional<std::string> FindNonFiniteWeight(const torch::nn::Module& model) {
  const at::NoGradGuard no_grad;
  for (const auto& [name, value] : FindParameters(model)) {
    if (!HasValues(value) || SumIsFinite(value)) continue;
    if (!value.isfinite().all().item<bool>()) return name;
  }
  for (const auto& [name, value] : FindBuffers(model)) {
    if (!HasValues(value) || SumIsFinite(value)) continue;
    if (value.isnan().any().item<bool>()) return name;
  }
  return std::nullopt;
}

}  // namespace sconce::internal
