#ifndef SCONCE_TRAINER_OPTIM_OPTIMIZER_SET_H_
#define SCONCE_TRAINER_OPTIM_OPTIMIZER_SET_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "sconce/checkpoint/state.h"
#include "sconce/trainer/extra_optimizer.pb.h"
#include "sconce/trainer/optim/optimizer.h"
#include "sconce/trainer/optim/schedule.h"
#include "sconce/trainer/parameter_group.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

// `name` for the rate outside all groups, and "NAME/group0" for the one after
// it.
std::string GroupName(const std::string& name, std::size_t index);

// A model's optimizers, each with its schedule and its share of the parameters.
class OptimizerSet {
 public:
  struct Member {
    std::string name;
    // Where its config is: "" or "extra_optimizers[0].".
    std::string field;
    std::vector<std::string> patterns;
    std::shared_ptr<Optimizer> optimizer;
    Schedule schedule;
    // Those that Prepare last set: outside all groups, and then each group's.
    std::vector<double> rates;
  };

  // The first that is added is the main one, and takes what no other matches.
  absl::Status Add(const ExtraOptimizerConfig& config,
                   std::optional<std::int64_t> steps_per_epoch);

  // Shares out the model's parameters again, if they have changed.
  void Follow(const torch::nn::Module& model);

  // Fails for a pattern or an optimizer that takes no parameter.
  absl::Status CheckPatterns() const;

  // As the step that follows `step` finished ones will use them.
  std::vector<ParameterGroup> GroupsAt(std::int64_t epoch,
                                       std::int64_t step) const;

  // Sets the rates and momenta for that step.
  void Prepare(std::int64_t epoch, std::int64_t step);

  // Takes the place of the schedules: a rate for each group of each member, in
  // order. Empty goes back to them.
  void FixRates(std::vector<double> rates);

  // Shows a validation to the schedules that watch one of its metrics.
  void Observe(const Metrics& metrics);

  // The schedules' state.
  void DeclareState(const StateRegistry& state);

  std::span<Member> members() { return members_; }
  const Member& main() const { return members_.front(); }

  // Throws for an unknown name, listing the known ones.
  Member& Find(std::string_view name);

 private:
  std::vector<Member> members_;
  std::vector<double> fixed_rates_;
  // The model's parameters when they were last shared out.
  std::vector<at::Tensor> parameters_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIM_OPTIMIZER_SET_H_
