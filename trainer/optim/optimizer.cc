#include "sconce/trainer/optim/optimizer.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/modules/tree/complex_pairs.h"
#include "sconce/modules/tree/patterns.h"
#include "sconce/modules/tree/row_changes.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/optim/group_options.h"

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

at::Tensor RealView(const at::Tensor& tensor) {
  if (!tensor.is_complex()) return tensor;
  if (!tensor.is_sparse()) return at::view_as_real(tensor.resolve_conj());
  std::vector<std::int64_t> sizes = tensor.sizes().vec();
  sizes.push_back(2);
  const at::Tensor values = RealView(tensor._values());
  return at::_sparse_coo_tensor_unsafe(tensor._indices(), values, sizes,
                                       values.options().layout(at::kSparse));
}

absl::StatusOr<std::shared_ptr<Optimizer>> Build(
    const OptimizerConfig& config) {
  return CatchAsStatus(
      [&] { return Registry<Optimizer>::Global().Create(config); });
}

}  // namespace

absl::StatusOr<std::shared_ptr<Optimizer>> Optimizer::FromConfig(
    const OptimizerConfig& config) {
  ABSL_ASSIGN_OR_RETURN(std::shared_ptr<Optimizer> optimizer, Build(config));
  for (int i = 0; i < config.groups_size(); ++i) {
    ABSL_RETURN_IF_ERROR(
        WithContext(optimizer->AddGroup(config, config.groups(i)),
                    absl::StrCat("groups[", i, "]")));
  }
  return optimizer;
}

absl::Status Optimizer::AddGroup(const OptimizerConfig& config,
                                 const ParameterGroupConfig& group) {
  if (needs_closure()) {
    return absl::InvalidArgumentError(
        "this optimizer moves all its parameters as one, so it has no groups");
  }
  const std::vector<std::string> overrides =
      internal::OverridesOf(group, DecayIsFixedByConfig());
  std::shared_ptr<Optimizer> variant;
  if (!overrides.empty()) {
    ABSL_ASSIGN_OR_RETURN(const OptimizerConfig changed,
                          internal::WithOverrides(config, overrides));
    ABSL_ASSIGN_OR_RETURN(variant, Build(changed));
  }
  Rates rates = (variant != nullptr ? variant->rates_ : rates_).front();
  if (group.has_lr()) rates.lr = group.lr();
  if (group.has_weight_decay()) rates.weight_decay = group.weight_decay();
  rates_.push_back(rates);
  patterns_.emplace_back(group.match().begin(), group.match().end());
  variants_.push_back(std::move(variant));
  return absl::OkStatus();
}

Optimizer& Optimizer::InstanceFor(std::size_t group) {
  return group == 0 || variants_.at(group - 1) == nullptr
             ? *this
             : *variants_[group - 1];
}

