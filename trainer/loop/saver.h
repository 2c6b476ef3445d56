#ifndef SCONCE_TRAINER_LOOP_SAVER_H_
#define SCONCE_TRAINER_LOOP_SAVER_H_

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sconce/checkpoint/store.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

RetentionPolicy RetentionOf(const CheckpointConfig& config);

// Whether the run validates on too few targets to tell its weights apart.
bool ValidatesOnAHandful(const RunState& run);

// What a checkpoint that a run resumes from says of the checkpoints so far.
struct ResumedSaves {
  ScoredStep last;
  std::int64_t result_step = 0;
};

// Decides when a run is saved, and saves it. Errors are thrown as StatusError.
// On other ranks than 0 it only passes on requests.
class Saver {
 public:
  using Clock = std::chrono::steady_clock;

  // Why a step is saved; for no reason, it is not.
  struct SaveReason {
    // The clock's interval has passed.
    bool timed = false;
    // An interval of steps or epochs, the run's end, or a new best. Only these
    // are ranked, so that neither timing nor a stop changes which is best.
    bool ranked = false;
    // The run may not get further, so all of its state is needed.
    bool complete = false;

    bool any() const { return timed || ranked || complete; }
  };

  // `sync_logs` runs before each checkpoint appears, on another thread.
  Saver(RunState& run, CheckpointStore& store, Console& console,
        std::function<absl::Status()> sync_logs);

  void Resume(const ResumedSaves& saves);

  // The step of the run's result so far: the best ranked one, or else this one.
  std::int64_t result_step() const {
    return best_step_.value_or(run_.progress.step);
  }
  // Makes this step the result, whatever its score.
  void UseStepAsResult() { best_step_ = run_.progress.step; }

  // For when the validation samples have changed, and old scores say nothing.
  void ForgetScores();

  // Saves this step as the run fails, unless it is saved already or its model
  // could not be restored. Returns whether it did.
  bool SaveBeforeFailing(FileSystem& files,
                         const std::filesystem::path& run_dir);

  void Request(std::string name, std::filesystem::path folder);

  bool has_requests() const { return !requests_.empty(); }

  // `line` is what this step logged. It leaves `complete` to the next.
  SaveReason Decide(bool over, const Metrics& line) const;
  bool NeedsAllState(bool stopping) const;
  bool HasWork(SaveReason reason) const;

  // After a failure, this save's or an earlier
  // one's, it tries once more to save the step before it throws.
  void Save(SaveReason reason, const Metrics& line);

  // Call it after a step that is not saved, when the optimizer has its state.
  void ReserveOnce();

  // Returns once all is on disk.
  void Finish();

 private:
  struct Named {
    std::string name;
    std::filesystem::path folder;
  };

  bool enabled() const;
  bool ScoresChooseResult() const;
  bool IntervalPassed() const;
  bool EntersTopK(const Metrics& line) const;
  void NoteScore(double score);
  absl::Status SaveStep(SaveReason reason, const Metrics& line);
  absl::Status SaveNamed();
  [[noreturn]] void RescueAndThrow(const absl::Status& error);

  RunState& run_;
  CheckpointStore& store_;
  Console& console_;
  SaveOptions options_;
  std::vector<Named> requests_;
  bool reserved_ = false;
  Clock::time_point last_save_ = Clock::now();
  // The score of the step that was last saved, for a second try.
  ScoredStep last_scored_;
  std::int64_t saved_step_ = 0;
  std::optional<std::int64_t> best_step_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_SAVER_H_
