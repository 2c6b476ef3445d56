// A step of a sparse embedding of 1M x 32 in the trainer, against LibTorch's
// own loop, as a ratio of times.
//
// Usage: sparse [--benchmark_...]
//
// They take turns every few steps, and a repetition reports the median turn of
// each. The run's one checkpoint, at its end, is in no turn.

#include <benchmark/benchmark.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/optim/adam.h>
#include <torch/optim/sgd.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <memory>
#include <sstream>
#include <string>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/config/load.h"
#include "sconce/modules/model.h"
#include "sconce/registry/registry.h"
#include "sconce/tools/benchmarks/sparse.pb.h"
#include "sconce/trainer/data/data_module.h"
#include "sconce/trainer/data/tensor_dataset.h"
#include "sconce/trainer/process_tuning.h"
#include "sconce/trainer/trainer.h"

namespace sconce {
namespace {

namespace nn = torch::nn;
using Clock = std::chrono::steady_clock;
using Values = std::vector<double>;

constexpr std::int64_t kRows = 1'000'000;
constexpr std::int64_t kWidth = 32;
constexpr std::int64_t kBatchSize = 256;
constexpr std::int64_t kSteps = 1000;
constexpr int kStepsInATurn = 50;
constexpr double kRate = 0.001;

TensorDict Samples() {
  return {{"input", at::randint(kRows, {kSteps * kBatchSize}, at::kLong)},
          {"target", at::randn({kSteps * kBatchSize, 1})}};
}

class Lookup : public Model {
 public:
  using Config = bench::LookupConfig;

  explicit Lookup(const Config& /*config*/) {}

  TensorDict forward(const TensorDict& batch) override {
    return {{"output", head(table(batch.at("input")))}};
  }

  Loss ComputeLoss(const TensorDict& batch,
                   const TensorDict& outputs) override {
    return {.value = at::mse_loss(outputs.at("output"), batch.at("target"))};
  }

  nn::Embedding table = register_module(
      "table", nn::Embedding(nn::EmbeddingOptions(kRows, kWidth).sparse(true)));
  nn::Linear head = register_module("head", nn::Linear(kWidth, 1));
};
SCONCE_REGISTER(Model, Lookup);

class Rows : public DataModule {
 public:
  using Config = bench::RowsConfig;

  explicit Rows(const Config& /*config*/)
      : DataModule({}, {.train = std::make_shared<TensorDataset>(Samples())}) {}
};
SCONCE_REGISTER(DataModule, Rows);

// LibTorch has no SparseAdam in C++, so with `adam` the table gets one from its
// sparse operations.
class StockLoop {
 public:
  explicit StockLoop(bool adam) {
    if (adam) {
      optimizer_ = std::make_unique<torch::optim::Adam>(
          model_.head->parameters(), kRate);
      means_ = at::zeros({kRows, kWidth});
      squares_ = at::zeros({kRows, kWidth});
    } else {
      optimizer_ =
          std::make_unique<torch::optim::SGD>(model_.parameters(), kRate);
    }
  }

  void Step() {
    const at::Tensor chosen =
        order_.narrow(0, steps_++ * kBatchSize, kBatchSize);
    const at::Tensor input = samples_.at("input").index_select(0, chosen);
    const at::Tensor target = samples_.at("target").index_select(0, chosen);
    optimizer_->zero_grad();
    at::mse_loss(model_.head(model_.table(input)), target).backward();
    optimizer_->step();
    if (means_.defined()) StepSparseAdam(model_.table->weight);
  }

