#include "sconce/trainer/optim/optimizer_set.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/patterns.h"
#include "sconce/trainer/optim/monitored.h"

namespace sconce::internal {
namespace {

// Reads a module's own parameters in place, at every step. The public accessors
// copy them, and build their names.
struct OwnTensors : torch::nn::Module {
  static const auto& Parameters(const torch::nn::Module& module) {
    return module.*&OwnTensors::parameters_;
  }
};

// Unlike Module::parameters, it builds no paths.
void ListParameters(const torch::nn::Module& module,
                    std::vector<at::Tensor>& list) {
  for (const auto& parameter : OwnTensors::Parameters(module)) {
    if (parameter->defined()) list.push_back(parameter.value());
  }
  for (const auto& child : module.children()) ListParameters(*child, list);
}

bool AnyMatches(const std::vector<std::string>& patterns,
                const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return MatchesPathOrParent(pattern, name);
  });
}

}  // namespace

std::string GroupName(const std::string& name, std::size_t index) {
  return index == 0 ? name : absl::StrCat(name, "/group", index - 1);
}

absl::Status OptimizerSet::Add(const ExtraOptimizerConfig& config,
                               std::optional<std::int64_t> steps_per_epoch) {
  const std::string field =
      members_.empty()
          ? ""
          : absl::StrCat("extra_optimizers[", members_.size() - 1, "].");
  if (std::ranges::count(members_, config.name(), &Member::name) > 0) {
    return absl::InvalidArgumentError(
        absl::StrCat(field, "name: \"", config.name(), "\" is taken"));
  }
  auto optimizer = Optimizer::FromConfig(config.optimizer());
  ABSL_RETURN_IF_ERROR(WithContext(optimizer.status(), field + "optimizer"));
  auto schedule = Schedule::FromConfig(config.schedule(), steps_per_epoch);
  ABSL_RETURN_IF_ERROR(WithContext(schedule.status(), field + "schedule"));
  if (schedule->Momentum(0, 0).has_value() && !(*optimizer)->has_momentum()) {
    return absl::InvalidArgumentError(
        absl::StrCat(field,
                     "schedule: cycles the momentum, and the optimizer has "
                     "none; give it one, or set cycle_momentum to false"));
  }
  members_.push_back(
      {.name = config.name(),
       .field = field,
       .patterns = {config.match().begin(), config.match().end()},
       .optimizer = *std::move(optimizer),
       .schedule = *std::move(schedule)});
  return absl::OkStatus();
}

void OptimizerSet::Follow(const torch::nn::Module& model) {
  std::vector<at::Tensor> now;
  now.reserve(parameters_.size());
  ListParameters(model, now);
  const auto same = [](const at::Tensor& a, const at::Tensor& b) {
    return a.is_same(b);
  };
  if (std::ranges::equal(now, parameters_, same)) return;
  parameters_ = std::move(now);

  // By tensor, so that a tied weight has one owner under all of its names.
  const TensorDict named = FindParameters(model);
  absl::flat_hash_map<const c10::TensorImpl*, std::size_t> owners;
  for (std::size_t i = 1; i < members_.size(); ++i) {
    for (const auto& [name, value] : named) {
      if (AnyMatches(members_[i].patterns, name))
        owners.try_emplace(value.unsafeGetTensorImpl(), i);
    }
  }
  std::vector<TensorDict> shares(members_.size());
  for (const auto& [name, value] : named)
    shares[owners[value.unsafeGetTensorImpl()]].Set(name, value);
  for (std::size_t i = 0; i < members_.size(); ++i)
    members_[i].optimizer->SetParameters(shares[i]);
}

absl::Status OptimizerSet::CheckPatterns() const {
  std::vector<std::string> names;
  for (const Member& member : members_) {
    for (const auto& [name, value] : member.optimizer->parameters())
      names.push_back(name);
  }
  for (const Member& member : members_) {
    for (const std::string& pattern : member.patterns) {
      if (std::ranges::any_of(names, [&](const std::string& name) {
            return MatchesPathOrParent(pattern, name);
          }))
        continue;
      return WithContext(NoMatchError("parameter", pattern, names),
                         member.field + "match");
    }
    if (members_.size() > 1 && member.optimizer->parameters().empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          member.field,
          "optimizer: the other optimizers leave it no parameter"));
    }
    ABSL_RETURN_IF_ERROR(WithContext(member.optimizer->CheckGroups(),
                                     member.field + "optimizer"));
  }
  return absl::OkStatus();
}

std::vector<ParameterGroup> OptimizerSet::GroupsAt(std::int64_t epoch,
                                                   std::int64_t step) const {
  std::vector<ParameterGroup> groups;
  for (const Member& member : members_) {
    const Optimizer& optimizer = *member.optimizer;
    const std::optional<double> cycled = member.schedule.Momentum(step, epoch);
    for (std::size_t i = 0; i < optimizer.rates().size(); ++i) {
      std::optional<double> momentum;
      if (const Optimizer& own = optimizer.InstanceFor(i); own.has_momentum())
        momentum = cycled.value_or(own.momentum());
      const auto [lr, weight_decay] = optimizer.rates()[i];
      groups.push_back({.name = GroupName(member.name, i),
                        .lr = fixed_rates_.empty()
                                  ? lr * member.schedule.Factor(step, epoch)
                                  : fixed_rates_[groups.size()],
                        .weight_decay = weight_decay,
                        .momentum = momentum});
    }
  }
  return groups;
}

void OptimizerSet::Prepare(std::int64_t epoch, std::int64_t step) {
  auto fixed = fixed_rates_.begin();
  for (Member& member : members_) {
    member.rates = member.optimizer->learning_rates();
    const double factor = member.schedule.Factor(step, epoch);
    for (double& rate : member.rates)
      rate = fixed_rates_.empty() ? rate * factor : *fixed++;
    if (const auto momentum = member.schedule.Momentum(step, epoch))
      member.optimizer->set_momentum(*momentum);
  }
}

void OptimizerSet::FixRates(std::vector<double> rates) {
  std::size_t groups = 0;
  for (const Member& member : members_)
    groups += member.optimizer->learning_rates().size();
  TORCH_CHECK(rates.empty() || rates.size() == groups, "got ", rates.size(),
              " learning rates for ", groups, " groups");
  TORCH_CHECK(
      std::ranges::all_of(
          rates, [](double rate) { return std::isfinite(rate) && rate >= 0; }),
      "a learning rate must be finite and at least 0");
  fixed_rates_ = std::move(rates);
}

void OptimizerSet::Observe(const Metrics& metrics) {
  for (Member& member : members_) {
    const std::string monitor = member.schedule.monitor();
    if (monitor.empty()) continue;
    member.schedule.Observe(
        MonitoredValue(metrics, monitor, member.field + "schedule.monitor"));
  }
}

void OptimizerSet::DeclareState(const StateRegistry& state) {
  for (std::size_t i = 0; i < members_.size(); ++i) {
    members_[i].schedule.DeclareState(
        state.Scope(absl::StrCat("schedules/", i)));
  }
}

OptimizerSet::Member& OptimizerSet::Find(std::string_view name) {
  const auto found = std::ranges::find(members_, name, &Member::name);
  const auto its_name = [](std::string* out, const Member& member) {
    out->append(member.name);
  };
  TORCH_CHECK(found != members_.end(), "there is no optimizer \"", name,
              "\"; the config has ", absl::StrJoin(members_, ", ", its_name),
              ", and extra_optimizers adds more");
  return *found;
}

}  // namespace sconce::internal
