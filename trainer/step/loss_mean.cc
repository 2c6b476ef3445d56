#include "sconce/trainer/step/loss_mean.h"

#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

namespace sconce::internal {
namespace {

// Gives each one's value, and waits for a GPU once. Undefined ones give 0.
std::vector<double> ReadAll(const std::vector<at::Tensor>& tensors) {
  std::vector<double> values(tensors.size());
  std::vector<std::size_t> places;
  std::vector<at::Tensor> on_device;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor& tensor = tensors[i];
    if (!tensor.defined()) continue;
    if (!tensor.is_cpu() &&
        (on_device.empty() ||
         tensor.options().type_equal(on_device[0].options()))) {
      places.push_back(i);
      on_device.push_back(tensor.reshape({}));
    } else {
      values[i] = tensor.item<double>();
    }
  }
  if (on_device.empty()) return values;
  const at::Tensor read = at::stack(on_device).cpu().to(at::kDouble);
  for (std::size_t i = 0; i < places.size(); ++i)
    values[places[i]] = read.const_data_ptr<double>()[i];
  return values;
}

}  // namespace

void LossMean::Add(Loss loss, std::int64_t samples, std::int64_t step) {
  // Bounds the memory when log lines are far apart.
  constexpr std::size_t kMostPending = 4096;
  pending_.push_back({std::move(loss), samples, step});
  if (pending_.size() >= kMostPending) Fold();
}

std::optional<LossMean::NonFinite> LossMean::FirstNonFinite() {
  Fold();
  return first_non_finite_;
}

std::optional<double> LossMean::Take() {
  Fold();
  if (weighted_sum_ == 0 && total_weight_ == 0) return std::nullopt;
  return std::exchange(weighted_sum_, 0) / std::exchange(total_weight_, 0);
}

void LossMean::DeclareState(StateRegistry state) {
  Fold();
  state.Add("weighted_sum", &weighted_sum_);
  state.Add("total_weight", &total_weight_);
}

void LossMean::Fold() {
  std::vector<at::Tensor> losses;
  std::vector<at::Tensor> counts;
  for (const Pending& pending : pending_) {
    losses.push_back(pending.loss.value);
    counts.push_back(pending.loss.weight);
  }
  const std::vector<double> values = ReadAll(losses);
  const std::vector<double> weights = ReadAll(counts);
  for (std::size_t i = 0; i < pending_.size(); ++i) {
    const auto& [loss, samples, step] = pending_[i];
    const double value = values[i];
    const double weight =
        loss.weight.defined() ? weights[i] : static_cast<double>(samples);
    if (!std::isfinite(value) && !first_non_finite_.has_value()) {
      first_non_finite_ = {step, value};
    }
    weighted_sum_ += value * weight;
    total_weight_ += weight;
  }
  pending_.clear();
}

}  // namespace sconce::internal