 private:
  void StepSparseAdam(const at::Tensor& table) const {
    const at::NoGradGuard no_grad;
    const at::Tensor gradient = table.grad().coalesce();
    table.mutable_grad().reset();
    const auto sparse = [&](const at::Tensor& values) {
      return at::_sparse_coo_tensor_unsafe(gradient._indices(), values,
                                           table.sizes(), gradient.options());
    };
    const auto advance = [&](const at::Tensor& average, const at::Tensor& goal,
                             double share) {
      const at::Tensor former = average.sparse_mask(gradient)._values();
      const at::Tensor change = (goal - former).mul_(share);
      average.add_(sparse(change));
      return former + change;
    };
    const at::Tensor mean = advance(means_, gradient._values(), 0.1);
    const at::Tensor square =
        advance(squares_, gradient._values().square(), 0.001);
    table.add_(sparse(mean.div_(square.sqrt_().add_(1e-8))),
               -kRate * std::sqrt(1 - std::pow(0.999, steps_)) /
                   (1 - std::pow(0.9, steps_)));
  }

  Lookup model_{bench::LookupConfig()};
  TensorDict samples_ = Samples();
  at::Tensor order_ = at::randperm(kSteps * kBatchSize, at::kLong);
  std::unique_ptr<torch::optim::Optimizer> optimizer_;
  at::Tensor means_;
  at::Tensor squares_;
  std::int64_t steps_ = 0;
};

class TakeTurns : public Callback {
 public:
  explicit TakeTurns(bool adam) : loop_(adam) {}

  void OnStepEnd(RunHandle& run) override {
    if (run.progress().step % kStepsInATurn != 0) return;
    EndTurn(ours);
    for (int i = 0; i < kStepsInATurn; ++i) loop_.Step();
    EndTurn(stock);
  }

  // A step's microseconds in each turn.
  Values ours;
  Values stock;

 private:
  void EndTurn(Values& times) {
    const Clock::time_point now = Clock::now();
    times.push_back(
        std::chrono::duration<double, std::micro>(now - start_).count() /
        kStepsInATurn);
    start_ = now;
  }

  StockLoop loop_;
  Clock::time_point start_ = Clock::now();
};

double Median(Values values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// Logging, the progress bar, checkpoints and the NaN check are as by default.
void SparseStep(benchmark::State& state, const std::string& optimizer) {
  const auto config = OrThrow(ParseConfig<ExperimentConfig>(
      "model { lookup {} } data { batch_size: " + std::to_string(kBatchSize) +
      " rows {} } trainer { max_epochs: 1 } optimizer { " + optimizer +
      " {} }"));
  const std::filesystem::path run_dir =
      std::filesystem::temp_directory_path() /
      ("sconce_sparse_" + std::to_string(getpid()));
  while (state.KeepRunning()) {
    const auto turns = std::make_shared<TakeTurns>(optimizer != "sgd");
    std::ostringstream out;
    OrThrow(OrThrow(Trainer::Create(config, {.run_dir = run_dir,
                                             .callbacks = {turns},
                                             .out = &out}))
                ->Fit());
    std::filesystem::remove_all(run_dir);
    state.counters["sconce_us"] = Median(turns->ours);
    state.counters["libtorch_us"] = Median(turns->stock);
    state.counters["ratio"] = Median(turns->ours) / Median(turns->stock);
  }
}

void Repeated(benchmark::Benchmark* benchmark) {
  benchmark->Iterations(1)
      ->Repetitions(5)
      ->Unit(benchmark::kSecond)
      ->DisplayAggregatesOnly()
      ->ComputeStatistics("min",
                          [](const Values& v) { return std::ranges::min(v); })
      ->ComputeStatistics("max",
                          [](const Values& v) { return std::ranges::max(v); });
}

BENCHMARK_CAPTURE(SparseStep, sgd, "sgd")->Apply(Repeated);
BENCHMARK_CAPTURE(SparseStep, sparse_adam, "sparse_adam")->Apply(Repeated);

}  // namespace
}  // namespace sconce

int main(int argc, char** argv) {
  sconce::TuneProcessForTraining();
  benchmark::Initialize(&argc, argv);
  const absl::Status status =
      sconce::CatchAsStatus([] { benchmark::RunSpecifiedBenchmarks(); });
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
