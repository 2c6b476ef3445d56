#include "sconce/trainer/loss_mean.h"

#include <cmath>
#include <cstddef>
#include <utility>

namespace sconce::internal {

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
  for (const auto& [loss, samples, step] : pending_) {
    const double value = loss.value.item<double>();
    const double weight = loss.weight.defined() ? loss.weight.item<double>()
                                                : static_cast<double>(samples);
    if (!std::isfinite(value) && !first_non_finite_.has_value()) {
      first_non_finite_ = {step, value};
    }
    weighted_sum_ += value * weight;
    total_weight_ += weight;
  }
  pending_.clear();
}

}  // namespace sconce::internal
