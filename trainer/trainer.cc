#include "sconce/trainer/trainer.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/memory/memory.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/store.h"
#include "sconce/config/print.h"
#include "sconce/config/validate.h"
#include "sconce/modules/weights.h"
#include "sconce/trainer/best_weights.h"
#include "sconce/trainer/fit_loop.h"
#include "sconce/trainer/logging/announcements.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/logging/metrics_log.h"
#include "sconce/trainer/plan.h"
#include "sconce/trainer/preparation.h"
#include "sconce/trainer/random_state.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/non_modules.h"
#include "sconce/trainer/run/saver.h"
#include "sconce/trainer/run/start.h"
#include "sconce/trainer/run/state.h"
#include "sconce/trainer/run/summary_file.h"
#include "sconce/trainer/threads.h"

namespace sconce {

// Its methods throw; Trainer turns that into a Status.
class Trainer::Job {
 public:
  Job(ExperimentConfig config, RunOptions options)
      : files_(*options.files),
        interrupts_(options.interrupts),
        console_(options.out),
        run_{.config = std::move(config),
             .callbacks = std::move(options.callbacks),
             .user_state = options.state} {
    if (!options.run_dir.empty()) {
      folder_ = OrThrow(internal::RunFolder::Reopen(files_, options.run_dir));
    }
    const internal::Start start =
        FindStart(run_.config, folder_.get(), files_, console_);
    finished_ = start.finished;
    if (finished_.has_value()) return;
    PrepareRun(start.resume, files_, console_, run_);
    random_state_ = internal::RandomState();
    if (folder_ == nullptr) StartFolder(options.run_dir);
    if (start.resume.has_value()) NoteResuming(*start.resume);
  }

  RunSummary Fit() {
    TORCH_CHECK(!std::exchange(fitted_, true), "Fit was already called");
    if (finished_.has_value()) {
      console_.Say(absl::StrCat(run_dir().string(), " has already finished."));
    }
    const RunSummary summary = finished_.has_value() ? *finished_ : Train();
    console_.Say(internal::DescribeSummary(
        summary, run_.config.trainer().enable_checkpointing(), run_dir()));
    return summary;
  }

  const std::filesystem::path& run_dir() const { return folder_->path(); }
  const std::shared_ptr<Model>& model() const { return run_.model; }
  internal::Console& console() { return console_; }

 private:
  void StartFolder(std::filesystem::path path) {
    if (path.empty()) {
      path = OrThrow(internal::MakeNumberedFolder(
          files_, run_.config.trainer().default_root_dir(),
          run_.config.name()));
    }
    folder_ = OrThrow(internal::RunFolder::Start(files_, path));
  }

  void NoteResuming(const internal::ResumePoint& resume) {
    console_.Say(absl::StrCat("Resuming at step ", run_.progress.step, " from ",
                              resume.path.string()));
    for (const ConfigChange& change : DiffConfigs(resume.former, run_.config)) {
      console_.Say("  changed " + internal::FormatChanges({change}));
    }
    if (resume.continuation == internal::Continuation::kResume) {
      resumed_step_ = run_.progress.step;
    }
  }

