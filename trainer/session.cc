#include "sconce/trainer/session.h"

#include <filesystem>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "absl/memory/memory.h"
#include "sconce/base/status.h"
#include "sconce/trainer/data/loader/batches.h"
#include "sconce/trainer/device/memory.h"
#include "sconce/trainer/loop/fit_loop.h"
#include "sconce/trainer/setup/set_up.h"

namespace sconce {

absl::StatusOr<std::unique_ptr<Session>> Session::Create(
    ExperimentConfig config, RunOptions options) {
  return internal::WithMemoryRemedy(
      CatchAsStatus([&]() -> absl::StatusOr<std::unique_ptr<Session>> {
        return absl::WrapUnique(new Session(
            internal::SetUpRun(std::move(config), options, /*own_loop=*/true)));
      }));
}

Session::Session(std::unique_ptr<internal::PreparedRun> run)
    : run_(std::move(run)) {}

Session::~Session() = default;

bool Session::Next() {
  if (stage_ >= Stage::kEnded) return false;
  const Stage former = std::exchange(stage_, Stage::kEnded);
  status_ = CatchAsStatus([&] {
    if (former == Stage::kNew) {
      if (run_->finished.has_value()) return;
      loop_ = std::make_unique<internal::FitLoop>(*run_);
      loop_->Begin();
    } else {
      loop_->EndStep();
    }
    if (loop_->BeginStep()) stage_ = Stage::kInStep;
  });
  return stage_ == Stage::kInStep;
}

Loss Session::Learn(const TensorDict& batch) {
  const bool has_rows = !batch.empty() && batch.begin()->second.dim() > 0;
  const SizedBatch only = {batch, has_rows ? batch.begin()->second.size(0) : 1};
  return LearnFromAll({&only, 1});
}

Loss Session::LearnFromAll(std::span<const SizedBatch> batches) {
  internal::FitLoop& loop = LoopInStep();
  std::vector<SizedBatch> placed;
  for (const SizedBatch& batch : batches)
    placed.push_back(
        {Placed(run_->built.components->data->module(), batch.tensors),
         batch.samples, batch.fraction});
  return loop.Learn(placed);
}

void Session::Report(const Metrics& metrics) {
  for (const auto& [name, value] : metrics) {
    TORCH_CHECK(name.starts_with("val/"), "\"", name,
                "\" must start with \"val/\"; log other values with a Logger");
  }
  LoopInStep().Report(metrics);
}

RunHandle& Session::run() { return LoopInStep().handle(); }

absl::StatusOr<RunSummary> Session::Finish() {
  if (stage_ != Stage::kEnded) {
    return absl::FailedPreconditionError(
        "call Finish once, after Next has returned false; to leave the loop "
        "early, call run().RequestStop()");
  }
  stage_ = Stage::kFinished;
  absl::StatusOr<RunSummary> summary =
      CatchAsStatus([&]() -> absl::StatusOr<RunSummary> {
        OrThrow(status_);
        return run_->finished.has_value()
                   ? internal::ReportFinished(*run_, *run_->finished)
                   : loop_->Finish();
      });
  if (!summary.ok())
    return internal::FailRun(*run_, std::move(loop_), summary.status());
  loop_.reset();
  return summary;
}

const std::filesystem::path& Session::run_dir() const {
  return run_->outputs.dir;
}

std::shared_ptr<Model> Session::model() const { return run_->model; }

internal::FitLoop& Session::LoopInStep() {
  TORCH_CHECK(stage_ == Stage::kInStep,
              "no step is under way: Next has not just returned true");
  return *loop_;
}

}  // namespace sconce
