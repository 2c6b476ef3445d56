#ifndef SCONCE_TRAINER_FIT_H_
#define SCONCE_TRAINER_FIT_H_

#include "absl/status/statusor.h"
#include "sconce/trainer/experiment.h"
#include "sconce/trainer/run_options.h"
#include "sconce/trainer/run_summary.h"

namespace sconce {

// Trains, validates and tests `experiment` as Trainer does, or resumes it in
// `options.run_dir`. The optimizer is AdamW, unless the experiment's options
// choose another. A process can train only one at a time.
absl::StatusOr<RunSummary> Fit(const Experiment& experiment,
                               RunOptions options = {});

}  // namespace sconce

#endif  // SCONCE_TRAINER_FIT_H_
