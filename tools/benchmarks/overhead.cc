// What Sconce adds to a step of the Fashion MLP, as a ratio of times.
//
// Usage: overhead [--benchmark_...] [FASHION_MNIST_FOLDER]
//
// The contenders take turns every few steps, so a drift in the machine's speed
// falls on both alike.

#include <benchmark/benchmark.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/modules/find.h"
#include "sconce/modules/kernels/linear.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/step/backward.h"
#include "sconce/modules/kernels/step/update.h"
#include "sconce/modules/monitor.h"
#include "sconce/modules/updateable.h"
#include "sconce/trainer/load/build.h"
#include "sconce/trainer/process_tuning.h"
#include "sconce/trainer/trainer.h"

namespace sconce {
namespace {

namespace kernels = internal::kernels;
using Clock = std::chrono::steady_clock;

constexpr std::int64_t kBatchSize = 64;
constexpr double kRate = 0.002;

std::string data_path = "/usr/share/datasets/fashion-mnist";

double SecondsSince(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Logging, the progress bar, checkpoints and the NaN check are as by default.
ExperimentConfig FashionMlp() {
  ExperimentConfig config;
  OrThrow(LoadConfig({.texts = {{"benchmark", R"(
      model { mlp { hidden: [256, 128, 100] } }
      data { batch_size: 64  val_fraction: 0  idx {} }
      optimizer { adamw { lr: 0.002 } }
      schedule { cosine {} }
      trainer { max_epochs: 3 })"}},
                      .overrides = {"data.path=" + data_path}},
                     &config));
  return config;
}

// The fastest loop that one would write by hand: data already in floats, whole
// batches, the trainer's own kernels, and no logging, schedule or checkpoint.
class BareLoop {
 public:
  // It trains the tensors of `model`, which it never calls.
  BareLoop(const Model& model, Dataset& data)
      : parameters_(model.parameters()) {
    const TensorDict all = data.Gather({.indices = at::arange(data.size())});
    inputs_ = all.at("input").flatten(1);
    targets_ = all.at("target");
    for (const at::Tensor& parameter : parameters_) {
      means_.push_back(at::zeros_like(parameter));
      squares_.push_back(at::zeros_like(parameter));
    }
    order_ = at::randperm(targets_.size(0));
  }

  void Step() {
    Step([this](at::Tensor x) {
      const std::size_t last = parameters_.size() - 2;
      for (std::size_t i = 0; i < last; i += 2)
        x = kernels::LinearRelu(x, parameters_[i], parameters_[i + 1]).value();
      return at::linear(x, parameters_[last], parameters_[last + 1]);
    });
  }

  template <typename Forward>
  void Step(const Forward& forward) {
    if (position_ + kBatchSize > order_.size(0)) {
      order_ = at::randperm(order_.size(0));
      position_ = 0;
    }
    const at::Tensor rows = order_.narrow(0, position_, kBatchSize);
    position_ += kBatchSize;
    const internal::FastKernels fast;
    TORCH_CHECK(kernels::TryBackwardAlongChain(
        at::cross_entropy_loss(forward(inputs_.index_select(0, rows)),
                               targets_.index_select(0, rows))));

    const at::NoGradGuard no_grad;
    std::vector<at::Tensor> gradients;
    gradients.reserve(parameters_.size());
    for (at::Tensor& parameter : parameters_) {
      gradients.push_back(std::move(parameter.mutable_grad()));
    }
    steps_ += 1;
    TORCH_CHECK(
        kernels::TryAdam({.parameters = parameters_,
                          .gradients = gradients,
                          .means = means_,
                          .squares = squares_,
                          .steps = std::vector(parameters_.size(), steps_),
                          .lr = kRate,
                          .beta1 = 0.9,
                          .beta2 = 0.999,
                          .eps = 1e-8,
                          .weight_decay = 0.01,
                          .decoupled = true}));
  }

 private:
  std::vector<at::Tensor> parameters_;
  std::vector<at::Tensor> means_;
  std::vector<at::Tensor> squares_;
  at::Tensor steps_ = at::zeros({});
  at::Tensor inputs_;
  at::Tensor targets_;
  at::Tensor order_;
  std::int64_t position_ = 0;
};

// Gives the bare loop as many steps as the trainer has taken, inside the run.
class TakeTurns : public Callback {
 public:
  explicit TakeTurns(BareLoop& bare) : bare_(bare) {}

  void OnStepEnd(RunHandle& run) override {
    constexpr int kStepsInATurn = 21;
    if (run.progress().step % kStepsInATurn != 0) return;
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kStepsInATurn; ++i) bare_.Step();
    seconds += SecondsSince(start);
    steps += kStepsInATurn;
  }

  double seconds = 0;
  double steps = 0;

 private:
  BareLoop& bare_;
};

void Report(double ours, double bare, benchmark::State& state) {
  state.counters["sconce_us"] = 1e6 * ours;
  state.counters["bare_us"] = 1e6 * bare;
  state.counters["ratio"] = ours / bare;
}

void WholeTrainer(benchmark::State& state) {
  const ExperimentConfig config = FashionMlp();
  const auto data = internal::BuildData(config);
  BareLoop bare(*internal::BuildModel(config, data->spec()),
                *data->splits().train);
  const std::filesystem::path run_dir =
      std::filesystem::temp_directory_path() /
      ("sconce_overhead_" + std::to_string(getpid()));
  while (state.KeepRunning()) {
    const auto turns = std::make_shared<TakeTurns>(bare);
    std::ostringstream out;
    const RunSummary summary =
        OrThrow(OrThrow(Trainer::Create(config, {.run_dir = run_dir,
                                                 .callbacks = {turns},
                                                 .out = &out}))
                    ->Fit());
    std::filesystem::remove_all(run_dir);
    Report((summary.train_seconds - turns->seconds) /
               static_cast<double>(summary.step),
           turns->seconds / turns->steps, state);
  }
}

// One loop, which alternates between plain calls and the model's own forward
// with its tap points, the four stages' points and the updates of both trees.
void IdleTapsAndStepUpdates(benchmark::State& state) {
  constexpr int kSteps = 4000;
  const ExperimentConfig config = FashionMlp();
  const auto data = internal::BuildData(config);
  const auto model = internal::BuildModel(config, data->spec());
  BareLoop loop(*model, *data->splits().train);
  const std::array<TapPoint, 4> stages;
  const auto forward = [&](const at::Tensor& input) {
    at::Tensor logits = model->forward({{"input", input}}).at("logits");
    for (const TapPoint& stage : stages) stage.Pass(logits);
    return logits;
  };
  while (state.KeepRunning()) {
    std::array<std::vector<double>, 2> seconds;
    for (int step = 0; step < kSteps; ++step) {
      // Plain, full, full, plain: each follows each equally often.
      const bool full = (step + 1) % 4 >= 2;
      const Clock::time_point start = Clock::now();
      if (full) {
        UpdateTree(data, 0, step);
        UpdateTree(model, 0, step);
        loop.Step(forward);
        UpdateTreeEnd(model, 0, step);
        UpdateTreeEnd(data, 0, step);
      } else {
        loop.Step();
      }
      seconds[full].push_back(SecondsSince(start));
    }
    for (auto& times : seconds) std::ranges::sort(times);
    Report(seconds[1][kSteps / 4], seconds[0][kSteps / 4], state);
  }
}

void Repeated(benchmark::Benchmark* benchmark) {
  using Values = std::vector<double>;
  benchmark->Iterations(1)
      ->Repetitions(7)
      ->Unit(benchmark::kSecond)
      ->DisplayAggregatesOnly()
      ->ComputeStatistics("min",
                          [](const Values& v) { return std::ranges::min(v); })
      ->ComputeStatistics("max",
                          [](const Values& v) { return std::ranges::max(v); });
}

BENCHMARK(WholeTrainer)->Apply(Repeated);
BENCHMARK(IdleTapsAndStepUpdates)->Apply(Repeated);

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  sconce::TuneProcessForTraining();
  benchmark::Initialize(&argc, argv);
  if (argc > 1) sconce::data_path = argv[1];
  const absl::Status status =
      sconce::CatchAsStatus([] { benchmark::RunSpecifiedBenchmarks(); });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
