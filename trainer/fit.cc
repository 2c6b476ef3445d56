#include "sconce/trainer/fit.h"

#include <utility>

#include "sconce/base/status.h"
#include "sconce/trainer/plain/given.h"
#include "sconce/trainer/trainer.h"

namespace sconce {

absl::StatusOr<RunSummary> Fit(const Experiment& experiment,
                               RunOptions options) {
  return CatchAsStatus([&] {
    const internal::GivenExperiment given(experiment);
    const auto trainer =
        OrThrow(Trainer::Create(given.Config("run"), std::move(options)));
    absl::StatusOr<RunSummary> summary = trainer->Fit();
    if (summary.ok() && trainer->model() == nullptr)
      given.LoadResultOf(trainer->run_dir());
    return summary;
  });
}

}  // namespace sconce