  int ChooseThreads() {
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

  void PrepareFolder() {
    console_.OpenLog(run_dir() / internal::kLogName);
    if (!folder_->locked()) {
      console_.Warn(
          "this file system has no locks, so nothing keeps a second "
          "process out of the run's folder");
    }
    // From here until it is written again, the run is unfinished.
    OrThrow(files_.Remove(run_dir() / internal::kSummaryName));
    OrThrow(WriteFileAtomically(files_, run_dir() / internal::kConfigName,
                                PrintConfig(run_.config)));
    if (!resumed_step_.has_value()) {
      internal::SaveNonModules(files_, run_dir() / internal::kNonModulesName,
                               *run_.model);
    }
    if (!resumed_step_.has_value() ||
        OrThrow(files_.KindOf(run_dir() / internal::kPreprocessingName)) ==
            FileKind::kMissing) {
      internal::WriteFittedData(files_, run_dir(), *run_.data);
    }
  }

  RunSummary Train() {
    const int thread_count = ChooseThreads();
    const internal::ScopedThreads threads(thread_count);
    internal::SetRandomState(random_state_);
    PrepareFolder();
    console_.Say(internal::DescribeRun(run_.config, *run_.model, *run_.data,
                                       thread_count, run_dir()));
    internal::MetricsLog log = OrThrow(
        internal::MetricsLog::Open(files_, run_dir(), run_.progress.step));
    CheckpointStore store(files_, run_dir() / internal::kCheckpointsName,
                          internal::RetentionOf(run_.config.checkpoint()));
    if (resumed_step_.has_value()) store.MarkResumedFrom(*resumed_step_);
    // After another error, a save still under way may finish or fail.
    const absl::Cleanup settle = [&] {
      const absl::Status saved = store.Wait();
      if (!saved.ok()) console_.Warn(saved.message());
    };
    internal::Saver saver(run_, store, console_, [&] { return log.Sync(); });

    const int signal =
        internal::FitLoop(run_, log, saver, console_, interrupts_).Run();

    RunSummary summary = Summarize(signal);
    OrThrow(log.Sync());
    WriteLastWeights();
    if (signal == 0) TestBestWeights(run_, store, files_, console_, summary);
    OrThrow(internal::WriteSummary(files_, run_dir() / internal::kSummaryName,
                                   summary));
    return summary;
  }

  RunSummary Summarize(int signal) const {
    std::string reason(
        internal::Plan(run_.config.trainer()).LimitReached(run_.progress));
    if (run_.stop_requested) reason = "requested";
    return {.step = run_.progress.step,
            .epoch = run_.progress.epoch,
            .stop_reason = signal != 0 ? "signal" : reason,
            .signal = signal,
            .train_seconds = run_.train_seconds,
            .metrics = run_.latest};
  }

  void WriteLastWeights() {
    const TensorFile weights = WeightsOf(
        *run_.model, run_.progress.epoch_of_last_step(), run_.progress.step);
    OrThrow(WriteFileAtomically(
        files_, run_dir() / internal::kWeightsName,
        [&](WritableFile& out) { return WriteSafetensors(weights, out); }));
  }

  FileSystem& files_;
  Interrupts* interrupts_;
  internal::Console console_;
  internal::RunState run_;
  std::unique_ptr<internal::RunFolder> folder_;
  std::optional<RunSummary> finished_;
  // Set if the run goes on from a checkpoint of its own.
  std::optional<std::int64_t> resumed_step_;
  // As preparing left it, whatever the caller draws before Fit.
  at::Tensor random_state_;
  bool fitted_ = false;
};

absl::StatusOr<std::unique_ptr<Trainer>> Trainer::Create(
    ExperimentConfig config, RunOptions options) {
  FillDefaults(&config);
  ABSL_RETURN_IF_ERROR(ValidateConfig(config));
  if (config.has_sweep()) {
    return absl::InvalidArgumentError(
        "sweep: a Trainer takes one run; use train, or ExpandSweep");
  }
  if (options.files == nullptr ||
      std::ranges::count(options.callbacks, nullptr) > 0) {
    return absl::InvalidArgumentError("the file system or a callback is null");
  }
  return CatchAsStatus([&]() -> absl::StatusOr<std::unique_ptr<Trainer>> {
    return absl::WrapUnique(new Trainer(
        std::make_unique<Job>(std::move(config), std::move(options))));
  });
}

Trainer::Trainer(std::unique_ptr<Job> job) : job_(std::move(job)) {}

Trainer::~Trainer() = default;

absl::StatusOr<RunSummary> Trainer::Fit() {
  absl::StatusOr<RunSummary> summary = CatchAsStatus(
      [&]() -> absl::StatusOr<RunSummary> { return job_->Fit(); });
  if (!summary.ok()) job_->console().LogError(summary.status().message());
  return summary;
}

const std::filesystem::path& Trainer::run_dir() const {
  return job_->run_dir();
}

std::shared_ptr<Model> Trainer::model() const { return job_->model(); }

}  // namespace sconce
