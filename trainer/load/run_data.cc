#include "sconce/trainer/load/run_data.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/run_result.h"
#include "sconce/config/diff.h"
#include "sconce/config/options.pb.h"
#include "sconce/config/slot.h"
#include "sconce/trainer/data/data.pb.h"
#include "sconce/trainer/data/files/file_hasher.h"
#include "sconce/trainer/data/hash.h"
#include "sconce/trainer/data/hold_out.h"
#include "sconce/trainer/load/saved_model.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/fitted_file.h"
#include "sconce/trainer/run/folder.h"
#include "sconce/trainer/run/samples_file.h"

namespace sconce::internal {
namespace {

using Path = std::filesystem::path;

// Keeps in `drawn` what the weights trained on before, and no longer do.
void CarryOver(const SplitRecord& former, SplitRecord& drawn) {
  if (drawn.trained_before.empty() && former.keys == drawn.keys &&
      former.splits == drawn.splits) {
    drawn.trained_before = former.trained_before;
    return;
  }
  absl::flat_hash_set<std::uint64_t> gone(drawn.trained_before.begin(),
                                          drawn.trained_before.end());
  for (const std::uint64_t key : TrainedKeys(former)) gone.insert(key);
  for (std::size_t i = 0; i < drawn.keys.size(); ++i) {
    if (drawn.splits[i] == Split::kTrain) gone.erase(drawn.keys[i]);
  }
  drawn.trained_before.assign(gone.begin(), gone.end());
  std::ranges::sort(drawn.trained_before);
}

std::string ForShell(const std::string& word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("/._-+=:,@", c);
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
}

// The fields that name the data's files, with their values.
std::vector<std::pair<std::string, std::string>> PathsIn(
    const DataConfig& slot) {
  const auto& data =
      DataConfig::GetReflection()->GetMessage(slot, OrThrow(SlotChoice(slot)));
  std::vector<std::pair<std::string, std::string>> paths;
  for (int i = 0; i < data.GetDescriptor()->field_count(); ++i) {
    const google::protobuf::FieldDescriptor& one =
        *data.GetDescriptor()->field(i);
    const FieldRules& rules = one.options().GetExtension(field);
    if (rules.path() && rules.may_change() == FieldRules::NEVER &&
        !one.is_repeated() &&
        !data.GetReflection()->GetString(data, &one).empty())
      paths.emplace_back(one.name(),
                         data.GetReflection()->GetString(data, &one));
  }
  return paths;
}

// `weights` is a run's folder, or a checkpoint that lies in none.
[[noreturn]] void RefuseChangedData(std::string_view cause,
                                    const ExperimentConfig& config,
                                    FileSystem& files, const Path& weights) {
  const std::string folder = (weights / "").parent_path();
  std::string remedy = ForShell("model.weights=" + folder);
  if (LooksLikeRun(files, weights)) {
    for (const auto& [field, path] : PathsIn(config.data()))
      absl::StrAppend(&remedy, " ",
                      ForShell(absl::StrCat("data.", field, "=", path)));
    remedy = absl::StrCat(
        "train ", ForShell(absl::StrCat("--config=", folder, "/", kConfigName)),
        " ", remedy,
        config.trainer().resume_from_checkpoint().empty()
            ? ""
            : " trainer.resume_from_checkpoint=");
  }
  throw StatusError(absl::FailedPreconditionError(
      absl::StrCat(cause,
                   "\nThe run can go on only with the data that it had. To "
                   "start a new run from its weights, use:\n  ",
                   remedy)));
}

std::string DescribeChange(const ExperimentConfig& config,
                           const DataFingerprint& former,
                           const DataFingerprint& now) {
  const std::string path = absl::StrJoin(
      PathsIn(config.data()), " or ",
      [](std::string* out, const auto& named) { out->append(named.second); });
  std::string text = absl::StrCat("data: ", path, path.empty() ? "" : ": ",
                                  "holds other samples than the run had");
  if (former.sizes != now.sizes) {
    absl::StrAppend(
        &text, "; its splits had ", absl::StrJoin(former.sizes, ", "),
        " samples, and would now have ", absl::StrJoin(now.sizes, ", "));
  }
  return text;
}

// A reader that has the run's preprocessing is the first to notice some
// changes.
LoadedData LoadOrAdvise(const ExperimentConfig& config,
                        const DataHistory& history, FileSystem& files,
                        const Path& weights) {
  LoadedData data;
  const absl::Status loaded =
      CatchAsStatus([&] { data = LoadData(config, history); });
  if (absl::IsInvalidArgument(loaded))
    RefuseChangedData(loaded.message(), config, files, weights);
  OrThrow(loaded);
  return data;
}

// Gives every rank the history that rank 0 has read.
void BroadcastHistory(Strategy& strategy, DataHistory& history) {
  if (strategy.size() == 1) return;
  Checkpoint message;
  if (history.fitted != nullptr)
    message.parts["fitted"] = EncodeFittedData(*history.fitted);
  if (history.split.former != nullptr)
    message.parts["split"].tensors = EncodeSplitRecord(*history.split.former);
  strategy.BroadcastCheckpoint(message);
  const auto version = strategy.Max(
      {history.fitted != nullptr ? history.fitted->format_version : 0,
       history.split.is_version_1 ? 1 : 0});
  if (strategy.is_rank_zero()) return;
  history.split = {.is_own = true, .is_version_1 = version[1] != 0};
  if (message.parts.contains("fitted"))
    history.fitted = DecodeFittedData(message.parts.at("fitted"),
                                      static_cast<int>(version[0]));
  if (message.parts.contains("split"))
    history.split.former = DecodeSplitRecord(message.parts.at("split").tensors);
}

bool Reloads(const ExperimentConfig& config) {
  return config.trainer().reload_dataloaders_every_n_epochs() > 0;
}

void WarnIfPartlyChecked(const DataFingerprint& former,
                         const DataFingerprint& now, Console& console) {
  const HashedFiles& hashed = former.hashed;
  if (hashed.bytes == hashed.total_bytes || hashed.stamp == now.hashed.stamp)
    return;
  console.Warn(absl::StrCat(
      "the data's files were moved or touched when the run had hashed ",
      hashed.bytes, " of their ", hashed.total_bytes,
      " bytes, so the rest was compared only by its size and some samples"));
}

}  // namespace

std::optional<DataFingerprint> LastFingerprint(FileSystem& files,
                                               const Path& run_dir) {
  std::optional<DataFingerprint> found;
  CatchAsStatus([&] {
    return ReadRunWeights(
        files, run_dir, RunWeights::kLast, [&](const Path& path) {
          const auto checkpoint =
              ReadCheckpoint(files, path, {.parts = {kTrainerPart}});
          if (checkpoint.ok()) found = FingerprintIn(*checkpoint);
          return checkpoint.status();
        });
  }).IgnoreError();
  if (found.has_value()) return found;
  const std::optional<RunSamples> samples = ReadSamples(files, run_dir);
  return samples.has_value() ? std::optional(samples->fingerprint)
                             : std::nullopt;
}

DataHistory HistoryOfRun(FileSystem& files, const Path& run_dir,
                         const std::optional<DataFingerprint>& saved) {
  DataHistory history = {.split = {.is_own = true}};
  if (LooksLikeRun(files, run_dir)) {
    history.fitted = ReadFittedData(files, run_dir);
    if (const auto samples = ReadSamples(files, run_dir))
      history.split.former = samples->record;
  }
  history.split.is_version_1 =
      history.split.former == nullptr &&
      (saved.has_value()
           ? saved->digest == 0
           : history.fitted != nullptr && history.fitted->format_version == 1);
  return history;
}

LoadedData LoadData(const ExperimentConfig& config, DataHistory history) {
  history.split.drawn = std::make_shared<SplitRecord>();
  LoadedData data = {.module = BuildData(config, history)};
  if (history.split.former != nullptr)
    CarryOver(*history.split.former, *history.split.drawn);
  data.split = history.split.drawn;
  data.fitted = history.fitted != nullptr && history.warm_start == nullptr
                    ? history.fitted
                    : std::make_shared<const FittedData>(
                          data.module->spec(), data.module->Preprocessing());
  data.fingerprint = FingerprintOf(*data.module);
  // Samples that were drawn count in any order.
  for (std::size_t i = 0; i < data.split->keys.size(); ++i) {
    if (data.split->splits[i] == Split::kVal)
      data.fingerprint.val_digest += Mix(0, data.split->keys[i]);
  }
  return data;
}

LoadedData LoadSameData(const ExperimentConfig& config,
                        const ResumePoint& resume, Strategy& strategy,
                        FileSystem& files, Console& console) {
  const bool is_rank_zero = strategy.is_rank_zero();
  const Path run_dir = RunDirOf(resume.path);
  const Path weights =
      is_rank_zero && LooksLikeRun(files, run_dir) ? run_dir : resume.path;
  const DataFingerprint former = FingerprintIn(resume.checkpoint);
  DataHistory history =
      is_rank_zero ? HistoryOfRun(files, run_dir, former) : DataHistory();
  BroadcastHistory(strategy, history);
  // Data that shards itself has fitted each shard by itself.
  if (!is_rank_zero && ShareCount(config.trainer()) == 1 && !Reloads(config))
    history.fitted = nullptr;
  LoadedData data = LoadOrAdvise(config, history, files, weights);
  if (!is_rank_zero) return data;

  DataFingerprint& now = data.fingerprint;
  const bool skips_others =
      std::ranges::count(DiffConfigs(resume.former.data(), config.data()),
                         "skip_corrupt", &ConfigChange::path) > 0;
  const bool splits_alike = history.split.former != nullptr
                                ? skips_others || former.sizes == now.sizes
                                : former.SplitsAlike(now);
  if (HasSameSamples(former, now) && splits_alike) {
    WarnIfPartlyChecked(former, now, console);
  } else if (Reloads(config)) {
    console.Warn(
        "the data has changed since the checkpoint, so this epoch goes on with "
        "other samples");
  } else {
    RefuseChangedData(DescribeChange(config, former, now), config, files,
                      weights);
  }
  return data;
}

void CheckRanksHaveOneData(const ExperimentConfig& config,
                           const DataFingerprint& data, Strategy& strategy) {
  // Data that shards itself must still give every rank as many steps.
  const bool is_split = ShareCount(config.trainer()) > 1;
  const std::vector<std::string> all = strategy.AllGather(
      absl::StrCat("splits of ", absl::StrJoin(data.sizes, ", "), " samples",
                   is_split ? absl::StrCat(" with the checksum ",
                                           absl::Hex(data.digest ^ data.crc32c))
                            : ""));
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    TORCH_CHECK(all[rank] == all[0], "data: rank 0 has ", all[0], ", but rank ",
                rank, " has ", all[rank]);
  }
}

void CheckDataOfRun(const ExperimentConfig& config, FileSystem& files,
                    const Path& run_dir, Console& console) {
  const std::optional<DataFingerprint> former = LastFingerprint(files, run_dir);
  if (!former.has_value() || Reloads(config)) return;
  DataFingerprint now;
  const absl::Status loaded = CatchAsStatus([&] {
    now = LoadOrAdvise(config, HistoryOfRun(files, run_dir, former), files,
                       run_dir)
              .fingerprint;
  });
  if (absl::IsNotFound(loaded)) {
    console.Warn(absl::StrCat(loaded.message(),
                              "; the summary is of the data that the run had"));
    return;
  }
  OrThrow(loaded);
  if (!HasSameSamples(*former, now))
    RefuseChangedData(DescribeChange(config, *former, now), config, files,
                      run_dir);
  WarnIfPartlyChecked(*former, now, console);
}

}  // namespace sconce::internal
