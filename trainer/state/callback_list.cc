#include "sconce/trainer/state/callback_list.h"

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/complex_pairs.h"
#include "sconce/trainer/run/checkpoint_parts.h"

namespace sconce::internal {
namespace {

// Only these are numbered, so that others may come and go.
bool HasState(Callback& callback) {
  StateRegistry declared;
  callback.DeclareState(declared);
  return !OrThrow(declared.Restore({}, Strictness::kLenient)).missed.empty();
}

}  // namespace

void CallbackList::ForEach(absl::FunctionRef<void(Callback&)> call) {
  for (const List* const list : {&configured_, &given_}) {
    is_calling_configured_ = list == &configured_;
    for (std::size_t i = 0; i < list->size(); ++i) {
      const absl::Status status = CatchAsStatus([&] { call(*(*list)[i]); });
      if (status.ok()) continue;
      OrThrow(WithContext(
          status,
          absl::StrCat(is_calling_configured_ ? "trainer." : "RunOptions::",
                       "callbacks[", i, "]")));
    }
  }
}

std::vector<std::string> CallbackList::Freeze(
    Model& model, const std::vector<std::string>& names) {
  const TensorDict all = FindParameters(model);
  for (const std::string& name : names)
    TORCH_CHECK(all.contains(name), "there is no parameter \"", name,
                "\" to freeze");
  std::vector<std::string> changed;
  for (const std::string& name : names) {
    if (all.at(name).requires_grad()) changed.push_back(name);
    all.at(name).set_requires_grad(false);
  }
  if (is_calling_configured_)
    frozen_.insert(frozen_.end(), changed.begin(), changed.end());
  return changed;
}

void CallbackList::Thaw(Model& model, const std::vector<std::string>& names) {
  const TensorDict all = FindParameters(model);
  for (const std::string& name : names) {
    if (all.contains(name)) all.at(name).set_requires_grad(true);
    std::erase(frozen_, name);
  }
}

void CallbackList::SetTrainingWeightsAside(Model& model) {
  if (!training_weights_.empty()) return;
  training_weights_ = Complex128AsPairs(StateDict(model));
  training_weights_.Transform(
      [](const std::string& /*name*/, const at::Tensor& tensor) {
        return tensor.detach().clone();
      });
}

void CallbackList::TakeUpTrainingWeights(Model& model) {
  if (training_weights_.empty()) return;
  const at::NoGradGuard no_grad;
  const TensorDict weights = StateDict(model);
  const TensorDict kept =
      PairsAsComplex(std::exchange(training_weights_, {}), weights);
  for (const auto& [name, tensor] : weights) {
    if (const at::Tensor* const value = kept.Find(name)) tensor.copy_(*value);
  }
}

void CallbackList::DeclareState(StateRegistry& state) {
  state.Add("frozen", &frozen_);
  int with_state = 0;
  for (const auto& callback : given_) {
    if (!HasState(*callback)) continue;
    StateRegistry scope =
        state.Scope(absl::StrCat("given_callbacks/", with_state++));
    callback->DeclareState(scope);
  }
}

StateRegistry CallbackList::StateOfConfigured() {
  StateRegistry state;
  for (std::size_t i = 0; i < configured_.size(); ++i) {
    StateRegistry scope = state.Scope(absl::StrCat(i));
    configured_[i]->DeclareState(scope);
  }
  return state;
}

void CallbackList::Save(Checkpoint& checkpoint) {
  CapturePart(StateOfConfigured(), kCallbacksPart, checkpoint);
  if (!training_weights_.empty())
    checkpoint.parts[kTrainingWeightsPart].tensors = training_weights_;
}

void CallbackList::Restore(const Checkpoint& checkpoint, bool afresh,
                           Model& model) {
  if (checkpoint.parts.contains(kTrainingWeightsPart))
    training_weights_ = checkpoint.parts.at(kTrainingWeightsPart).tensors;
  if (afresh) {
    Thaw(model, std::exchange(frozen_, {}));
  } else {
    RestorePart(checkpoint, kCallbacksPart, StateOfConfigured());
  }
}

}  // namespace sconce::internal
