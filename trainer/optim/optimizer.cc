#include "sconce/trainer/optim/optimizer.h"

#include <ATen/ops/empty_like.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/modules/tree/patterns.h"
#include "sconce/registry/registry.h"

namespace sconce {
namespace {

bool Matches(const std::string& pattern,
             const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) {
    return internal::MatchesPathOrParent(pattern, name);
  });
}

// The stride of a dimension of one element means nothing.
bool SameOrderInMemory(const at::Tensor& a, const at::Tensor& b) {
  for (std::int64_t i = 0; i < a.dim(); ++i) {
    if (a.size(i) > 1 && a.stride(i) != b.stride(i)) return false;
  }
  return true;
}

at::Tensor GradientInLayoutOf(const at::Tensor& parameter) {
  const at::Tensor& gradient = parameter.grad();
  if (gradient.is_sparse()) {
    return at::empty_like(parameter).copy_(gradient.to_dense());
  }
  TORCH_CHECK(gradient.sizes() == parameter.sizes(), "a parameter of shape ",
              parameter.sizes(), " has a gradient of shape ", gradient.sizes());
  if (SameOrderInMemory(parameter, gradient)) return gradient;
  return at::empty_like(parameter).copy_(gradient);
}

}  // namespace

absl::StatusOr<std::shared_ptr<Optimizer>> Optimizer::FromConfig(
    const OptimizerConfig& config) {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Optimizer> optimizer,
                        CatchAsStatus([&] {
                          return Registry<Optimizer>::Global().Create(config);
                        }));
  for (const ParameterGroupConfig& group : config.groups()) {
    Rates rates = optimizer->rates_.front();
    if (group.has_lr()) rates.lr = group.lr();
    if (group.has_weight_decay()) rates.weight_decay = group.weight_decay();
    optimizer->rates_.push_back(rates);
    optimizer->patterns_.emplace_back(group.match().begin(),
                                      group.match().end());
  }
  return optimizer;
}

void Optimizer::SetParameters(const TensorDict& parameters) {
  absl::flat_hash_map<const c10::TensorImpl*, Parameter*> former;
  for (Parameter& parameter : parameters_) {
    former[parameter.value.unsafeGetTensorImpl()] = &parameter;
  }
  std::vector<Parameter> next;
  absl::flat_hash_map<const c10::TensorImpl*, std::size_t> places;
  for (const auto& [name, value] : parameters) {
    const auto [place, is_new] =
        places.try_emplace(value.unsafeGetTensorImpl(), next.size());
    if (is_new) {
      const auto kept = former.find(place->first);
      next.push_back(kept == former.end() ? Parameter{.value = value}
                                          : std::move(*kept->second));
      next.back().names.clear();
    }
    next[place->second].names.push_back(name);
  }
  for (Parameter& parameter : next) {
    const auto group = std::ranges::find_if(patterns_, [&](const auto& list) {
      return std::ranges::any_of(list, [&](const std::string& pattern) {
        return Matches(pattern, parameter.names);
      });
    });
    parameter.group =
        group == patterns_.end() ? 0 : group - patterns_.begin() + 1;
  }
  parameters_ = std::move(next);
}

absl::Status Optimizer::CheckGroups() const {
  for (std::size_t i = 0; i < patterns_.size(); ++i) {
    for (const std::string& pattern : patterns_[i]) {
      bool matched = false;
      bool taken = false;
      for (const Parameter& parameter : parameters_) {
        if (!Matches(pattern, parameter.names)) continue;
        matched = true;
        taken |= parameter.group == i + 1;
      }
      if (taken) continue;
      return WithContext(matched ? absl::InvalidArgumentError(absl::StrCat(
                                       "earlier groups take all that \"",
                                       pattern, "\" matches"))
                                 : internal::NoMatchError("parameter", pattern,
                                                          parameters().names()),
                         absl::StrCat("groups[", i, "].match"));
    }
  }
  return absl::OkStatus();
}

void Optimizer::Step(double lr_factor) {
  std::vector<double> rates = learning_rates();
  for (double& rate : rates) rate *= lr_factor;
  Step(rates);
}

