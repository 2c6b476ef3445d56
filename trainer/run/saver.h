#ifndef SCONCE_TRAINER_RUN_SAVER_H_
#define SCONCE_TRAINER_RUN_SAVER_H_

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "sconce/checkpoint/store.h"
#include "sconce/trainer/experiment.pb.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run/state.h"

namespace sconce::internal {

RetentionPolicy RetentionOf(const CheckpointConfig& config);

// Decides when a run is saved, and saves it. Errors are thrown as StatusError.
class Saver {
 public:
  using Clock = std::chrono::steady_clock;

  // Why a step is saved.
  struct Occasion {
    // An interval has passed, or the run has ended.
    bool scheduled = false;
    // The run is about to stop early, so all of its state is needed.
    bool stopping = false;
  };

  // `sync_logs` runs before each checkpoint appears, on another thread.
  Saver(RunState& run, CheckpointStore& store, Console& console,
        std::function<absl::Status()> sync_logs);

  void Request(std::string name, std::filesystem::path folder);

  bool IntervalPassed(Clock::time_point now) const;
  bool HasWork(Occasion occasion) const;

  // `line` is what this step logged. After a failure, this save's or an earlier
  // one's, it tries once more to save the step before it throws.
  void Save(Occasion occasion, const Metrics& line);

  // Call it after a step that is not saved, when the optimizer has its state.
  void ReserveOnce();

  // Returns once all is on disk.
  void Finish();

 private:
  struct Named {
    std::string name;
    std::filesystem::path folder;
  };

  absl::Status SaveStep(Occasion occasion, const Metrics& line);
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
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_RUN_SAVER_H_
