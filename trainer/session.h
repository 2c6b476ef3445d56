// A loop of your own, with the trainer's checkpoints, logs, callbacks and
// signals:
//
//   ABSL_ASSIGN_OR_RETURN(auto session, Session::Create(config, {.run_dir =
//   "runs/agent"})); while (session->Next()) {
//     session->Learn(Play(*session->model()));
//   }
//   ABSL_ASSIGN_OR_RETURN(const RunSummary summary, session->Finish());
//
// A step is one pass through the loop's body, however many updates it makes.
// All that must survive from one to the next belongs in RunOptions::state.

#ifndef SCONCE_TRAINER_SESSION_H_
#define SCONCE_TRAINER_SESSION_H_

#include <filesystem>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/run_options.h"
#include "sconce/trainer/run_summary.h"
#include "sconce/trainer/sized_batch.h"

namespace sconce {
namespace internal {
class FitLoop;
struct PreparedRun;
}  // namespace internal

// Use it from one thread.
class Session {
 public:
  // As Trainer::Create. The config's data is `own_loop`, or any other stream.
  static absl::StatusOr<std::unique_ptr<Session>> Create(
      ExperimentConfig config, RunOptions options = {});

  // Without Finish, the run resumes from its last checkpoint.
  ~Session();

  // Ends the step under way, which it logs and saves when due, and begins the
  // next. False at a limit, a stop request, a signal or an error.
  bool Next();

  // Within a step: one update by the run's Learner, whose loss counts towards
  // "train/loss". The batch is moved to the model's device and type. What the
  // model throws passes through.
  Loss Learn(const TensorDict& batch);
  // The same for several batches, as if they were joined.
  Loss LearnFromAll(std::span<const SizedBatch> batches);

  // Within a step: logs scores whose names start with "val/". They rank
  // checkpoints and reach callbacks and schedules, as a validation's do.
  void Report(const Metrics& metrics);

  // Within a step: as a callback has it.
  RunHandle& run();

  // Call it once Next has returned false. Returns the error that ended the
  // loop, if one did.
  absl::StatusOr<RunSummary> Finish();

  const std::filesystem::path& run_dir() const;

  // Null for a run that had finished.
  std::shared_ptr<Model> model() const;

 private:
  explicit Session(std::unique_ptr<internal::PreparedRun> run);

  internal::FitLoop& LoopInStep();

  std::unique_ptr<internal::PreparedRun> run_;
  std::unique_ptr<internal::FitLoop> loop_;
  enum class Stage : std::uint8_t {
    kNew,
    kInStep,
    kEnded,
    kFinished
  } stage_ = Stage::kNew;
  absl::Status status_;
};

}  // namespace sconce

#endif  // SCONCE_TRAINER_SESSION_H_
