#include "sconce/trainer/trainer.h"

#include <filesystem>
#include <memory>
#include <utility>

#include "absl/memory/memory.h"
#include "sconce/base/status.h"
#include "sconce/trainer/device/memory.h"
#include "sconce/trainer/loop/fit_loop.h"
#include "sconce/trainer/setup/set_up.h"

namespace sconce {

absl::StatusOr<std::unique_ptr<Trainer>> Trainer::Create(
    ExperimentConfig config, RunOptions options) {
  return internal::WithMemoryRemedy(
      CatchAsStatus([&]() -> absl::StatusOr<std::unique_ptr<Trainer>> {
        return absl::WrapUnique(new Trainer(internal::SetUpRun(
            std::move(config), options, /*own_loop=*/false)));
      }));
}

Trainer::Trainer(std::unique_ptr<internal::PreparedRun> run)
    : run_(std::move(run)) {}

Trainer::~Trainer() = default;

absl::StatusOr<RunSummary> Trainer::Fit() {
  std::unique_ptr<internal::FitLoop> loop;
  absl::StatusOr<RunSummary> summary =
      CatchAsStatus([&]() -> absl::StatusOr<RunSummary> {
        TORCH_CHECK(!std::exchange(has_fitted_, true),
                    "Fit was already called");
        if (run_->finished.has_value())
          return internal::ReportFinished(*run_, *run_->finished);
        loop = std::make_unique<internal::FitLoop>(*run_);
        loop->Begin();
        while (loop->BeginStep()) {
          loop->LearnFromData();
          loop->EndStep();
        }
        return loop->Finish();
      });
  if (summary.ok()) return summary;
  return internal::FailRun(*run_, std::move(loop), summary.status());
}

const std::filesystem::path& Trainer::run_dir() const {
  return run_->outputs.dir;
}

std::shared_ptr<Model> Trainer::model() const { return run_->model; }

}  // namespace sconce
