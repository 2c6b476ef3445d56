#include "sconce/tools/train_cli/sweep.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/files.h"
#include "sconce/base/status.h"
#include "sconce/config/sweep.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/trainer.h"

namespace sconce::train_cli {
namespace {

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

// Returns the exit status for the ranking itself.
int Report(const SweepConfig& sweep, const std::vector<SweepResult>& results,
           const Path& folder, const Surroundings& surroundings) {
  const std::string table = RankedSweepTable(sweep, results);
  surroundings.out << '\n' << table;
  const absl::Status written =
      WriteFileAtomically(LocalFileSystem(), folder / "ranking.txt", table);
  if (!written.ok()) return surroundings.Fail(written, kFailed);
  const auto best = RankSweep(sweep, results).front().metrics;
  if (!best.ok() || best->contains(sweep.metric())) return kDone;
  return surroundings.Fail(
      absl::NotFoundError(absl::StrCat(
          "sweep.metric: no run has \"", sweep.metric(), "\"; they have ",
          absl::StrJoin(*best, ", ",
                        [](std::string* out, const auto& metric) {
                          out->append(metric.first);
                        }))),
      kBadInput);
}

}  // namespace

int RunSweep(const ConfigRequest& request, const ExperimentConfig& config,
             Path folder, const Surroundings& surroundings) {
  const auto planned = PlanRuns(request, config.sweep());
  if (!planned.ok()) {
    return surroundings.Fail(WithContext(planned.status(), "sweep"), kBadInput);
  }
  const auto root = ChooseFolder(config, std::move(folder));
  if (!root.ok()) return surroundings.Fail(root.status(), kBadInput);

  int exit_status = kDone;
  std::vector<SweepResult> results;
  for (const auto& [run, run_config] : *planned) {
    surroundings.out << "\n== " << results.size() + 1 << " of "
                     << planned->size() << ": "
                     << absl::StrJoin(run.overrides, " ") << '\n';
    const auto trainer =
        Trainer::Create(run_config, {.run_dir = *root / run.folder,
                                     .interrupts = surroundings.interrupts(),
                                     .out = &surroundings.out});
    const auto summary = trainer.ok() ? (*trainer)->Fit() : trainer.status();
    if (!summary.ok()) {
      exit_status = std::max(
          exit_status, surroundings.Fail(summary.status(),
                                         trainer.ok() ? kFailed : kBadInput));
      results.push_back({run, summary.status()});
    } else if (summary->signal != 0) {
      surroundings.out << "To go on with the whole sweep, use --run_dir="
                       << root->string() << '\n';
      return kFirstSignalStatus + summary->signal;
    } else {
      results.push_back({run, summary->metrics});
    }
  }
  return std::max(exit_status,
                  Report(config.sweep(), results, *root, surroundings));
}

}  // namespace sconce::train_cli
