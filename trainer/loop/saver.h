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
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/checkpoint/retention.h"
#include "sconce/checkpoint/store.h"
#include "sconce/trainer/loop/shard_writer.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/run/outputs.h"
#include "sconce/trainer/setup/set_up.h"
#include "sconce/trainer/state/components.h"
#include "sconce/trainer/state/loop_state.h"

namespace sconce::internal {

// Says why a step is saved. With no reason, it is not.
struct SaveReason {
  // The clock's interval has passed.
  bool timed = false;
  // An interval of steps or epochs has passed, the run ends, or the step is
  // among the best. Only these are ranked, so that neither timing nor a stop
  // changes which is best.
  bool ranked = false;
  // The run may not get further, so all of its state is needed.
  bool complete = false;

  bool any() const { return timed || ranked || complete; }
};

// Decides when a run is saved, and saves it. In a process that writes no folder
// it only passes on requests and its own state, and writes its shards. Errors
// are thrown as StatusError.
class Saver {
 public:
  // `sync_logs` runs before each checkpoint appears, on another thread.
  Saver(PreparedRun& prepared, std::function<absl::Status()> sync_logs);
  // After another error, a save that is still under way may finish or fail.
  ~Saver();

  Saver(const Saver&) = delete;
  Saver& operator=(const Saver&) = delete;

  const CheckpointStore& store() const { return store_; }

  // Returns the step of the run's result so far: the best ranked one, or else
  // this one.
  std::int64_t result_step() const {
    return best_step_.value_or(state_.progress.step);
  }
  // Makes this step the result, whatever its score.
  void UseStepAsResult() { best_step_ = state_.progress.step; }
  // Call it when the validation samples have changed, so that old scores say
  // nothing.
  void ForgetScores();

  void Request(std::string name, std::filesystem::path folder);
  bool has_requests() const { return !requests_.empty(); }

  // `logged` is what this step logged. It leaves `complete` to NeedsAllState.
  SaveReason Decide(bool over, const Metrics& logged) const;
  bool NeedsAllState(bool stopping) const;
  bool HasWork(SaveReason reason) const;

  // Every rank must call it. After a failure, this save's or an earlier one's,
  // it tries once more to save the step before it throws.
  void Save(SaveReason reason, const Metrics& logged);

  // Saves this step as the run fails, unless it is saved already or its model
  // could not be restored. Returns whether it did.
  bool SaveBeforeFailing();

  // Call it after a step that is not saved, when the optimizer has its state.
  void ReserveOnce();
  // Returns once all is on disk.
  void Finish();

 private:
  using Clock = std::chrono::steady_clock;

  struct Named {
    std::string name;
    std::filesystem::path folder;
  };

  bool enabled() const;
  bool ScoresChooseResult() const;
  bool IntervalPassed() const;
  bool EntersTopK(const Metrics& logged) const;
  Checkpoint Capture(bool weights_only);
  // Returns how to save `checkpoint` into `parent`. Under fsdp the ranks write
  // their shards first.
  absl::StatusOr<SaveOptions> Stage(Checkpoint& checkpoint, bool weights_only,
                                    const std::filesystem::path& parent);
  void CheckRanksReachFolder();
  absl::Status SaveStep(SaveReason reason, const Metrics& logged);
  absl::Status SaveNamed();
  [[noreturn]] void RescueAndThrow(const absl::Status& error);

  const Components& run_;
  LoopState& state_;
  RunOutputs& outputs_;
  SaveOptions options_;
  CheckpointStore store_;
  ShardWriter shard_writer_;
  // Whether the other ranks are waiting to write their shards.
  bool has_all_ranks_ = false;
  std::vector<Named> requests_;
  // It is what the other ranks sent at the last call of Save.
  TensorFile other_ranks_;
  bool reserved_ = false;
  Clock::time_point last_save_ = Clock::now();
  // It is the score of the step that was last saved, for a second try.
  ScoredStep last_scored_;
  std::int64_t saved_step_ = 0;
  std::optional<std::int64_t> best_step_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_SAVER_H_
