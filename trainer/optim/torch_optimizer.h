#ifndef SCONCE_TRAINER_OPTIM_TORCH_OPTIMIZER_H_
#define SCONCE_TRAINER_OPTIM_TORCH_OPTIMIZER_H_

#include <torch/optim/optimizer.h>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/trainer/optim/optimizer.h"  // IWYU pragma: export
#include "sconce/trainer/optim/watched_parameters.h"

namespace sconce {

// Trains with any torch::optim::Optimizer:
//
//   class Amsgrad : public sconce::TorchOptimizer {
//    public:
//     using Config = AmsgradConfig;
//     explicit Amsgrad(const Config& config)
//         : TorchOptimizer({.lr = config.lr()}) {}
//
//     std::unique_ptr<torch::optim::Optimizer> MakeOptimizer(
//         const std::vector<at::Tensor>& parameters) const override {
//       return std::make_unique<torch::optim::Adam>(
//           parameters, torch::optim::AdamOptions().amsgrad(true));
//     }
//   };
//   SCONCE_REGISTER(sconce::Optimizer, Amsgrad);
//
// Its options' `set_lr` gets the scheduled rate before each step, and its
// `save` and `load` keep its state in checkpoints. Override `needs_closure` if
// its `step` does. A parameter whose rows change starts its state afresh.
class TorchOptimizer : public Optimizer {
 public:
  TensorDict State() const final;
  absl::Status Restore(const TensorDict& state) final;

 protected:
  // The weight decay is only for the logs.
  explicit TorchOptimizer(Rates rates) : Optimizer(rates) {}

  // It is called for each group, on an instance that was built with the group's
  // fields, and again when the group's parameters change.
  virtual std::unique_ptr<torch::optim::Optimizer> MakeOptimizer(
      const std::vector<at::Tensor>& parameters) const = 0;

 private:
  struct Group {
    internal::WatchedParameters parameters;
    // It is null for a group without parameters.
    std::unique_ptr<torch::optim::Optimizer> optimizer;
    bool save_was_tried = false;
  };

  void UpdateJointly(std::span<const double> rates,
                     const Closure& closure) final;
  bool DecayIsFixedByConfig() const final { return true; }

  Group MakeGroup(std::size_t index) const;
  // Makes the groups follow the parameters, with the state that still fits.
  void RefreshGroups() const;

  mutable std::vector<Group> groups_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_OPTIM_TORCH_OPTIMIZER_H_
