#include "sconce/tools/smoke_cli/checks.h"

#include <ATen/ATen.h>
#include <torch/utils.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/patterns.h"
#include "sconce/modules/updateable.h"
#include "sconce/tools/smoke_cli/peak_memory.h"
#include "sconce/tools/smoke_cli/subject.h"
#include "sconce/trainer/optim/adam.pb.h"
#include "sconce/trainer/optim/optimizer.h"

namespace sconce::internal::smoke {
namespace {

constexpr std::uint64_t kSeed = 1;
constexpr std::int64_t kLeastSteps = 5;
constexpr std::int64_t kMostSteps = 50;
// A block that is skipped half the time misses all of these once in 4 billion.
constexpr int kStochasticPasses = 32;

Placement PlacementOf(const Settings& settings) {
  const std::map<std::string, at::ScalarType> types = {
      {"fp32", at::kFloat},
      {"fp64", at::kDouble},
      {"bf16_mixed", at::kBFloat16},
      {"fp16_mixed", at::kHalf}};
  return {at::Device(settings.device), types.at(settings.precision)};
}

void CheckFinite(const at::Tensor& tensor, const std::string& what) {
  TORCH_CHECK(tensor.defined(), what, " is undefined");
  const at::Tensor values = tensor.is_sparse() ? tensor._values() : tensor;
  TORCH_CHECK(values.isfinite().all().item<bool>(), what, " is not finite");
}

// `tolerance` is a share of each expected output's largest magnitude.
void CheckSame(const TensorDict& expected, const TensorDict& actual,
               double tolerance, const char* when) {
  TORCH_CHECK(expected.names() == actual.names(), "the outputs' names differ ",
              when);
  for (const auto& [name, ours] : expected) {
    const at::Tensor& theirs = actual.at(name);
    TORCH_CHECK(ours.sizes() == theirs.sizes(), "the shape of \"", name,
                "\" differs ", when);
    if (ours.numel() == 0) continue;
    const at::Tensor wide = ours.to(at::kComplexDouble);
    const auto gap = (wide - theirs).abs().max().item<double>();
    const auto scale = wide.abs().max().item<double>();
    TORCH_CHECK(gap <= tolerance * std::max(scale, 1e-3), "\"", name,
                "\" differs by ", gap, " ", when, "; its largest value is ",
                scale);
  }
}

// The checks of one entry. Each needs those before it, throws if it fails, and
// returns false if it does not apply.
class Trial {
 public:
  Trial(const ZooEntry& entry, Placement placement,
        const std::filesystem::path& scratch, Result& result)
      : entry_(entry),
        placement_(placement),
        checkpoint_(scratch / "checkpoint"),
        result_(result) {}

  bool Build() {
    if (!placement_.device.is_cpu()) {
      at::accelerator::setDeviceIndex(placement_.device.index());
    }
    torch::manual_seed(kSeed + 1);
    batch_ = entry_.make_batch();
    subject_.emplace(entry_, batch_, placement_, kSeed);
    model().train();
    UpdateTree(model(), 0, 0);
    std::set<const void*> seen;
    for (const auto& [name, parameter] : FindParameters(model())) {
      if (!seen.insert(parameter.unsafeGetTensorImpl()).second) continue;
      result_.parameters += parameter.numel();
      if (parameter.requires_grad()) trainable_.Set(name, parameter);
    }
    return true;
  }

  bool Forward() {
    torch::manual_seed(kSeed);
    output_ = subject_->Forward();
    return true;
  }

  bool Outputs() {
    outputs_ = subject_->Transform(std::exchange(output_, {}));
    TORCH_CHECK(!outputs_.empty(), "transform named no tensor");
    for (const auto& [name, output] : outputs_) {
      CheckFinite(output, "the output \"" + name + "\"");
    }
    return true;
  }

