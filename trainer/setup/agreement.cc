#include "sconce/trainer/setup/agreement.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/config/diff.h"
#include "sconce/config/load.h"
#include "sconce/config/print.h"
#include "sconce/trainer/device/devices.h"
#include "sconce/trainer/distributed/distributed.h"
#include "sconce/trainer/distributed/launch/cluster.h"
#include "sconce/trainer/distributed/messages.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/options/resume_rules.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/run/samples_file.h"

namespace sconce::internal {
namespace {

constexpr char kHowToPart[] =
    "for a run in each process, set trainer.devices=1 and trainer.num_nodes=1";

ExperimentConfig Parse(const std::string& text) {
  return OrThrow(ParseConfig<ExperimentConfig>(text));
}

TensorFile FileOf(const Metrics& metrics) {
  TensorFile file;
  for (const auto& [name, value] : metrics)
    file.tensors.Set(name, at::scalar_tensor(value, at::kDouble));
  return file;
}

void ShareSummary(Ranks& ranks, RunSummary& summary) {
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
  ShareState(ranks, state);
  for (std::size_t i = 0; i < names.size(); ++i)
    summary.metrics[names[i]] = values[i];
}

void ShareResumePoint(Ranks& ranks, ResumePoint& resume) {
  ShareCheckpoint(ranks, resume.checkpoint);
  resume.path = ranks.Broadcast(resume.path);
  if (ranks.Any(resume.continuation == Continuation::kBranch))
    resume.continuation = Continuation::kBranch;
  resume.former = ConfigIn(resume.checkpoint);
}

}  // namespace

std::shared_ptr<Ranks> JoinRanks(const TrainerConfig& config) {
  const RankPlace place = LocateRank(config);
  SetThisRank(place);
  if (place.size > 1) {
    // First, so that an absent GPU is this rank's error, and no mystery to all.
    ChooseDevice(config);
    return std::make_shared<Ranks>(place, RankTimeout(config));
  }
  TORCH_CHECK(LocalProcessCount(config) == 1 && config.num_nodes() <= 1,
              "trainer.devices or trainer.num_nodes asks for several ranks, "
              "but this is one process; start it with torchrun or SLURM, or "
              "call LaunchRanks in its main");
  return nullptr;
}

void CheckRanksHaveOneConfig(RunState& run) {
  if (run.ranks == nullptr) return;
  ExperimentConfig own = run.config;
  // Only rank 0 uses it, and its default follows the working directory.
  own.mutable_trainer()->clear_default_root_dir();
  const std::vector<std::string> texts = run.ranks->AllGather(PrintConfig(own));
  for (std::size_t rank = 1; rank < texts.size(); ++rank) {
    TORCH_CHECK(texts[rank] == texts[0],
                "the ranks' configs differ; from rank 0 to rank ", rank, ": ",
                FormatChanges(DiffConfigs(Parse(texts[0]), Parse(texts[rank]))),
                "; ", kHowToPart);
  }
  // Machines may have different numbers of ranks.
  RankPlace place = ThisRank();
  place.local_size = static_cast<int>(run.ranks->Max({place.local_size})[0]);
  ResolveRankCounts(place, *run.config.mutable_trainer());
}

void CheckRanksHaveOneData(const RunState& run) {
  if (run.ranks == nullptr) return;
  // Data that shards itself must still give every rank as many steps.
  const bool is_split = ShareCount(run.config.trainer()) > 1;
  const std::vector<std::string> all = run.ranks->AllGather(absl::StrCat(
      "splits of ", absl::StrJoin(run.fingerprint.sizes, ", "), " samples",
      is_split ? absl::StrCat(
                     " with the checksum ",
                     absl::Hex(run.fingerprint.digest ^ run.fingerprint.crc32c))
               : ""));
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    TORCH_CHECK(all[rank] == all[0], "data: rank 0 has ", all[0], ", but rank ",
                rank, " has ", all[rank]);
  }
}

void WarnOfOtherFolders(const RunState& run,
                        const std::filesystem::path& run_dir,
                        Console& console) {
  if (run.ranks == nullptr) return;
  const std::vector<std::string> all = run.ranks->Gather(run_dir.string());
  if (std::ranges::count(all, run_dir.string()) == std::ssize(all)) return;
  console.Warn(
      absl::StrCat("the ranks were given different folders, but train one "
                   "model, in rank 0's; ",
                   kHowToPart));
}

void ShareStart(RunState& run, Start& start, std::filesystem::path& run_dir) {
  if (run.ranks == nullptr) return;
  Ranks& ranks = *run.ranks;
  run_dir = ranks.Broadcast(run_dir);
  ShareTunedValues(run);
  if (ranks.Any(start.finished.has_value())) {
    ShareSummary(ranks, start.finished.has_value() ? *start.finished
                                                   : start.finished.emplace());
  } else if (ranks.Any(start.resume.has_value())) {
    ShareResumePoint(ranks, start.resume.has_value() ? *start.resume
                                                     : start.resume.emplace());
  }
}

void ShareTunedValues(RunState& run) {
  if (run.ranks == nullptr) return;
  KeepRunValues(Parse(run.ranks->Broadcast(PrintConfig(run.config))),
                run.config);
}

void ShareDataHistory(const RunState& run, DataHistory& history) {
  if (run.ranks == nullptr) return;
  Ranks& ranks = *run.ranks;
  Checkpoint message;
  if (history.fitted != nullptr)
    message.parts["fitted"] = EncodeFittedData(*history.fitted);
  if (history.split.former != nullptr)
    message.parts["split"].tensors = EncodeSplitRecord(*history.split.former);
  ShareCheckpoint(ranks, message);
  const auto version =
      ranks.Max({history.fitted != nullptr ? history.fitted->format_version : 0,
                 history.split.is_version_1 ? 1 : 0});
  if (ranks.is_rank_zero()) return;
  history.split = {.is_own = true, .is_version_1 = version[1] != 0};
  if (message.parts.contains("fitted"))
    history.fitted = DecodeFittedData(message.parts.at("fitted"),
                                      static_cast<int>(version[0]));
  if (message.parts.contains("split"))
    history.split.former = DecodeSplitRecord(message.parts.at("split").tensors);
}

void AverageOverRanks(const RunState& run, Metrics& metrics) {
  if (run.ranks == nullptr || !run.ranks->Any(!metrics.empty())) return;
  std::map<std::string, std::pair<double, int>> sums;
  for (const TensorFile& file : AllGather(*run.ranks, FileOf(metrics))) {
    for (const auto& [name, value] : file.tensors) {
      sums[name].first += value.item<double>();
      ++sums[name].second;
    }
  }
  for (const auto& [name, sum] : sums) metrics[name] = sum.first / sum.second;
}

}  // namespace sconce::internal
