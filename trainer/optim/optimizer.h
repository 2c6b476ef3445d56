#ifndef SCONCE_TRAINER_OPTIM_OPTIMIZER_H_
#define SCONCE_TRAINER_OPTIM_OPTIMIZER_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/trainer/optim/optimizer.pb.h"  // IWYU pragma: export

namespace sconce {

// Updates parameters, and keeps its state by their names. A subclass supplies
// the arithmetic; register one with SCONCE_REGISTER(sconce::Optimizer, ...),
// for a config that extends OptimizerConfig.
class Optimizer {
 public:
  struct Rates {
    double lr = 0;
    double weight_decay = 0;
  };

  // The registered optimizer that `config` holds, with its groups.
  static absl::StatusOr<std::shared_ptr<Optimizer>> FromConfig(
      const OptimizerConfig& config);

  virtual ~Optimizer() = default;

  // Sets the parameters to update, and may be called again when they change. A
  // tensor under several names is updated once. One that was there before keeps
  // its state, until its shape or type changes.
  void SetParameters(const TensorDict& parameters);

  // Fails for a group's pattern that takes none of the parameters.
  absl::Status CheckGroups() const;

  // Updates each parameter that has a gradient, at its rate times `lr_factor`.
  void Step(double lr_factor = 1);
  // The same at these rates, one for each of `learning_rates()`.
  void Step(std::span<const double> rates);

  // Whether there is a momentum to set: Adam's beta1, or a momentum that was
  // configured above 0.
  bool has_momentum() const { return momentum_.has_value(); }
  double momentum() const { return momentum_.value_or(0); }
  // For the steps to come. It is not part of `State`.
  void set_momentum(double momentum);

  // Drops the gradients.
  void ZeroGrad();

  // Each parameter once, under its first name.
  TensorDict parameters() const;

  // The rate outside all groups, and then each group's.
  std::vector<double> learning_rates() const;
  // The same with their decays.
  const std::vector<Rates>& rates() const { return rates_; }

  // The optimizer's own tensors, named "PARAMETER/STATE".
  TensorDict State() const;
  // Checks everything before it changes anything.
  absl::Status Restore(const TensorDict& state);

 protected:
  // Parameters of one group, device and type. A gradient has its parameter's
  // strides, as fused kernels need.
  struct Bucket {
    std::vector<at::Tensor> parameters;
    std::vector<at::Tensor> gradients;
    // A list for each entry of InitialState, in its order.
    std::vector<std::vector<at::Tensor>> state;
  };

  // A subclass that gives its `momentum`, and reads `momentum()` in each
  // update, lets a schedule cycle it.
  explicit Optimizer(Rates rates, std::optional<double> momentum = std::nullopt)
      : rates_{rates}, momentum_(momentum) {}

  // A parameter's state before its first update. `zeros_like` gives a tensor
  // the parameter's strides.
  virtual TensorDict InitialState(const at::Tensor& parameter) const = 0;

  // Runs with autograd off.
  virtual void Update(const Bucket& bucket, Rates rates) = 0;

 private:
  // What a parameter was like when its state was made.
  struct Layout {
    std::vector<std::int64_t> sizes;
    std::vector<std::int64_t> strides;
    at::ScalarType type = at::ScalarType::Undefined;
    at::Device device = at::kCPU;
  };

  struct Parameter {
    std::vector<std::string> names;
    at::Tensor value;
    std::size_t group = 0;  // Into `rates_`.
    TensorDict state;
    Layout layout;

    bool StateFitsShape() const;
  };

  // Gives `parameter` state in its present layout, with the values of `from`.
  void MakeState(Parameter& parameter, const TensorDict& from) const;
  void PrepareState(Parameter& parameter) const;

  std::vector<Rates> rates_;
  std::optional<double> momentum_;
  // The patterns of each group, whose rates follow the first in `rates_`.
  std::vector<std::vector<std::string>> patterns_;
  std::vector<Parameter> parameters_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_OPTIM_OPTIMIZER_H_
