#ifndef SCONCE_TRAINER_LOOP_JOB_H_
#define SCONCE_TRAINER_LOOP_JOB_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "absl/status/status.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/loop/fit_loop.h"
#include "sconce/trainer/loop/saver.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/storage.h"
#include "sconce/trainer/run_options.h"
#include "sconce/trainer/run_summary.h"
#include "sconce/trainer/run/find_start.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {

// A run from its config to its summary, for Trainer and Session to drive.
// Errors are thrown.
class Job {
 public:
  // Builds or restores the run, and only then takes a new folder.
  Job(ExperimentConfig config, RunOptions options, bool own_loop = false);
  ~Job();

  // Null for a run that had finished. Call it once, and then one of the next
  // two.
  FitLoop* Start();

  // Tests, and writes the weights and the summary.
  RunSummary Finish();

  // Returns the error, or what caused it on another rank.
  absl::Status Fail(const absl::Status& error);

  // Empty under fast_dev_run.
  const std::filesystem::path& run_dir() const { return run_dir_; }
  RunState& run() { return run_; }

 private:
  // What exists only while it trains.
  struct Live;

  void Prepare(const std::filesystem::path& run_dir);
  void StartFolder();
  void NoteResuming(const ResumePoint& resume);
  int ChooseThreads();
  void PrepareFolder();
  RunSummary FinishTraining(Live& live);
  void WriteFile(const char* name, std::string_view text);

  RunFiles files_;
  Interrupts* interrupts_;
  std::shared_ptr<Ranks> ranks_;
  Console console_;
  RunState run_;
  std::filesystem::path run_dir_;
  // Null unless this process writes.
  std::unique_ptr<RunFolder> folder_;
  std::optional<RunSummary> finished_;
  // Set if the run goes on from a checkpoint of its own.
  std::optional<ResumedSaves> resumed_;
  // What config.txtpb is to hold.
  ExperimentConfig stored_config_;
  // As preparing left it, whatever the caller draws before Start.
  RandomStates random_state_;
  bool started_ = false;
  std::unique_ptr<Live> live_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOOP_JOB_H_
