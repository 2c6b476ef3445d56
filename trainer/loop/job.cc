#include "sconce/trainer/loop/job.h"

#include <algorithm>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/checkpoint/store.h"
#include "sconce/config/print.h"
#include "sconce/config/validate.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/logging/announcements.h"
#include "sconce/trainer/loop/result.h"
#include "sconce/trainer/options/option_checks.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/run/non_modules.h"
#include "sconce/trainer/run/samples_file.h"
#include "sconce/trainer/run/summary_file.h"
#include "sconce/trainer/run/weights_file.h"
#include "sconce/trainer/setup/agreement.h"
#include "sconce/trainer/setup/set_up.h"
#include "sconce/trainer/run/rank_states.h"
#include "sconce/trainer/load/run_data.h"
#include "sconce/trainer/state/schedule_lengths.h"

namespace sconce::internal {
namespace {

// Returns the trainer's options.
const TrainerConfig& Check(ExperimentConfig& config,
                           const RunOptions& options) {
  FillDefaults(&config);
  OrThrow(ValidateConfig(config));
  if (config.has_sweep()) {
    throw StatusError(absl::InvalidArgumentError(
        "sweep: a Trainer takes one run; use train, or ExpandSweep"));
  }
  ApplyFastDevRun(*config.mutable_trainer());
  if (std::ranges::count(options.callbacks, nullptr) > 0) {
    throw StatusError(absl::InvalidArgumentError("a callback is null"));
  }
  return config.trainer();
}

FileSystem& NotNull(FileSystem* files) {
  if (files == nullptr)
    throw StatusError(absl::InvalidArgumentError("the file system is null"));
  return *files;
}

}  // namespace

struct Job::Live {
  Live(Job& job, int thread_count)
      : console(job.console_),
        threads(thread_count),
        switches(job.run_.config.trainer()),
        recorder(job.run_, job.files_,
                 job.folder_ == nullptr ? "" : job.run_dir_, console),
        store(job.files_, job.run_dir_ / kCheckpointsName,
              RetentionOf(job.run_.config.checkpoint())),
        saver(job.run_, store, console, [this] { return recorder.Sync(); }),
        profiler(Profiler::Create(
            Leads(job.ranks_.get()) ? job.run_.config.trainer().profiler()
                                    : TrainerConfig::NO_PROFILER,
            job.folder_ == nullptr ? "" : job.run_dir_ / kTraceName,
            job.run_.data->device())) {}

  // After another error, a save still under way may finish or fail.
  ~Live() {
    const absl::Status saved = store.Wait();
    if (!saved.ok()) console.Warn(saved.message());
  }

  Live(const Live&) = delete;
  Live& operator=(const Live&) = delete;

