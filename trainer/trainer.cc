#include "sconce/trainer/trainer.h"

#include <filesystem>
#include <memory>
#include <utility>

#include "absl/memory/memory.h"
#include "sconce/base/status.h"
#include "sconce/trainer/device/memory.h"
#include "sconce/trainer/loop/job.h"

namespace sconce {

absl::StatusOr<std::unique_ptr<Trainer>> Trainer::Create(
    ExperimentConfig config, RunOptions options) {
  return internal::WithMemoryRemedy(
      CatchAsStatus([&]() -> absl::StatusOr<std::unique_ptr<Trainer>> {
        return absl::WrapUnique(new Trainer(std::make_unique<internal::Job>(
            std::move(config), std::move(options))));
      }));
}

Trainer::Trainer(std::unique_ptr<internal::Job> job) : job_(std::move(job)) {}

Trainer::~Trainer() = default;

absl::StatusOr<RunSummary> Trainer::Fit() {
  absl::StatusOr<RunSummary> summary = internal::WithMemoryRemedy(
      CatchAsStatus([&]() -> absl::StatusOr<RunSummary> {
        internal::FitLoop* const loop = job_->Start();
        while (loop != nullptr && loop->BeginStep()) {
          loop->LearnFromData();
          loop->EndStep();
        }
        return job_->Finish();
      }));
  if (!summary.ok()) return job_->Fail(summary.status());
  return summary;
}

const std::filesystem::path& Trainer::run_dir() const {
  return job_->run_dir();
}

std::shared_ptr<Model> Trainer::model() const { return job_->run().model; }

}  // namespace sconce