const Optimizer& Optimizer::InstanceFor(std::size_t group) const {
  return group == 0 || variants_.at(group - 1) == nullptr
             ? *this
             : *variants_[group - 1];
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
    const std::size_t index =
        group == patterns_.end() ? 0 : group - patterns_.begin() + 1;
    // Other options may need other state.
    if (&InstanceFor(index) != &InstanceFor(parameter.group))
      parameter = {.names = parameter.names, .value = parameter.value};
    parameter.group = index;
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

void Optimizer::Step(std::span<const double> rates, const Closure& closure) {
  TORCH_CHECK(rates.size() == rates_.size(), "the optimizer takes ",
              rates_.size(), " rates, not ", rates.size());
  TORCH_CHECK(closure != nullptr || !needs_closure(),
              "this optimizer needs a closure");
  if (closure != nullptr && !needs_closure()) closure();
  const at::NoGradGuard no_grad;
  UpdateJointly(rates, closure);
}

void Optimizer::Update(const Bucket& /*bucket*/, Rates /*rates*/) {
  TORCH_CHECK(false, "an optimizer must override Update or UpdateJointly");
}

void Optimizer::UpdateJointly(std::span<const double> rates,
                              const Closure& /*closure*/) {
  const auto rates_of = [&](std::size_t group) {
    return Rates{.lr = rates[group],
                 .weight_decay = rates_[group].weight_decay};
  };
  std::vector<std::pair<std::size_t, Bucket>> buckets;
  for (Parameter& parameter : parameters_) {
    const at::Tensor& value = parameter.value;
    if (!value.requires_grad() || !value.grad().defined()) continue;
    PrepareState(parameter);
    const bool sparse = value.grad().is_sparse() &&
                        InstanceFor(parameter.group)
                            .TakesSparseGradients(rates_of(parameter.group));
    auto found = std::ranges::find_if(buckets, [&](const auto& candidate) {
      const at::Tensor& other = candidate.second.parameters.front();
      return candidate.first == parameter.group &&
             other.scalar_type() == value.scalar_type() &&
             other.device() == value.device() &&
             candidate.second.state.size() == parameter.state.size() &&
             candidate.second.gradients.front().is_sparse() == sparse;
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
    bucket.gradients.push_back(sparse ? value.grad()
                                      : GradientInLayoutOf(value));
    auto list = bucket.state.begin();
    for (const auto& [name, tensor] : parameter.state)
      (list++)->push_back(tensor);
  }
  for (const auto& [group, bucket] : buckets)
    InstanceFor(group).Update(bucket, rates_of(group));
}

Optimizer::Bucket Optimizer::ViewAsReal(const Bucket& bucket) {
  Bucket real = bucket;
  const auto view = [](std::vector<at::Tensor>& list) {
    std::ranges::transform(list, list.begin(), RealView);
  };
  view(real.parameters);
  view(real.gradients);
  std::ranges::for_each(real.state, view);
  return real;
}

void Optimizer::set_momentum(double momentum) {
  TORCH_CHECK(has_momentum(), "the optimizer has no momentum to set");
  TORCH_CHECK(momentum >= 0 && momentum < 1,
              "a momentum must be at least 0 and below 1, not ", momentum);
  momentum_ = momentum;
  for (const auto& variant : variants_) {
    if (variant != nullptr && variant->has_momentum())
      variant->set_momentum(momentum);
  }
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

TensorDict Optimizer::ParametersOfGroup(std::size_t group) const {
  TensorDict some;
  for (const Parameter& parameter : parameters_) {
    if (parameter.group == group)
      some.Set(parameter.names.front(), parameter.value);
  }
  return some;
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
  return internal::Complex128AsPairs(std::move(all));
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
    parameter = {.names = parameter.names,
                 .value = parameter.value,
                 .group = parameter.group};
    // One that was never updated has none.
    if (!has_state.contains(parameter.names.front())) continue;
    MakeState(parameter, {});
    targets.Merge(parameter.state, parameter.names.front() + "/");
  }
  ABSL_RETURN_IF_ERROR(
      AssignTensors(internal::PairsAsComplex(state, targets), targets)
          .status());
  parameters_ = std::move(restored);
  return absl::OkStatus();
}

bool Optimizer::Parameter::StateFitsShape() const {
  const at::IntArrayRef sizes =
      followed.defined() ? followed.sizes() : at::IntArrayRef(layout.sizes);
  return value.sizes() == sizes && value.scalar_type() == layout.type;
}

void Optimizer::MakeState(Parameter& parameter, const TensorDict& from) const {
  const at::Tensor& value = parameter.value;
  TORCH_CHECK(value.is_non_overlapping_and_dense(), parameter.names.front(),
              " has gaps or overlaps in memory; make it contiguous");
  TensorDict state = InstanceFor(parameter.group).InitialState(value.detach());
  for (const auto& [name, tensor] : from) state.at(name).copy_(tensor);
  parameter.state = std::move(state);
  parameter.layout = {value.sizes().vec(), value.strides().vec(),
                      value.scalar_type(), value.device()};
  FollowRows(parameter);
}

void Optimizer::FollowRows(Parameter& parameter) const {
  parameter.row_listener = nullptr;
  parameter.followed.reset();
  if (!internal::IsGrowable(parameter.value)) return;
  TensorDict by_row;
  for (const auto& [name, tensor] : parameter.state) {
    if (tensor.dim() == 0) continue;
    // Nothing says what the rows of such state are, so it will start afresh.
    if (tensor.sizes() != parameter.value.sizes()) return;
    by_row.Set(name, tensor);
  }
  if (by_row.empty()) return;
  parameter.followed = by_row.begin()->second;
  parameter.row_listener = internal::AfterRowChange(
      parameter.value, [by_row, owner = &InstanceFor(parameter.group)](
                           const internal::RowChange& change) {
        const TensorDict fresh = owner->InitialState(change.appended);
        for (const auto& [name, tensor] : by_row)
          change.ApplyTo(tensor, fresh.at(name));
      });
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
