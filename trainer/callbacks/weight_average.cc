#include "sconce/trainer/callbacks/weight_average.h"

#include <string>
#include <utility>

#include "sconce/modules/find.h"
#include "sconce/modules/tree/complex_pairs.h"
#include "sconce/modules/tree/row_changes.h"

namespace sconce::internal {

void WeightAverage::Follow(const TensorDict& weights) {
  TensorDict kept;
  for (const auto& [name, average] : average_) {
    const at::Tensor* const now = weights.Find(name);
    const at::Tensor* const before = followed_.Find(name);
    if (now != nullptr && Complex128AsPairs(*now).sizes() == average.sizes() &&
        (before == nullptr || before->is_same(*now))) {
      // A checkpoint gives it back on the CPU.
      kept.Set(name, average.to(now->device()));
    }
  }
  average_ = std::move(kept);
  followed_ = weights;
  FollowRows(weights);
}

void WeightAverage::FollowRows(const TensorDict& weights) {
  row_listeners_.clear();
  for (const auto& [name, weight] : weights) {
    if (!IsGrowable(weight) || !average_.contains(name)) continue;
    row_listeners_.push_back(AfterRowChange(
        weight, [average = average_.at(name)](const RowChange& change) {
          change.ApplyTo(average, Complex128AsPairs(change.appended));
        }));
  }
}

void WeightAverage::Blend(const TensorDict& weights, double share) {
  const at::NoGradGuard no_grad;
  for (const auto& [name, weight] : Complex128AsPairs(weights)) {
    const at::Tensor* const former = average_.Find(name);
    // Sixteen bits would round a small share away.
    const at::ScalarType type = weight.scalar_type() == at::kBFloat16
                                    ? at::kFloat
                                    : weight.scalar_type();
    // Always contiguous, as a checkpoint gives it back, so that rounding is the
    // same.
    if (former != nullptr &&
        (weight.is_floating_point() || weight.is_complex())) {
      // Unlike lerp, it leaves the infinities of a mask alone.
      average_.Set(name, former->to(weight.device(), type)
                             .mul_(1 - share)
                             .add_(weight.contiguous(), share));
    } else {
      average_.Set(
          name, weight.detach().to(type).clone(at::MemoryFormat::Contiguous));
    }
  }
  FollowRows(weights);
}

WeightAverage WeightAverage::Clone() const {
  WeightAverage clone = *this;
  clone.average_.Transform(
      [](const std::string& /*name*/, const at::Tensor& tensor) {
        return tensor.clone();
      });
  return clone;
}

void WeightAverage::PutInPlace(RunHandle& run) const {
  const at::NoGradGuard no_grad;
  run.SetTrainingWeightsAside();
  const TensorDict weights = StateDict(run.model());
  const TensorDict average = PairsAsComplex(average_, weights);
  for (const auto& [name, tensor] : weights) {
    if (const at::Tensor* const value = average.Find(name))
      tensor.copy_(*value);
  }
}

}  // namespace sconce::internal