void Optimizer::Step(std::span<const double> rates) {
  TORCH_CHECK(rates.size() == rates_.size(), "the optimizer takes ",
              rates_.size(), " rates, not ", rates.size());
  const at::NoGradGuard no_grad;
  std::vector<std::pair<std::size_t, Bucket>> buckets;
  for (Parameter& parameter : parameters_) {
    const at::Tensor& value = parameter.value;
    if (!value.requires_grad() || !value.grad().defined()) continue;
    PrepareState(parameter);
    auto found = std::ranges::find_if(buckets, [&](const auto& candidate) {
      const at::Tensor& other = candidate.second.parameters.front();
      return candidate.first == parameter.group &&
             other.scalar_type() == value.scalar_type() &&
             other.device() == value.device();
    });
    if (found == buckets.end()) {
      found = buckets.emplace(found, parameter.group, Bucket());
      Bucket& added = found->second;
      added.state.resize(parameter.state.size());
      added.parameters.reserve(parameters_.size());
      added.gradients.reserve(parameters_.size());
      for (auto& list : added.state) list.reserve(parameters_.size());
    }
    Bucket& bucket = found->second;
    bucket.parameters.push_back(value);
    bucket.gradients.push_back(GradientInLayoutOf(value));
    auto list = bucket.state.begin();
    for (const auto& [name, tensor] : parameter.state)
      (list++)->push_back(tensor);
  }
  for (const auto& [group, bucket] : buckets) {
    Update(bucket,
           {.lr = rates[group], .weight_decay = rates_[group].weight_decay});
  }
}

void Optimizer::set_momentum(double momentum) {
  TORCH_CHECK(has_momentum(), "the optimizer has no momentum to set");
  TORCH_CHECK(momentum >= 0 && momentum < 1,
              "a momentum must be at least 0 and below 1, not ", momentum);
  momentum_ = momentum;
}

void Optimizer::ZeroGrad() {
  for (const Parameter& parameter : parameters_) {
    parameter.value.mutable_grad().reset();
  }
}

TensorDict Optimizer::parameters() const {
  TensorDict all;
  for (const Parameter& parameter : parameters_) {
    all.Set(parameter.names.front(), parameter.value);
  }
  return all;
}

std::vector<double> Optimizer::learning_rates() const {
  std::vector<double> rates(rates_.size());
  std::ranges::transform(rates_, rates.begin(), &Rates::lr);
  return rates;
}

TensorDict Optimizer::State() const {
  TensorDict all;
  for (const Parameter& parameter : parameters_) {
    if (parameter.StateFitsShape()) {
      all.Merge(parameter.state, parameter.names.front() + "/");
    }
  }
  return all;
}

absl::Status Optimizer::Restore(const TensorDict& state) {
  const at::NoGradGuard no_grad;
  absl::flat_hash_set<std::string> has_state;
  for (const auto& [name, tensor] : state) {
    has_state.insert(name.substr(0, name.rfind('/')));
  }
  std::vector<Parameter> restored = parameters_;
  TensorDict targets;
  for (Parameter& parameter : restored) {
    parameter.state = {};
    parameter.layout = {};
    // One that was never updated has none.
    if (!has_state.contains(parameter.names.front())) continue;
    MakeState(parameter, {});
    targets.Merge(parameter.state, parameter.names.front() + "/");
  }
  ABSL_RETURN_IF_ERROR(AssignTensors(state, targets).status());
  parameters_ = std::move(restored);
  return absl::OkStatus();
}

bool Optimizer::Parameter::StateFitsShape() const {
  return value.sizes() == layout.sizes && value.scalar_type() == layout.type;
}

void Optimizer::MakeState(Parameter& parameter, const TensorDict& from) const {
  const at::Tensor& value = parameter.value;
  TORCH_CHECK(value.is_non_overlapping_and_dense(), parameter.names.front(),
              " has gaps or overlaps in memory; make it contiguous");
  TensorDict state = InitialState(value.detach());
  for (const auto& [name, tensor] : from) state.at(name).copy_(tensor);
  parameter.state = std::move(state);
  parameter.layout = {value.sizes().vec(), value.strides().vec(),
                      value.scalar_type(), value.device()};
}

void Optimizer::PrepareState(Parameter& parameter) const {
  if (!parameter.StateFitsShape()) {
    MakeState(parameter, {});
  } else if (parameter.value.strides() != parameter.layout.strides ||
             parameter.value.device() != parameter.layout.device) {
    MakeState(parameter, parameter.state);
  }
}

}  // namespace sconce
