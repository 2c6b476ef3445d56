#include "sconce/trainer/state/training_data.h"

#include <cstdint>
#include <memory>
#include <utility>

#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/setup/agreement.h"
#include "sconce/trainer/load/run_data.h"

namespace sconce::internal {

void PlanRun(RunState& run) {
  run.feed = std::make_unique<BatchSource>(
      run.data, run.config, run.ranks != nullptr ? run.ranks->rank() : 0);
  run.feed->set_stream_offset(run.stream_offset);
  if (run.model != nullptr) run.feed->FitBatchesTo(*run.model);
  run.plan = std::make_unique<Plan>(run.config.trainer(), run.feed->epoch());
  // So that a limit which does not fit is refused now.
  ValidationPhase(*run.data, run.config);
  TestPhase(*run.data, run.config);
}

bool ReloadDataIfDue(RunState& run) {
  const std::int64_t interval =
      run.config.trainer().reload_dataloaders_every_n_epochs();
  if (interval == 0 || !run.progress.ends_epoch() ||
      run.progress.epoch % interval != 0)
    return false;
  const std::shared_ptr<const FittedData> fitted = run.fitted;
  const KeepRandomState keep_random_state;
  // First, so that the data is never in memory twice.
  run.feed.reset();
  run.data.reset();
  LoadData({.fitted = fitted, .split = {.former = run.split, .is_own = true}},
           run);
  const DataSpec& now = run.data->spec();
  TORCH_CHECK(
      now.input_shape == fitted->spec.input_shape &&
          now.num_classes == fitted->spec.num_classes &&
          now.vocabulary_size == fitted->spec.vocabulary_size,
      "data: when it was built again, its shape or its classes had changed");
  CheckRanksHaveOneData(run);
  PlanRun(run);
  return true;
}

}  // namespace sconce::internal
