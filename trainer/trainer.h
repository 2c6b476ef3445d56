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
#include "sconce/trainer/run_summary.h"    // IWYU pragma: export

namespace sconce {

// What the pointers point to must outlive the trainer.
struct RunOptions {
  // The run to start or to resume. Empty makes a new numbered folder under
  // trainer.default_root_dir.
  std::filesystem::path run_dir;
  // Called in this order. Those with state must keep their order on a resume.
  std::vector<std::shared_ptr<Callback>> callbacks;
  // State of your own, saved in each checkpoint and restored by `Create`.
  StateRegistry state;
  // Such as `&HandleSignals()`. With null, signals keep their usual effect.
  Interrupts* interrupts = nullptr;
  // Gets the progress and the summary. Null is silent.
  std::ostream* out = &std::cout;
  // Writes the checkpoints, metrics and weights. It may watch or fail the local
  // disk's operations, but its paths must be local ones.
  FileSystem* files = &LocalFileSystem();
};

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

  const std::filesystem::path& run_dir() const;

  // With the last step's weights. Null for a run that had finished.
  std::shared_ptr<Model> model() const;

 private:
  class Job;

  explicit Trainer(std::unique_ptr<Job> job);

  std::unique_ptr<Job> job_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_TRAINER_H_