  bool Loss() {
    loss_ = subject_->Loss(std::exchange(outputs_, {}));
    CheckFinite(loss_, "the loss");
    TORCH_CHECK(loss_.numel() == 1, "the loss has the shape ", loss_.sizes(),
                ", and must be one number");
    first_loss_ = loss_.item<double>();
    return true;
  }

  bool Gradients() {
    if (trainable_.empty()) return false;
    TORCH_CHECK(loss_.requires_grad(),
                "the loss depends on no parameter; is an output detached?");
    std::exchange(loss_, {}).backward();
    const ZooAttributes& attributes = entry_.attributes;
    for (int pass = 1; attributes.has_stochastic_depth_prob &&
                       pass < kStochasticPasses && !Unreached().empty();
         ++pass) {
      const at::Tensor loss = NewLoss();
      if (loss.requires_grad()) loss.backward();
    }
    const std::vector<std::string> unreached = Unreached();
    TORCH_CHECK(attributes.has_control_flow || unreached.empty(),
                unreached.front(), " got no gradient (", unreached.size(),
                " in all); if that is meant, list it in unused_parameters");
    for (const auto& [name, parameter] : trainable_) {
      if (!parameter.grad().defined()) continue;
      TORCH_CHECK(!IsDeclaredUnused(name), name,
                  " is in unused_parameters, but got a gradient");
      CheckFinite(parameter.grad(), "the gradient of " + name);
    }
    return true;
  }

  bool Update() {
    if (trainable_.empty()) return false;
    OptimizerConfig config;
    config.MutableExtension(adam);
    optimizer_ = OrThrow(Optimizer::FromConfig(config));
    // On the host, so that they do not count towards a device's peak.
    TensorDict before = trainable_;
    before.Transform([](const std::string& /*name*/, const at::Tensor& value) {
      return value.detach().cpu().clone();
    });
    FinishStep();
    bool moved = false;
    for (const auto& [name, parameter] : trainable_) {
      CheckFinite(parameter, "after an update, " + name);
      moved = moved || !parameter.cpu().equal(before.at(name));
    }
    TORCH_CHECK(moved, "no parameter moved, so every gradient is zero");
    return true;
  }

  // Each step draws the same random numbers as the first, so that dropout
  // neither hides a fall nor fakes one.
  bool Learning() {
    if (trainable_.empty()) return false;
    std::vector<double> seconds;
    double loss = first_loss_;
    while (steps_ <= kLeastSteps ||
           (loss >= first_loss_ && steps_ < kMostSteps)) {
      torch::manual_seed(kSeed);
      const auto start = std::chrono::steady_clock::now();
      UpdateTree(model(), 0, steps_);
      const at::Tensor value = NewLoss();
      value.backward();
      FinishStep();
      // This also waits for the device to finish the update.
      loss = value.item<double>();
      seconds.push_back(std::chrono::duration<double>(
                            std::chrono::steady_clock::now() - start)
                            .count());
      CheckFinite(value, "the loss of step " + std::to_string(steps_));
    }
    std::ranges::sort(seconds);
    result_.step_seconds = seconds[seconds.size() / 2];
    result_.peak_memory_bytes = PeakMemory(placement_.device);
    TORCH_CHECK(loss < first_loss_, "the loss went from ", first_loss_, " to ",
                loss, " in ", steps_, " steps on one batch");
    return true;
  }

  bool Repeatability() {
    evaluated_ = subject_->Evaluate();
    for (const auto& [name, output] : evaluated_) {
      CheckFinite(output, "in eval mode, the output \"" + name + "\"");
    }
    CheckSame(evaluated_, subject_->Evaluate(), RepeatTolerance(),
              "between two evaluations");
    return true;
  }

  bool Checkpoint() {
    subject_->Save(checkpoint_, steps_);
    CheckSame(evaluated_, Reloaded(placement_), RepeatTolerance(),
              "after a checkpoint is loaded into a new model");
    return true;
  }