  Console& console;
  const ScopedThreads threads;
  const ScopedSwitches switches;
  Recorder recorder;
  CheckpointStore store;
  Saver saver;
  std::unique_ptr<Profiler> profiler;
  std::unique_ptr<FitLoop> loop;
};

Job::Job(ExperimentConfig config, RunOptions options, bool own_loop)
    : files_(NotNull(options.files), Check(config, options)),
      interrupts_(options.interrupts),
      ranks_(JoinRanks(*config.mutable_trainer())),
      console_(Leads(ranks_.get()) ? options.out : nullptr),
      run_{.config = std::move(config),
           .ranks = ranks_,
           .callbacks = std::move(options.callbacks),
           .user_state = options.state,
           .own_loop = own_loop} {
  const absl::Status status = CatchAsStatus([&] { Prepare(options.run_dir); });
  if (!status.ok()) OrThrow(ranks_ != nullptr ? ranks_->Fail(status) : status);
}

void Job::Prepare(const std::filesystem::path& run_dir) {
  CheckRanksHaveOneConfig(run_);
  WarnOfOtherFolders(run_, run_dir, console_);
  const bool leads = Leads(ranks_.get());
  const bool writes = leads && run_.config.trainer().fast_dev_run() == 0;
  if (writes && !run_dir.empty()) {
    run_dir_ = run_dir;
    files_.HoldsCheckpoints(run_dir_ / kCheckpointsName);
    folder_ = OrThrow(RunFolder::Reopen(files_, run_dir_));
    CheckCheckpointsLink(run_dir_);
    CheckOwnsCheckpoints(files_, run_dir_);
  }
  internal::Start start;
  if (leads) {
    start = FindStart(run_.config, folder_.get(), files_, console_);
    FillRunDefaults(run_.config);
    if (start.finished.has_value())
      CheckDataOfRun(run_.config, files_, run_dir_, console_);
  }
  ShareStart(run_, start, run_dir_);
  finished_ = start.finished;
  if (finished_.has_value()) return;
  const ExperimentConfig given = run_.config;
  const bool has_own_state = TakeUpRankState(run_, start.resume);
  {
    // cuDNN keeps the kernels that it chooses for the trial batch. The rate
    // finder meets NaN on purpose.
    TrainerConfig in_trials = run_.config.trainer();
    in_trials.clear_detect_anomaly();
    const ScopedSwitches switches(in_trials);
    PrepareRun(start.resume, files_, console_, run_);
  }
  stored_config_ = WithLengthsAsGiven(run_.config, given);
  if (!has_own_state) SeedRank(run_);
  if (start.resume.has_value()) SeedNewDevice(run_, start.resume->checkpoint);
  random_state_ = RandomStates();
  if (writes && folder_ == nullptr) StartFolder();
  if (ranks_ != nullptr) run_dir_ = ranks_->Broadcast(run_dir_);
  if (start.resume.has_value()) NoteResuming(*start.resume);
}

Job::~Job() = default;

FitLoop* Job::Start() {
  TORCH_CHECK(!std::exchange(started_, true), "Fit was already called");
  if (finished_.has_value()) {
    console_.Say(absl::StrCat(run_dir_.string(), " has already finished."));
    return nullptr;
  }
  const int threads = ChooseThreads();
  random_state_.Restore();
  if (folder_ != nullptr) PrepareFolder();
  console_.Say(
      DescribeRun(run_.config, *run_.model, *run_.data, threads, run_dir_));
  if (run_.config.trainer().enable_model_summary())
    console_.Say(FormatModelSummary(run_.model_summary));
  if (run_.config.trainer().enable_checkpointing() &&
      ValidatesOnAHandful(run_)) {
    console_.Say(
        "There are too few validation samples to choose a checkpoint by, so "
        "the result will be the last step; "
        "checkpoint.min_val_samples sets how many it takes.");
  }
  const DataFingerprint& data = run_.fingerprint;
  if (folder_ != nullptr && data.hashed.bytes < data.hashed.total_bytes)
    run_.hasher = std::make_unique<BackgroundHasher>(data.files, data.hashed);
  live_ = std::make_unique<Live>(*this, threads);
  if (resumed_.has_value()) {
    live_->store.MarkResumedFrom(resumed_->last.step);
    live_->saver.Resume(*resumed_);
  }
  live_->loop = std::make_unique<FitLoop>(
      run_, live_->recorder, live_->saver, files_,
      folder_ == nullptr ? "" : run_dir_, interrupts_, live_->profiler.get());
  return live_->loop.get();
}

RunSummary Job::Finish() {
  RunSummary summary =
      finished_.has_value() ? *finished_ : FinishTraining(*live_);
  live_.reset();
  console_.Say(DescribeSummary(
      summary, run_.config.trainer().enable_checkpointing(), run_dir_));
  return summary;
}

absl::Status Job::Fail(const absl::Status& error) {
  absl::Status cause = ranks_ != nullptr ? ranks_->Fail(error) : error;
  if (live_ != nullptr) live_->recorder.Fail(cause.message());
  // First, since a launcher may not wait for a save that is under way.
  console_.LogError(cause.message());
  live_.reset();
  return cause;
}

void Job::StartFolder() {
  if (run_dir_.empty()) {
    run_dir_ = OrThrow(MakeNumberedFolder(
        files_, run_.config.trainer().default_root_dir(), run_.config.name()));
    files_.HoldsCheckpoints(run_dir_ / kCheckpointsName);
  }
  const TrainerConfig& config = run_.config.trainer();
  const bool holds_checkpoints = config.enable_checkpointing() &&
                                 config.weights_save_path().empty() &&
                                 !files_.has_storage_plugin();
  folder_ = OrThrow(RunFolder::Start(files_, run_dir_, holds_checkpoints));
}

void Job::NoteResuming(const ResumePoint& resume) {
  console_.Say(absl::StrCat("Resuming at step ", run_.progress.step, " from ",
                            resume.path.string()));
  for (const ConfigChange& change : DiffConfigs(resume.former, run_.config)) {
    console_.Say("  changed " + FormatChanges({change}));
  }
  if (RankCount(resume.former.trainer()) != RankCount(run_.config.trainer()))
    console_.Say(
        DescribeChangeOfRanks(resume.former, run_.config, run_.progress));
  if (resume.continuation != Continuation::kResume || folder_ == nullptr)
    return;
  const Checkpoint& last = resume.checkpoint;
  resumed_ = {.last = {last.step, last.score},
              .result_step = last.result_step.value_or(last.step)};
  if (last.result_step.has_value()) return;
  // Format version 1 does not name its result.
  ReadRunWeights(files_, run_dir_, RunWeights::kResult,
                 [&](const std::filesystem::path& path) {
                   const absl::StatusOr<CheckpointInfo> info =
                       ReadCheckpointInfo(files_, path);
                   if (info.ok()) resumed_->result_step = info->step;
                   return info.status();
                 })
      .IgnoreError();
}

int Job::ChooseThreads() {
  const TrainerConfig& config = run_.config.trainer();
  const int threads = config.has_threads()
                          ? config.threads()
                          : std::min(run_.threads, at::get_num_threads());
  if (run_.progress.step == 0) run_.threads = threads;
  if (threads != run_.threads) {
    console_.Warn(absl::StrCat(
        "the thread count was ", run_.threads, " and is now ", threads,
        ", so rounding will differ from an unbroken run's"));
  }
  return threads;
}

void Job::PrepareFolder() {
  console_.OpenLog(run_dir_ / kLogName);
  if (!folder_->locked()) {
    console_.Warn(
        "this file system has no locks, so nothing keeps a second process out "
        "of the run's folder");
  }
  // From here until it is written again, the run is unfinished.
  OrThrow(files_.Remove(run_dir_ / kSummaryName));
  RetireRunWeights(files_, run_dir_, console_);
  OrThrow(folder_->UpgradeVersion(files_));
  WriteFile(kConfigName, PrintConfig(stored_config_));
  LinkCheckpoints(files_, run_dir_, run_.config.trainer());
  if (!resumed_.has_value())
    SaveNonModules(files_, run_dir_ / kNonModulesName, *run_.model);
  if (!resumed_.has_value() || ReadFittedData(files_, run_dir_) == nullptr)
    WriteFittedData(files_, run_dir_, *run_.fitted);
  WriteSamples(files_, run_dir_, {run_.fingerprint, run_.split});
  if (!run_.rate_curve.empty()) WriteFile(kRateCurveName, run_.rate_curve);
}

RunSummary Job::FinishTraining(Live& live) {
  const int signal = live.loop->Finish();
  RunSummary summary = {
      .step = run_.progress.step,
      .epoch = run_.progress.epoch,
      .stop_reason = std::string(signal != 0 ? "signal" : StopReason(run_)),
      .signal = signal,
      .train_seconds = run_.train_seconds};
  OrThrow(live.recorder.Sync());
  RunResult result =
      LoadResult(run_, live.saver.result_step(), /*needs_model=*/signal == 0,
                 live.store, files_, console_);
  summary.result_step = result.checkpoint.step;
  const std::uint32_t checksum =
      folder_ != nullptr
          ? WriteRunWeights(files_, run_dir_,
                            result.checkpoint.parts.at(kModelPart))
          : 0;
  result.checkpoint = {};
  if (live.profiler != nullptr) {
    const std::string profile = live.profiler->Finish();
    console_.Say(profile);
    WriteFile(kProfileName, profile + "\n");
  }
  if (signal == 0) {
    if (EvaluateResult(run_, live.recorder, result))
      summary.tested_step = summary.result_step;
    run_.model = result.model;
  }
  summary.metrics = std::move(result.metrics);
  live.recorder.Finish(summary);
  if (folder_ != nullptr)
    OrThrow(WriteSummary(files_, run_dir_ / kSummaryName, summary, checksum));
  // No rank reports success before rank 0 has written everything.
  if (ranks_ != nullptr) ranks_->Any(false);
  return summary;
}

void Job::WriteFile(const char* name, std::string_view text) {
  if (folder_ != nullptr)
    OrThrow(WriteFileAtomically(files_, run_dir_ / name, text));
}

}  // namespace sconce::internal
