#include "sconce/trainer/optim/gradients.h"

#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/modules/kernels/step/update.h"
#include "sconce/modules/logger.h"

namespace sconce::internal {

std::vector<at::Tensor> GradientValues(const TensorDict& parameters) {
  std::vector<at::Tensor> gradients;
  for (const auto& [name, parameter] : parameters) {
    at::Tensor& gradient = parameter.mutable_grad();
    if (!gradient.defined()) continue;
    if (gradient.is_sparse()) gradient = gradient.coalesce();
    if (gradient.is_conj()) gradient = gradient.resolve_conj();
    at::Tensor values = gradient.is_sparse() ? gradient._values() : gradient;
    if (values.is_complex()) values = at::view_as_real(values);
    gradients.push_back(std::move(values));
  }
  return gradients;
}

void ClipByNorm(const std::vector<at::Tensor>& gradients, double max_norm) {
  if (gradients.empty() || kernels::TryClipByNorm(gradients, max_norm)) return;
  ClipToNorm(gradients,
             at::linalg_vector_norm(at::stack(at::_foreach_norm(gradients))),
             max_norm);
}

void ClipToNorm(const std::vector<at::Tensor>& gradients,
                const at::Tensor& norm, double max_norm) {
  at::_foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp_max(1));
}

void ClipByValue(const std::vector<at::Tensor>& gradients, double max_value) {
  if (gradients.empty()) return;
  at::_foreach_clamp_min_(gradients, -max_value);
  at::_foreach_clamp_max_(gradients, max_value);
}

TensorDict GradientNorms(const TensorDict& parameters, double p) {
  TensorDict norms;
  for (const auto& [name, parameter] : parameters) {
    const at::Tensor& gradient = parameter.grad();
    if (!gradient.defined() || parameter.numel() == 0) continue;
    const at::Tensor values =
        gradient.is_sparse() ? gradient.coalesce()._values() : gradient;
    norms.Set(name,
              at::linalg_vector_norm(
                  values.numel() == 0 ? values.new_zeros({1}) : values, p));
  }
  return norms;
}

at::Tensor TotalNorm(const TensorDict& norms, double p) {
  std::vector<at::Tensor> each;
  for (const auto& [name, norm] : norms) each.push_back(norm);
  return at::linalg_vector_norm(at::stack(each), p);
}

void LogGradientNorms(const TensorDict& norms, double p,
                      const std::string& suffix) {
  if (norms.empty()) return;
  const bool whole = std::isfinite(p) && p == std::floor(p);
  const std::string prefix =
      absl::StrCat("grad_", p, whole ? ".0" : "", "_norm");
  const Logger logger("");
  for (const auto& [name, norm] : norms)
    logger.Scalar(absl::StrCat(prefix, "/", name), norm);
  logger.Scalar(absl::StrCat(prefix, "_total", suffix), TotalNorm(norms, p));
}

LossScaler::LossScaler()
    : scale_(at::scalar_tensor(65536, at::kFloat)),
      clean_steps_(at::scalar_tensor(0, at::kInt)) {}

void LossScaler::MoveTo(at::Device device) {
  if (scale_.device() == device) return;
  scale_ = at::full({}, scale_.item(), scale_.options().device(device));
  clean_steps_ =
      at::full({}, clean_steps_.item(), clean_steps_.options().device(device));
}

at::Tensor LossScaler::Scale(const at::Tensor& loss) {
  MoveTo(loss.device());
  return loss.to(at::kFloat) * scale_;
}

at::Tensor LossScaler::Unscale(const std::vector<at::Tensor>& gradients) {
  if (gradients.empty()) return at::zeros_like(scale_);
  // A rank without samples has gradients, but has scaled no loss.
  MoveTo(gradients.front().device());
  at::Tensor found = at::zeros_like(scale_);
  at::_amp_foreach_non_finite_check_and_unscale_(gradients, found,
                                                 scale_.reciprocal());
  overflowed_ = overflowed_.defined() ? overflowed_.maximum(found) : found;
  return found;
}

void LossScaler::Adjust() {
  constexpr std::int64_t kStepsToGrow = 2000;
  // Bounds the wait for the error below, in a loop that logs nothing.
  constexpr std::int64_t kMostUnchecked = 4096;
  const bool reads = scale_.is_cpu() || Logger::enabled() ||
                     ++unchecked_steps_ == kMostUnchecked;
  if (Logger::enabled()) Logger("").Scalar("loss_scale", scale_.item<double>());
  const at::Tensor overflowed = std::exchange(overflowed_, {});
  at::_amp_update_scale_(
      scale_, clean_steps_,
      overflowed.defined() ? overflowed : at::zeros_like(scale_),
      /*scale_growth_factor=*/2, /*scale_backoff_factor=*/0.5, kStepsToGrow);
  if (!reads) return;
  unchecked_steps_ = 0;
  // It would otherwise skip every step from here on, in silence.
  TORCH_CHECK(scale_.item<double>() >= 0x1p-24,
              "the gradients are not finite at any loss scale; try "
              "trainer.precision=bf16_mixed");
}

void LossScaler::DeclareState(StateRegistry state) {
  state.Add(
      "scale", [this] { return scale_.item<double>(); },
      [this](double scale) { scale_.fill_(scale); });
  state.Add(
      "clean_steps", [this] { return clean_steps_.item<std::int64_t>(); },
      [this](std::int64_t steps) { clean_steps_.fill_(steps); });
}

}  // namespace sconce::internal
