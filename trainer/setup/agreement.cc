#include "sconce/trainer/setup/agreement.h"

#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/state.h"
#include "sconce/config/diff.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/options/resolve.h"
#include "sconce/trainer/options/resume_rules.h"
#include "sconce/trainer/plugin.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run_summary.h"

namespace sconce::internal {
namespace {

constexpr char kHowToPart[] =
    "for a run in each process, set trainer.devices=1 and trainer.num_nodes=1";

ExperimentConfig Parse(const std::string& text) {
  return OrThrow(ParseConfig<ExperimentConfig>(text));
}

void BroadcastSummary(Strategy& strategy, RunSummary& summary) {
  std::vector<std::string> names;
  std::vector<double> values;
  for (const auto& [name, value] : summary.metrics) {
    names.push_back(name);
    values.push_back(value);
  }
  StateRegistry state;
  state.Add("step", &summary.step);
  state.Add("epoch", &summary.epoch);
  state.Add("stop_reason", &summary.stop_reason);
  state.Add("train_seconds", &summary.train_seconds);
  state.Add("tested_step", &summary.tested_step);
  state.Add("result_step", &summary.result_step);
  state.Add("names", &names);
  state.Add("values", &values);
  strategy.BroadcastState(state);
  for (std::size_t i = 0; i < names.size(); ++i)
    summary.metrics[names[i]] = values[i];
}

}  // namespace

ExperimentConfig AgreeOnConfig(const ExperimentConfig& config,
                               Strategy& strategy) {
  ExperimentConfig own = config;
  // Only rank 0 uses it, and its default follows the working directory.
  own.mutable_trainer()->clear_default_root_dir();
  const std::vector<std::string> texts = strategy.AllGather(PrintConfig(own));
  for (std::size_t rank = 1; rank < texts.size(); ++rank) {
    TORCH_CHECK(texts[rank] == texts[0],
                "the ranks' configs differ; from rank 0 to rank ", rank, ": ",
                FormatChanges(DiffConfigs(Parse(texts[0]), Parse(texts[rank]))),
                "; ", kHowToPart);
  }
  // Machines may have different numbers of ranks.
  RankPlace place = ThisRank();
  place.local_size = static_cast<int>(strategy.Max({place.local_size})[0]);
  return WithRankCounts(config, place);
}

void WarnOfOtherFolders(const std::filesystem::path& run_dir,
                        Strategy& strategy, Console& console) {
  const std::vector<std::string> all = strategy.AllGather(run_dir.string());
  if (std::ranges::count(all, run_dir.string()) == std::ssize(all)) return;
  console.Warn(
      absl::StrCat("the ranks were given different folders, but train one "
                   "model, in rank 0's; ",
                   kHowToPart));
}

ExperimentConfig WithValuesOfRankZero(const ExperimentConfig& config,
                                      Strategy& strategy) {
  const std::string text = strategy.Broadcast(PrintConfig(config));
  if (strategy.is_rank_zero()) return config;
  const ExperimentConfig first = Parse(text);
  return WithValuesOfRun(config, &first);
}

void BroadcastStart(Start& start, Strategy& strategy) {
  start.config = WithValuesOfRankZero(start.config, strategy);
  if (strategy.Any(start.finished.has_value())) {
    BroadcastSummary(strategy, start.finished.has_value()
                                   ? *start.finished
                                   : start.finished.emplace());
  } else if (strategy.Any(start.resume.has_value())) {
    ResumePoint& resume =
        start.resume.has_value() ? *start.resume : start.resume.emplace();
    strategy.BroadcastCheckpoint(resume.checkpoint);
    resume.path = strategy.Broadcast(resume.path);
    if (strategy.Any(resume.is_branch()))
      resume.continuation = Continuation::kBranch;
    resume.former = ConfigIn(resume.checkpoint);
  }
}

}  // namespace sconce::internal
