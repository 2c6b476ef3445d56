#include "sconce/trainer/gradients.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/modules/logger.h"

namespace sconce::internal {

std::vector<at::Tensor> DenseGradients(const TensorDict& parameters) {
  std::vector<at::Tensor> gradients;
  for (const auto& [name, parameter] : parameters) {
    at::Tensor& gradient = parameter.mutable_grad();
    if (!gradient.defined()) continue;
    if (gradient.is_sparse()) gradient = gradient.to_dense();
    gradients.push_back(gradient);
  }
  return gradients;
}

void ClipByNorm(const std::vector<at::Tensor>& gradients, double max_norm) {
  if (gradients.empty()) return;
  const at::Tensor norm =
      at::linalg_vector_norm(at::stack(at::_foreach_norm(gradients)));
  at::_foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp_max(1));
}

void ClipByValue(const std::vector<at::Tensor>& gradients, double max_value) {
  if (gradients.empty()) return;
  at::_foreach_clamp_min_(gradients, -max_value);
  at::_foreach_clamp_max_(gradients, max_value);
}

void LogGradientNorms(const TensorDict& parameters, double p,
                      const std::string& suffix) {
  const bool whole = std::isfinite(p) && p == std::floor(p);
  const std::string prefix =
      absl::StrCat("grad_", p, whole ? ".0" : "", "_norm");
  const Logger logger("");
  std::vector<at::Tensor> norms;
  for (const auto& [name, parameter] : parameters) {
    if (!parameter.grad().defined() || parameter.numel() == 0) continue;
    norms.push_back(at::linalg_vector_norm(parameter.grad().to_dense(), p));
    logger.Scalar(absl::StrCat(prefix, "/", name), norms.back());
  }
  if (norms.empty()) return;
  logger.Scalar(absl::StrCat(prefix, "_total", suffix),
                at::linalg_vector_norm(at::stack(norms), p));
}

bool LossScaler::Unscale(const std::vector<at::Tensor>& gradients) {
  if (gradients.empty()) return true;
  const at::TensorOptions options =
      gradients.front().options().dtype(at::kFloat);
  at::Tensor found = at::zeros({1}, options);
  at::_amp_foreach_non_finite_check_and_unscale_(
      gradients, found, at::full({1}, 1 / scale_, options));
  const bool finite = found.item<float>() == 0;
  overflowed_ |= !finite;
  return finite;
}

void LossScaler::Adjust() {
  constexpr std::int64_t kStepsToGrow = 2000;
  if (std::exchange(overflowed_, false)) {
    scale_ /= 2;
    clean_steps_ = 0;
    // It would otherwise skip every step from here on, in silence.
    TORCH_CHECK(scale_ >= 0x1p-24,
                "the gradients are not finite at any loss scale; try "
                "trainer.precision=bf16_mixed");
  } else if (++clean_steps_ == kStepsToGrow) {
    if (scale_ * 2 < std::numeric_limits<float>::max()) scale_ *= 2;
    clean_steps_ = 0;
  }
}

void LossScaler::DeclareState(StateRegistry state) {
  state.Add("scale", &scale_);
  state.Add("clean_steps", &clean_steps_);
}

}  // namespace sconce::internal
