#include "sconce/tools/train_cli/sweep.h"

#include <cstddef>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/base/terminal_text.h"
#include "sconce/config/diff.h"
#include "sconce/config/print.h"
#include "sconce/config/sweep.h"
#include "sconce/tools/train_cli/ranks.h"
#include "sconce/tools/train_cli/sweep_folder.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/engine.h"
#include "sconce/trainer/load/run_data.h"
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
    const auto changes = DiffConfigs(planned.front().config.model().loss(),
                                     planned.back().config.model().loss());
    if (!changes.empty() && sweep.metric().ends_with("/loss")) {
      return absl::InvalidArgumentError(absl::StrCat(
          "runs that differ in model.loss.", changes.front().path,
          " have losses that cannot be compared; set sweep.metric to another, "
          "such as val/accuracy or val/rmse"));
    }
  }
  return planned;
}

// Sets `started` unless the ranks refuse their input.
absl::StatusOr<RunSummary> SummaryOfRanks(const ExperimentConfig& config,
                                          const Path& run_dir,
                                          const Surroundings& surroundings,
                                          bool& started) {
  if (config.trainer().fast_dev_run() > 0) {
    return absl::InvalidArgumentError(
        "trainer.fast_dev_run: its ranks would write no result for the sweep; "
        "set trainer.devices=1");
  }
  const int status = FitOnRanks(config, run_dir, surroundings);
  if (status == kBadInput)
    return absl::InvalidArgumentError("its ranks refused their input");
  started = true;
  if (status > kFirstSignalStatus)
    return RunSummary{.signal = status - kFirstSignalStatus};
  auto summary = internal::ReadSummary(LocalFileSystem(),
                                       run_dir / internal::kSummaryName);
  // Ranks that cannot print fail only after they have finished their run.
  if (status == kDone || (summary.ok() && !surroundings.out.good()))
    return summary;
  return absl::AbortedError("its ranks failed");
}

// Runs on different data must not be ranked together.
absl::Status CheckSameData(const std::vector<PlannedRun>& planned,
                           const Path& root, internal::Console& console) {
  std::set<std::string> checked;
  for (const auto& [run, config] : planned) {
    const Path run_dir = root / run.folder;
    std::error_code ignored;
    const bool has_trained =
        std::filesystem::exists(run_dir / internal::kCheckpointsName,
                                ignored) ||
        std::filesystem::exists(run_dir / internal::kSummaryName, ignored);
    if (!has_trained || !checked.insert(PrintConfig(config.data())).second)
      continue;
    ABSL_RETURN_IF_ERROR(CatchAsStatus([&] {
      internal::CheckDataOfRun(config, LocalFileSystem(), run_dir, console);
    }));
  }
  return absl::OkStatus();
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
  return WriteFileAtomically(LocalFileSystem(), folder / internal::kRankingName,
                             table);
}

}  // namespace

int RunSweep(const ConfigRequest& request, const ExperimentConfig& config,
             const Path& folder, const Surroundings& surroundings) {
  const auto planned = PlanRuns(request, config.sweep());
  if (!planned.ok()) {
    return surroundings.Fail(WithContext(planned.status(), "sweep"), kBadInput);
  }
  const auto held = SweepFolder::Open(config, folder);
  if (!held.ok()) return surroundings.Fail(held.status(), kBadInput);
  const Path& root = held->path();

  internal::Console console(&surroundings.out);
  if (!held->locked()) {
    console.Warn(
        "this file system has no locks, so nothing keeps a second process out "
        "of the sweep's folder");
  }
  if (const absl::Status same = CheckSameData(*planned, root, console);
      !same.ok())
    return surroundings.Fail(same, kBadInput);
  internal::EscapingStream out(surroundings.out);
  internal::SweepReport page(LocalFileSystem(), root, config, planned->size(),
                             console);
  bool any_started = false;
  std::size_t finished = 0;
  std::vector<SweepResult> results;
  for (const auto& [run, run_config] : *planned) {
    out << "\n== " << results.size() + 1 << " of " << planned->size() << ": "
        << absl::StrJoin(run.overrides, " ") << '\n'
        << std::flush;
    const auto summary = [&]() -> absl::StatusOr<RunSummary> {
      ABSL_ASSIGN_OR_RETURN(const auto engine, Engine::For(run_config));
      ABSL_ASSIGN_OR_RETURN(const bool launches,
                            MustLaunchRanks(run_config.trainer()));
      if (launches) {
        // Bad input must not cost an earlier sweep its report.
        if (any_started || held->is_new())
          page.Write(results, &run, PageState::kRunning);
        return SummaryOfRanks(run_config, root / run.folder, surroundings,
                              any_started);
      }
      ABSL_RETURN_IF_ERROR(engine->PrepareFit(
          run_config, {.run_dir = root / run.folder,
                       .interrupts = surroundings.interrupts(),
                       .out = &surroundings.out}));
      any_started = true;
      page.Write(results, &run, PageState::kRunning);
      return engine->Fit();
    }();
    if (!summary.ok()) {
      surroundings.Fail(summary.status(), kFailed);
      results.push_back({run, summary.status()});
      continue;
    }
    if (summary->signal != 0) {
      page.Write(results, &run, PageState::kStopped);
      out << "To go on with the whole sweep, use --run_dir=" << root.string()
          << '\n';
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
    held->RemoveIfNew();
    return kBadInput;
  }
  page.Write(results, nullptr,
             finished > 0 ? PageState::kFinished : PageState::kFailed);
  const absl::Status reported = Report(config.sweep(), results, root, out);
  if (!reported.ok()) return surroundings.Fail(reported, kFailed);
  return finished == results.size() ? kDone : kFailed;
}

}  // namespace sconce::train_cli
