#include "sconce/trainer/loop/saver.h"

#include <chrono>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/config/validate.h"
#include "sconce/trainer/checkpoint_options.pb.h"
#include "sconce/trainer/device/random_state.h"
#include "sconce/trainer/evaluate/evaluation.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/optim/monitored.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/rank_states.h"
#include "sconce/trainer/state/save_and_resume.h"

namespace sconce::internal {
namespace {

[[maybe_unused]] const bool kChecked =
    RegisterConfigCheck(CheckMode<CheckpointConfig>);

}  // namespace

Saver::Saver(PreparedRun& prepared, std::function<absl::Status()> sync_logs)
    : run_(*prepared.built.components),
      state_(prepared.built.state),
      outputs_(prepared.outputs),
      options_{.before_publish = std::move(sync_logs)},
      store_(outputs_.files, outputs_.dir / kCheckpointsName,
             {.top_k = run_.config.checkpoint().top_k(),
              .higher_is_better =
                  run_.config.checkpoint().mode() == CheckpointConfig::MAX}),
      shard_writer_(run_, outputs_.files) {
  if (run_.strategy->is_sharded()) CheckRanksReachFolder();
  if (!prepared.resumed.has_value()) return;
  last_scored_ = prepared.resumed->last;
  saved_step_ = last_scored_.step;
  store_.MarkResumedFrom(saved_step_);
  if (ScoresChooseResult() && !state_.best_scores.empty())
    best_step_ = prepared.resumed->result_step;
}

Saver::~Saver() {
  const absl::Status saved = store_.Wait();
  if (!saved.ok()) outputs_.console.Warn(saved.message());
}

void Saver::CheckRanksReachFolder() {
  const ShardWriter::Shards probe = {{"probe", {}}};
  if (!run_.strategy->is_rank_zero()) {
    shard_writer_.Serve(
        [&](bool /*weights_only*/) -> const auto& { return probe; });
    return;
  }
  if (enabled()) {
    const std::filesystem::path folder = outputs_.dir / kCheckpointsName;
    const absl::Status reached =
        shard_writer_.Stage(probe, /*weights_only=*/false, folder).status();
    OrThrow(WithContext(
        reached,
        "under trainer.strategy=fsdp every rank writes into the run's folder"));
    OrThrow(shard_writer_.Tidy(folder));
  }
  shard_writer_.Dismiss();
}

void Saver::ForgetScores() {
  state_.best_scores.clear();
  best_step_.reset();
}

bool Saver::ScoresChooseResult() const {
  return run_.config.checkpoint().top_k() != 0 &&
         !ValidatesOnAHandful(run_.data->module(), run_.config);
}

bool Saver::SaveBeforeFailing() {
  if (!enabled() || saved_step_ == state_.progress.step ||
      run_.strategy->is_sharded())
    return false;
  // The step that failed may have grown the model already.
  {
    const KeepRandomState keep_random_state;
    RestoreModel(run_.config, run_.data->module().spec(),
                 CaptureModel(*run_.model, state_.progress), outputs_.files,
                 outputs_.dir);
  }
  other_ranks_ = {};
  return SaveStep({.complete = true}, {}).ok() && store_.Wait().ok();
}

void Saver::Request(std::string name, std::filesystem::path folder) {
  requests_.push_back({std::move(name), std::move(folder)});
}

bool Saver::enabled() const {
  return run_.config.trainer().enable_checkpointing() && outputs_.writes();
}

SaveReason Saver::Decide(bool over, const Metrics& logged) const {
  using Minutes = std::chrono::duration<double, std::ratio<60>>;
  if (!enabled()) return {};
  const CheckpointConfig& config = run_.config.checkpoint();
  constexpr double kMostMinutesAtRisk = 10;
  const Minutes interval(config.has_every_n_minutes() ? config.every_n_minutes()
                                                      : kMostMinutesAtRisk);
  return {.timed = Clock::now() - last_save_ >= interval,
          .ranked = over || IntervalPassed() || EntersTopK(logged)};
}

bool Saver::NeedsAllState(bool stopping) const {
  // A run does not resume from a named checkpoint, so it gets its own.
  return enabled() && (stopping || has_requests());
}

bool Saver::IntervalPassed() const {
  const CheckpointConfig& config = run_.config.checkpoint();
  const Progress& progress = state_.progress;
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

bool Saver::EntersTopK(const Metrics& logged) const {
  const CheckpointConfig& config = run_.config.checkpoint();
  const auto score = logged.find(config.monitor());
  return !config.has_every_n_epochs() && score != logged.end() &&
         state_.latest.validated_step == state_.progress.step &&
         state_.best_scores.WouldKeep(score->second, config);
}

Checkpoint Saver::Capture(bool weights_only) {
  Checkpoint checkpoint = CaptureRun(run_, state_, weights_only);
  if (!weights_only && !other_ranks_.tensors.empty())
    checkpoint.parts[kRanksPart] = other_ranks_;
  return checkpoint;
}

bool Saver::HasWork(SaveReason reason) const {
  return reason.any() || !requests_.empty() || !store_.status().ok();
}

void Saver::Save(SaveReason reason, const Metrics& logged) {
  Strategy& strategy = *run_.strategy;
  other_ranks_ = GatherRankStates(strategy, [&] {
    Checkpoint all = CaptureRun(run_, state_, /*weights_only=*/false);
    shard_writer_.Take(all);
    return all;
  });
  if (!outputs_.writes()) requests_.clear();
  if (strategy.is_sharded() && !strategy.is_rank_zero()) {
    shard_writer_.Serve([&](bool weights_only) {
      Checkpoint own = Capture(weights_only);
      return shard_writer_.Take(own);
    });
    return;
  }
  has_all_ranks_ = true;
  const absl::Cleanup alone = [this] { has_all_ranks_ = false; };
  absl::Status status = SaveStep(reason, logged);
  if (status.ok()) status = SaveNamed();
  if (status.ok()) status = store_.status();
  if (!status.ok()) RescueAndThrow(status);
  if (strategy.is_sharded()) shard_writer_.Dismiss();
}

absl::StatusOr<SaveOptions> Saver::Stage(Checkpoint& checkpoint,
                                         bool weights_only,
                                         const std::filesystem::path& parent) {
  SaveOptions options = options_;
  if (!run_.strategy->is_sharded()) return options;
  if (!has_all_ranks_)
    return absl::FailedPreconditionError("the other ranks have gone on");
  ABSL_RETURN_IF_ERROR(store_.Wait());
  ABSL_RETURN_IF_ERROR(shard_writer_.Tidy(outputs_.dir / kCheckpointsName));
  ABSL_ASSIGN_OR_RETURN(options.shards,
                        shard_writer_.Stage(shard_writer_.Take(checkpoint),
                                            weights_only, parent));
  return options;
}

void Saver::ReserveOnce() {
  if (std::exchange(reserved_, true) || !enabled()) return;
  Checkpoint like = Capture(run_.config.checkpoint().weights_only());
  shard_writer_.Take(like);
  OrThrow(store_.Reserve(like));
}

void Saver::Finish() {
  if (const absl::Status status = store_.Wait(); !status.ok()) {
    RescueAndThrow(status);
  }
}

absl::Status Saver::SaveStep(SaveReason reason, const Metrics& logged) {
  if (!reason.any()) return absl::OkStatus();
  const CheckpointConfig& config = run_.config.checkpoint();
  if (reason.ranked && logged.contains(config.monitor())) {
    const double score = logged.at(config.monitor());
    last_scored_ = {state_.progress.step, score};
    if (state_.best_scores.Add(score, config) && ScoresChooseResult())
      UseStepAsResult();
  }
  const bool weights_only = config.weights_only() && !reason.complete;
  Checkpoint checkpoint = Capture(weights_only);
  if (last_scored_.step == checkpoint.step) {
    checkpoint.score = last_scored_.score;
  }
  checkpoint.result_step = result_step();
  ABSL_ASSIGN_OR_RETURN(
      const SaveOptions options,
      Stage(checkpoint, weights_only, outputs_.dir / kCheckpointsName));
  const absl::Status status = store_.Save(checkpoint, options);
  saved_step_ = checkpoint.step;
  last_save_ = Clock::now();
  return status;
}

absl::Status Saver::SaveNamed() {
  for (const auto& [name, folder] : std::exchange(requests_, {})) {
    if (!folder.empty())
      ABSL_RETURN_IF_ERROR(
          CheckSparesOtherRuns(folder / name, RunDirOf(store_.PathOf(0))));
    Checkpoint checkpoint = Capture(/*weights_only=*/false);
    ABSL_ASSIGN_OR_RETURN(
        const SaveOptions options,
        Stage(checkpoint, /*weights_only=*/false,
              folder.empty() ? outputs_.dir / kCheckpointsName : folder));
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path path,
                          store_.SaveAs(checkpoint, name, folder, options));
    outputs_.console.Say(absl::StrCat("Saving step ", state_.progress.step,
                                      " to ", path.string()));
  }
  return absl::OkStatus();
}

void Saver::RescueAndThrow(const absl::Status& error) {
  store_.Wait().IgnoreError();
  const bool rescued =
      enabled() && SaveStep({.complete = true}, {}).ok() && store_.Wait().ok();
  throw StatusError(absl::Status(
      error.code(),
      absl::StrCat("could not save a checkpoint: ", error.message(), "; ",
                   rescued ? absl::StrCat("a second try saved step ",
                                          state_.progress.step)
                           : "the earlier ones are whole")));
}

}  // namespace sconce::internal
