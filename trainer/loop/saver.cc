#include "sconce/trainer/loop/saver.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/config/validate.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/optim/monitored.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/load/saved_model.h"

namespace sconce::internal {
namespace {

[[maybe_unused]] const bool kChecked =
    RegisterConfigCheck(CheckMode<CheckpointConfig>);

double LowerIsBetter(double score, const CheckpointConfig& config) {
  return config.mode() == CheckpointConfig::MAX ? -score : score;
}

// A run that keeps all still has one best.
int PlacesOf(const CheckpointConfig& config) {
  return config.top_k() < 0 ? 1 : config.top_k();
}

}  // namespace

RetentionPolicy RetentionOf(const CheckpointConfig& config) {
  return {.top_k = config.top_k(),
          .higher_is_better = config.mode() == CheckpointConfig::MAX};
}

bool ValidatesOnAHandful(const RunState& run) {
  const DataSpec& spec = run.data->spec();
  const CheckpointConfig& config = run.config.checkpoint();
  // Other samples, such as images to render, may each tell a great deal.
  const std::int64_t targets = spec.num_classes > 0 && spec.target_shape.empty()
                                   ? 1
                                   : std::ssize(spec.target_names);
  const std::int64_t count =
      ValidationPhase(*run.data, run.config).count * targets;
  return config.monitor().starts_with("val/") && count > 0 &&
         count < config.min_val_samples();
}

Saver::Saver(RunState& run, CheckpointStore& store, Console& console,
             std::function<absl::Status()> sync_logs)
    : run_(run),
      store_(store),
      console_(console),
      options_{.before_publish = std::move(sync_logs)} {}

void Saver::Resume(const ResumedSaves& saves) {
  last_scored_ = saves.last;
  saved_step_ = saves.last.step;
  if (ScoresChooseResult() && !run_.best_scores.empty())
    best_step_ = saves.result_step;
}

void Saver::ForgetScores() {
  run_.best_scores.clear();
  best_step_.reset();
}

bool Saver::ScoresChooseResult() const {
  return run_.config.checkpoint().top_k() != 0 && !ValidatesOnAHandful(run_);
}

bool Saver::SaveBeforeFailing(FileSystem& files,
                              const std::filesystem::path& run_dir) {
  if (!enabled() || saved_step_ == run_.progress.step) return false;
  // The step that failed may have grown the model already.
  {
    const KeepRandomState keep_random_state;
    RestoreModel(run_.config, run_.data->spec(),
                 CaptureModel(*run_.model, run_.progress), files, run_dir);
  }
  run_.other_ranks = {};
  return SaveStep({.complete = true}, {}).ok() && store_.Wait().ok();
}

void Saver::Request(std::string name, std::filesystem::path folder) {
  if (run_.config.trainer().fast_dev_run() > 0) return;
  requests_.push_back({std::move(name), std::move(folder)});
}

bool Saver::enabled() const {
  return run_.config.trainer().enable_checkpointing() &&
         Leads(run_.ranks.get());
}

Saver::SaveReason Saver::Decide(bool over, const Metrics& line) const {
  using Minutes = std::chrono::duration<double, std::ratio<60>>;
  if (!enabled()) return {};
  const CheckpointConfig& config = run_.config.checkpoint();
  constexpr double kMostMinutesAtRisk = 10;
  const Minutes interval(config.has_every_n_minutes() ? config.every_n_minutes()
                                                      : kMostMinutesAtRisk);
  return {.timed = Clock::now() - last_save_ >= interval,
          .ranked = over || IntervalPassed() || EntersTopK(line)};
}

bool Saver::NeedsAllState(bool stopping) const {
  // A run does not resume from a named checkpoint, so it gets its own.
  return enabled() && (stopping || has_requests());
}

bool Saver::IntervalPassed() const {
  const CheckpointConfig& config = run_.config.checkpoint();
  const Progress& progress = run_.progress;
  if (config.has_every_n_steps() &&
      progress.step % config.every_n_steps() == 0) {
    return true;
  }
  if (!progress.ends_epoch()) return false;
  if (config.has_every_n_epochs()) {
    return progress.epoch % config.every_n_epochs() == 0;
  }
  return !config.has_every_n_steps() && !config.has_every_n_minutes();
}

bool Saver::EntersTopK(const Metrics& line) const {
  const CheckpointConfig& config = run_.config.checkpoint();
  const auto score = line.find(config.monitor());
  if (config.has_every_n_epochs() || score == line.end() ||
      run_.validated_step != run_.progress.step || std::isnan(score->second)) {
    return false;
  }
  const auto& best = run_.best_scores;
  const auto rank =
      std::ranges::lower_bound(best, LowerIsBetter(score->second, config));
  return rank - best.begin() < PlacesOf(config);
}

void Saver::NoteScore(double score) {
  last_scored_ = {run_.progress.step, score};
  if (std::isnan(score)) return;
  const CheckpointConfig& config = run_.config.checkpoint();
  auto& best = run_.best_scores;
  if (ScoresChooseResult() &&
      (best.empty() || LowerIsBetter(score, config) <= best.front()))
    UseStepAsResult();
  best.push_back(LowerIsBetter(score, config));
  std::ranges::sort(best);
  best.resize(std::min<std::size_t>(best.size(), PlacesOf(config)));
}

bool Saver::HasWork(SaveReason reason) const {
  return reason.any() || !requests_.empty() || !store_.status().ok();
}

void Saver::Save(SaveReason reason, const Metrics& line) {
  if (!Leads(run_.ranks.get())) requests_.clear();
  absl::Status status = SaveStep(reason, line);
  if (status.ok()) status = SaveNamed();
  if (status.ok()) status = store_.status();
  if (!status.ok()) RescueAndThrow(status);
}

void Saver::ReserveOnce() {
  if (std::exchange(reserved_, true) || !enabled()) return;
  OrThrow(store_.Reserve(
      CaptureRun(run_, run_.config.checkpoint().weights_only())));
}

void Saver::Finish() {
  if (const absl::Status status = store_.Wait(); !status.ok()) {
    RescueAndThrow(status);
  }
}

absl::Status Saver::SaveStep(SaveReason reason, const Metrics& line) {
  if (!reason.any()) return absl::OkStatus();
  const CheckpointConfig& config = run_.config.checkpoint();
  if (reason.ranked && line.contains(config.monitor())) {
    NoteScore(line.at(config.monitor()));
  }
  Checkpoint checkpoint =
      CaptureRun(run_, config.weights_only() && !reason.complete);
  if (last_scored_.step == checkpoint.step) {
    checkpoint.score = last_scored_.score;
  }
  checkpoint.result_step = result_step();
  const absl::Status status = store_.Save(checkpoint, options_);
  saved_step_ = checkpoint.step;
  last_save_ = Clock::now();
  return status;
}

absl::Status Saver::SaveNamed() {
  for (const auto& [name, folder] : std::exchange(requests_, {})) {
    if (!folder.empty())
      ABSL_RETURN_IF_ERROR(
          CheckSparesOtherRuns(folder / name, RunDirOf(store_.PathOf(0))));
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
  const bool rescued =
      enabled() && SaveStep({.complete = true}, {}).ok() && store_.Wait().ok();
  throw StatusError(absl::Status(
      error.code(),
      absl::StrCat(
          "could not save a checkpoint: ", error.message(), "; ",
          rescued ? absl::StrCat("a second try saved step ", run_.progress.step)
                  : "the earlier ones are whole")));
}

}  // namespace sconce::internal
