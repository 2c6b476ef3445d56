// Trains an experiment in a folder, and resumes it there.
//
//   ABSL_ASSIGN_OR_RETURN(auto trainer,
//                         Trainer::Create(config, {.run_dir = "runs/first"}));
//   ABSL_ASSIGN_OR_RETURN(const RunSummary summary, trainer->Fit());

#ifndef SCONCE_TRAINER_TRAINER_H_
#define SCONCE_TRAINER_TRAINER_H_

#include <filesystem>
#include <iostream>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/callback.h"       // IWYU pragma: export
#include "sconce/trainer/experiment.pb.h"  // IWYU pragma: export
#include "sconce/trainer/interrupts.h"     // IWYU pragma: export
#include "sconce/trainer/run_options.h"
#include "sconce/trainer/run_summary.h"  // IWYU pragma: export

namespace sconce {

namespace internal {
struct PreparedRun;
}  // namespace internal

// It seeds and uses LibTorch's default generator, so a process trains one run
// at a time.
class Trainer {
 public:
  // Builds the run, or restores it from its newest whole checkpoint, and takes
  // its folder. An error here is one of config or input, and makes no folder.
  static absl::StatusOr<std::unique_ptr<Trainer>> Create(
      ExperimentConfig config, RunOptions options = {});

  ~Trainer();

  // Trains, validates and saves until a limit, a stop request or a signal;
  // then, but for a signal, tests. For a run that had finished, it returns the
  // stored summary. Call it once.
  absl::StatusOr<RunSummary> Fit();

  // Empty under fast_dev_run, which writes nothing.
  const std::filesystem::path& run_dir() const;

  // Once Fit has returned, the run's result; before, or after a signal, the
  // model in training. Null for a run that had finished. Under fsdp its
  // parameters are this rank's shards, so load the run to use the model.
  std::shared_ptr<Model> model() const;

 private:
  explicit Trainer(std::unique_ptr<internal::PreparedRun> run);

  std::unique_ptr<internal::PreparedRun> run_;
  bool has_fitted_ = false;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_TRAINER_H_
