#include "sconce/trainer/run/saver.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"

namespace sconce::internal {

RetentionPolicy RetentionOf(const CheckpointConfig& config) {
  return {.top_k = config.top_k(),
          .higher_is_better = config.mode() == CheckpointConfig::MAX};
}

Saver::Saver(RunState& run, CheckpointStore& store, Console& console,
             std::function<absl::Status()> sync_logs)
    : run_(run),
      store_(store),
      console_(console),
      options_{.before_publish = std::move(sync_logs)} {}

void Saver::Request(std::string name, std::filesystem::path folder) {
  requests_.push_back({std::move(name), std::move(folder)});
}

bool Saver::IntervalPassed(Clock::time_point now) const {
  const CheckpointConfig& config = run_.config.checkpoint();
  const Progress& progress = run_.progress;
  if (config.has_every_n_steps() &&
      progress.step % config.every_n_steps() == 0) {
    return true;
  }
  using Minutes = std::chrono::duration<double, std::ratio<60>>;
  if (config.has_every_n_minutes() &&
      now - last_save_ >= Minutes(config.every_n_minutes())) {
    return true;
  }
  if (!progress.ends_epoch()) return false;
  if (config.has_every_n_epochs()) {
    return progress.epoch % config.every_n_epochs() == 0;
  }
  return !config.has_every_n_steps() && !config.has_every_n_minutes();
}

bool Saver::HasWork(Occasion occasion) const {
  return ((occasion.scheduled || occasion.stopping) &&
          run_.config.trainer().enable_checkpointing()) ||
         !requests_.empty() || !store_.status().ok();
}

void Saver::Save(Occasion occasion, const Metrics& line) {
  absl::Status status = SaveStep(occasion, line);
  if (status.ok()) status = SaveNamed();
  if (status.ok()) status = store_.status();
  if (!status.ok()) RescueAndThrow(status);
}

void Saver::ReserveOnce() {
  if (std::exchange(reserved_, true) ||
      !run_.config.trainer().enable_checkpointing()) {
    return;
  }
  OrThrow(store_.Reserve(
      CaptureRun(run_, run_.config.checkpoint().weights_only())));
}

void Saver::Finish() {
  if (const absl::Status status = store_.Wait(); !status.ok()) {
    RescueAndThrow(status);
  }
}

absl::Status Saver::SaveStep(Occasion occasion, const Metrics& line) {
  if (!run_.config.trainer().enable_checkpointing() ||
      !(occasion.scheduled || occasion.stopping)) {
    return absl::OkStatus();
  }
  const CheckpointConfig& config = run_.config.checkpoint();
  Checkpoint checkpoint =
      CaptureRun(run_, config.weights_only() && !occasion.stopping);
  // Were a stop's own checkpoint ranked, the stop could change which is best.
  if (const auto score = line.find(config.monitor());
      occasion.scheduled && score != line.end()) {
    last_scored_ = {checkpoint.step, score->second};
  }
  if (last_scored_.step == checkpoint.step) {
    checkpoint.score = last_scored_.score;
  }
  const absl::Status status = store_.Save(checkpoint, options_);
  last_save_ = Clock::now();
  return status;
}

absl::Status Saver::SaveNamed() {
  for (const auto& [name, folder] : std::exchange(requests_, {})) {
    ABSL_ASSIGN_OR_RETURN(
        const std::filesystem::path path,
        store_.SaveAs(CaptureRun(run_, /*weights_only=*/false), name, folder,
                      options_));
    console_.Say(absl::StrCat("Saving step ", run_.progress.step, " to ",
                              path.string()));
  }
  return absl::OkStatus();
}

void Saver::RescueAndThrow(const absl::Status& error) {
  store_.Wait().IgnoreError();
  const bool rescued = run_.config.trainer().enable_checkpointing() &&
                       SaveStep({.stopping = true}, {}).ok() &&
                       store_.Wait().ok();
  throw StatusError(absl::Status(
      error.code(),
      absl::StrCat(
          "could not save a checkpoint: ", error.message(), "; ",
          rescued ? absl::StrCat("a second try saved step ", run_.progress.step)
                  : "the earlier ones are whole")));
}

}  // namespace sconce::internal