  // With the CPU at full precision.
  bool Agreement() {
    const bool mixed = placement_.mixed();
    if (mixed ? entry_.attributes.has_control_flow
              : placement_.device.is_cpu()) {
      return false;
    }
    const at::ScalarType type = mixed ? at::kFloat : placement_.precision;
    TensorDict expected = Reloaded({at::kCPU, type});
    // Rounding may rightly flip a branch, as above, or a discrete output.
    expected.Transform([&](const std::string& name, const at::Tensor& output) {
      const bool discrete = at::isIntegralType(output.scalar_type(), true);
      return mixed && discrete ? evaluated_.at(name) : output;
    });
    const double full_tolerance = type == at::kDouble ? 1e-6 : 1e-3;
    CheckSame(expected, evaluated_, mixed ? 0.1 : full_tolerance,
              "from the CPU's at full precision");
    return true;
  }

 private:
  torch::nn::Module& model() const { return subject_->model(); }

  at::Tensor NewLoss() const {
    return subject_->Loss(subject_->Transform(subject_->Forward()));
  }

  void FinishStep() {
    optimizer_->SetParameters(FindParameters(model()));
    optimizer_->Step();
    optimizer_->ZeroGrad();
    UpdateTreeEnd(model(), 0, steps_++);
  }

  bool IsDeclaredUnused(const std::string& name) const {
    return std::ranges::any_of(entry_.attributes.unused_parameters,
                               [&](const std::string& pattern) {
                                 return MatchesPathOrParent(pattern, name);
                               });
  }

  std::vector<std::string> Unreached() const {
    std::vector<std::string> names;
    for (const auto& [name, parameter] : trainable_) {
      if (!parameter.grad().defined() && !IsDeclaredUnused(name)) {
        names.push_back(name);
      }
    }
    return names;
  }

  TensorDict Reloaded(Placement placement) const {
    const Subject other(entry_, batch_, placement, kSeed + 2);
    other.Restore(checkpoint_);
    return other.Evaluate();
  }

  // Some GPU kernels add in whatever order their threads come.
  double RepeatTolerance() const {
    if (placement_.device.is_cpu()) return 0;
    return placement_.mixed() ? 1e-2 : 1e-5;
  }

  const ZooEntry& entry_;
  const Placement placement_;
  const std::filesystem::path checkpoint_;
  Result& result_;

  TensorDict batch_;
  std::optional<Subject> subject_;
  TensorDict trainable_;
  std::any output_;
  TensorDict outputs_;
  at::Tensor loss_;
  double first_loss_ = 0;
  std::shared_ptr<Optimizer> optimizer_;
  std::int64_t steps_ = 0;
  TensorDict evaluated_;
};

}  // namespace

void RunChecks(const ZooEntry& entry, const Settings& settings,
               const std::filesystem::path& scratch,
               absl::FunctionRef<void(const Result&)> report) {
  constexpr std::array kMethods = {&Trial::Build,      &Trial::Forward,
                                   &Trial::Outputs,    &Trial::Loss,
                                   &Trial::Gradients,  &Trial::Update,
                                   &Trial::Learning,   &Trial::Repeatability,
                                   &Trial::Checkpoint, &Trial::Agreement};
  static_assert(kMethods.size() == kChecks.size());
  CountingAllocator::Install();
  // cuDNN's default keeps 10 bits of a float32, too few to agree with the CPU.
  at::globalContext().setAllowTF32CuDNN(false);
  Result result = {.name = entry.name};
  Trial trial(entry, PlacementOf(settings), scratch, result);
  for (std::size_t i = 0; i < kChecks.size() && result.passed(); ++i) {
    result.failed_check = kChecks[i];
    result.checks[kChecks[i]] = "failed";
    report(result);
    const absl::StatusOr<bool> applied = CatchAsStatus(
        [&]() -> absl::StatusOr<bool> { return (trial.*kMethods[i])(); });
    if (applied.ok()) {
      result.failed_check.clear();
      result.checks[kChecks[i]] = *applied ? "passed" : "skipped";
    } else {
      result.error = applied.status().message();
    }
  }
  report(result);
}

}  // namespace sconce::internal::smoke
