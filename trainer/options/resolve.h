// Turns the config that a user gave into the one that a run keeps. Each stage
// returns a new config, and setup/set_up.cc calls them in this order. Errors
// are thrown.

#ifndef SCONCE_TRAINER_OPTIONS_RESOLVE_H_
#define SCONCE_TRAINER_OPTIONS_RESOLVE_H_

#include <cstdint>
#include <optional>

#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/plugin.h"

namespace sconce::internal {

// Fills in the defaults, validates, and applies fast_dev_run.
ExperimentConfig Checked(ExperimentConfig config);

// Fills in `devices` and `num_nodes` for a job of several ranks. It throws if
// they are set to another job.
ExperimentConfig WithRankCounts(ExperimentConfig config,
                                const RankPlace& place);

// Fills in what a run keeps from start to start: the fields that have a
// `default_for_new_runs` or are `resolved`, and what its finders found.
// `former` is the config that the run had, or null at its first start.
ExperimentConfig WithValuesOfRun(ExperimentConfig config,
                                 const ExperimentConfig* former);

// Fills in the fields of the model that are marked as `resolved`, as `former`
// has them.
ExperimentConfig WithResolvedOf(const ExperimentConfig& former,
                                ExperimentConfig config);

// What auto_scale_batch_size and auto_lr_find chose.
struct FoundValues {
  std::optional<std::int32_t> batch_size;
  std::optional<double> lr;
};

ExperimentConfig WithFoundValues(ExperimentConfig config,
                                 const FoundValues& found);

// Gives a config that a run stored each `default_for_old_runs` that it lacks.
ExperimentConfig Migrated(ExperimentConfig stored);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIONS_RESOLVE_H_
