#ifndef SCONCE_TRAINER_OPTIM_OPTIMIZER_H_
#define SCONCE_TRAINER_OPTIM_OPTIMIZER_H_

#include <cstddef>
#include <cstdint>
#include <functional>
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

  // Computes the loss and its gradients afresh, and returns the loss.
  using Closure = std::function<at::Tensor()>;

  // The registered optimizer that `config` holds, with its groups.
  static absl::StatusOr<std::shared_ptr<Optimizer>> FromConfig(
      const OptimizerConfig& config);

  virtual ~Optimizer() = default;

  // Sets the parameters to update, and may be called again when they change. A
  // tensor under several names is updated once. One that was there before keeps
  // its state, until its type changes, or its shape other than by
  // KeepAndAppendRows.
  void SetParameters(const TensorDict& parameters);

  // Fails for a group's pattern that takes none of the parameters.
  absl::Status CheckGroups() const;

  // Updates each parameter that has a gradient, at its rate times `lr_factor`.
  void Step(double lr_factor = 1);
  // The same at these rates, one for each of `learning_rates()`.
  void Step(std::span<const double> rates, const Closure& closure = {});

  // Whether it computes the gradients itself, through the closure, as often as
  // it needs them. Such an optimizer has no groups.
  virtual bool needs_closure() const { return false; }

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

  // Returns the instance that has the options for an entry of `rates()`. It is
  // this one, unless the group sets other fields.
  Optimizer& InstanceFor(std::size_t group);
  const Optimizer& InstanceFor(std::size_t group) const;

  // The optimizer's own tensors, named "PARAMETER/STATE".
  virtual TensorDict State() const;
  // Checks everything before it changes anything.
  virtual absl::Status Restore(const TensorDict& state);

 protected:
  // Parameters of one group, device and type, with equally many tensors of
  // state. A gradient has its parameter's strides, as fused kernels need.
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
  virtual TensorDict InitialState(const at::Tensor& /*parameter*/) const {
    return {};
  }

  // Runs with autograd off. Override either this or UpdateJointly.
  virtual void Update(const Bucket& bucket, Rates rates);

  // If so, sparse gradients reach Update as they are, in buckets of their own.
  virtual bool TakesSparseGradients(Rates /*rates*/) const { return false; }

  // Views each complex number of a bucket as two real ones.
  static Bucket ViewAsReal(const Bucket& bucket);

  // Makes a whole step, with autograd off. An optimizer that does not treat
  // each parameter by itself overrides this, State and Restore.
  virtual void UpdateJointly(std::span<const double> rates,
                             const Closure& closure);

  // If so, a group's weight decay is a field like any other, and not a rate.
  virtual bool DecayIsFixedByConfig() const { return false; }

  // The parameters of an entry of `rates()`.
  TensorDict ParametersOfGroup(std::size_t group) const;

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
    // For a growable one: what keeps the rows of its state in step, and a
    // tensor of that state.
    std::shared_ptr<void> row_listener;
    at::Tensor followed;

    bool StateFitsShape() const;
  };

  // Gives `parameter` state in its present layout, with the values of `from`.
  void MakeState(Parameter& parameter, const TensorDict& from) const;
  void PrepareState(Parameter& parameter) const;
  void FollowRows(Parameter& parameter) const;
  absl::Status AddGroup(const OptimizerConfig& config,
                        const ParameterGroupConfig& group);

  std::vector<Rates> rates_;
  std::optional<double> momentum_;
  // The patterns of each group, whose rates follow the first in `rates_`.
  std::vector<std::vector<std::string>> patterns_;
  // For each group, an instance with its options, or null if they are these.
  std::vector<std::shared_ptr<Optimizer>> variants_;
  std::vector<Parameter> parameters_;
};

// A second base for an Optimizer whose update of an element depends on no other
// element. Only such a one can train under fsdp, where it sees flat shards.
class ElementwiseOptimizer {
 public:
  virtual ~ElementwiseOptimizer() = default;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_OPTIM_OPTIMIZER_H_
