#include "sconce/tools/train_cli/sweep.h"

#include <cstddef>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/config/print.h"
#include "sconce/config/sweep.h"
#include "sconce/tools/train_cli/ranks.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/report/sweep_report.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/summary_file.h"

namespace sconce::train_cli {
namespace {

using internal::PageState;
using Path = std::filesystem::path;

struct PlannedRun {
  SweepRun run;
  ExperimentConfig config;
};

// Loads every config first, so that a bad value costs no training.
absl::StatusOr<std::vector<PlannedRun>> PlanRuns(const ConfigRequest& request,
                                                 const SweepConfig& sweep) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<SweepRun> runs, ExpandSweep(sweep));
  std::vector<PlannedRun> planned;
  for (const SweepRun& run : runs) {
    ConfigRequest own = request;
    own.overrides.insert(own.overrides.end(), run.overrides.begin(),
                         run.overrides.end());
    ExperimentConfig config;
    ABSL_RETURN_IF_ERROR(LoadConfig(own, &config));
    config.clear_sweep();
    planned.push_back({run, std::move(config)});
  }
  return planned;
}

absl::StatusOr<Path> ChooseFolder(const ExperimentConfig& config, Path given) {
  FileSystem& files = LocalFileSystem();
  if (given.empty()) {
    return internal::MakeNumberedFolder(
        files, config.trainer().default_root_dir(), config.name());
  }
  ABSL_ASSIGN_OR_RETURN(const bool is_run, internal::IsRunFolder(files, given));
  if (!is_run) return given;
  return absl::AlreadyExistsError(absl::StrCat(
      given.string(), ": holds a single run; choose another --run_dir"));
}

// Keeps a single run from being started in the sweep's folder.
absl::Status Mark(const Path& folder, const SweepConfig& sweep) {
  return WriteFileAtomically(LocalFileSystem(), folder / internal::kSweepName,
                             PrintConfig(sweep));
}

absl::StatusOr<RunSummary> SummaryOfRanks(const ExperimentConfig& config,
                                          const Path& run_dir,
                                          const Surroundings& surroundings) {
  if (config.trainer().fast_dev_run() > 0) {
    return absl::InvalidArgumentError(
        "trainer.fast_dev_run: its ranks would write no result for the sweep; "
        "set trainer.devices=1");
  }
  const int status = FitOnRanks(config, run_dir, surroundings);
  if (status > kFirstSignalStatus)
    return RunSummary{.signal = status - kFirstSignalStatus};
  if (status != kDone) return absl::AbortedError("its ranks failed");
  return internal::ReadSummary(LocalFileSystem(),
                               run_dir / internal::kSummaryName);
}

absl::Status CheckHasMetric(const Metrics& metrics, const std::string& name) {
  if (metrics.contains(name)) return absl::OkStatus();
  const auto key = [](std::string* out, const auto& metric) {
    out->append(metric.first);
  };
  return absl::NotFoundError(
      absl::StrCat("sweep.metric: the first run has no \"", name, "\"; it has ",
                   absl::StrJoin(metrics, ", ", key)));
}

absl::Status Report(const SweepConfig& sweep,
                    const std::vector<SweepResult>& results, const Path& folder,
                    std::ostream& out) {
  const std::string table = RankedSweepTable(sweep, results);
  out << '\n' << table;
  return WriteFileAtomically(LocalFileSystem(), folder / "ranking.txt", table);
}

}  // namespace

int RunSweep(const ConfigRequest& request, const ExperimentConfig& config,
             const Path& folder, const Surroundings& surroundings) {
  const auto planned = PlanRuns(request, config.sweep());
  if (!planned.ok()) {
    return surroundings.Fail(WithContext(planned.status(), "sweep"), kBadInput);
  }
  const auto root = ChooseFolder(config, folder);
  if (!root.ok()) return surroundings.Fail(root.status(), kBadInput);

  internal::Console console(&surroundings.out);
  internal::SweepReport page(LocalFileSystem(), *root, config, planned->size(),
                             console);
  bool any_started = false;
  std::size_t finished = 0;
  std::vector<SweepResult> results;
  for (const auto& [run, run_config] : *planned) {
    surroundings.out << "\n== " << results.size() + 1 << " of "
                     << planned->size() << ": "
                     << absl::StrJoin(run.overrides, " ") << '\n';
    const auto summary = [&]() -> absl::StatusOr<RunSummary> {
      ABSL_ASSIGN_OR_RETURN(const auto engine, Engine::For(run_config));
      ABSL_ASSIGN_OR_RETURN(const bool launches,
                            MustLaunchRanks(run_config.trainer()));
      if (!launches) {
        ABSL_RETURN_IF_ERROR(engine->PrepareFit(
            run_config, {.run_dir = *root / run.folder,
                         .interrupts = surroundings.interrupts(),
                         .out = &surroundings.out}));
      }
      any_started = true;
      ABSL_RETURN_IF_ERROR(MakeFolders(LocalFileSystem(), *root));
      ABSL_RETURN_IF_ERROR(Mark(*root, config.sweep()));
      page.Write(results, &run, PageState::kRunning);
      return launches
                 ? SummaryOfRanks(run_config, *root / run.folder, surroundings)
                 : engine->Fit();
    }();
    if (!summary.ok()) {
      surroundings.Fail(summary.status(), kFailed);
      results.push_back({run, summary.status()});
      continue;
    }
    if (summary->signal != 0) {
      page.Write(results, &run, PageState::kStopped);
      surroundings.out << "To go on with the whole sweep, use --run_dir="
                       << root->string() << '\n';
      return kFirstSignalStatus + summary->signal;
    }
    const absl::Status ranks =
        CheckHasMetric(summary->metrics, config.sweep().metric());
    results.push_back({run, summary->metrics});
    if (++finished == 1 && !ranks.ok()) {
      page.Write(results, nullptr, PageState::kFailed);
      return surroundings.Fail(ranks, kFailed);
    }
  }
  if (!any_started) {
    std::error_code ignored;
    if (folder.empty()) std::filesystem::remove(*root, ignored);
    return kBadInput;
  }
  page.Write(results, nullptr,
             finished > 0 ? PageState::kFinished : PageState::kFailed);
  const absl::Status reported =
      Report(config.sweep(), results, *root, surroundings.out);
  if (!reported.ok()) return surroundings.Fail(reported, kFailed);
  return finished == results.size() ? kDone : kFailed;
}

}  // namespace sconce::train_cli
