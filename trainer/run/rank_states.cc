#include "sconce/trainer/run/rank_states.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/trainer/data/split_mix.h"
#include "sconce/trainer/distributed/messages.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/run/sealed_file.h"
#include "sconce/trainer/load/saved_model.h"

namespace sconce::internal {
namespace {

constexpr const char* kOwnParts[] = {kTrainerPart, kModelStatePart, kUserPart,
                                     kDeviceRandomPart};

void Merge(const TensorFile& from, const std::string& prefix, TensorFile& to) {
  to.tensors.Merge(from.tensors, prefix);
  for (const auto& [name, text] : from.metadata)
    to.metadata[prefix + name] = text;
}

TensorFile Under(const TensorFile& file, const std::string& prefix) {
  TensorFile found = {.tensors = file.tensors.Under(prefix)};
  for (const auto& [name, text] : file.metadata) {
    if (name.starts_with(prefix))
      found.metadata[name.substr(prefix.size())] = text;
  }
  return found;
}

std::uint64_t SeedOfRank(const RunState& run) {
  const int rank = run.ranks != nullptr ? run.ranks->rank() : 0;
  return SplitMix(run.config.seed(), run.progress.step, rank)
      .Below(std::numeric_limits<std::uint64_t>::max());
}

}  // namespace

void GatherRankStates(RunState& run) {
  if (run.ranks == nullptr) return;
  Checkpoint all = CaptureRun(run, /*weights_only=*/false);
  // An average of the weights is large, and the same on every rank.
  const std::string callbacks = ChecksumOf(all.parts[kCallbacksPart]);
  const bool has_own_callbacks = run.ranks->Broadcast(callbacks) != callbacks;
  TensorFile own;
  if (!run.ranks->is_rank_zero()) {
    const auto add = [&](const char* part) {
      Merge(all.parts[part], absl::StrCat(run.ranks->rank(), "/", part, "/"),
            own);
    };
    std::ranges::for_each(kOwnParts, add);
    if (has_own_callbacks) add(kCallbacksPart);
  }
  run.other_ranks = {};
  for (const TensorFile& file : Gather(*run.ranks, own))
    Merge(file, "", run.other_ranks);
}

bool TakeUpRankState(const RunState& run, std::optional<ResumePoint>& resume) {
  if (Leads(run.ranks.get())) return true;
  if (!resume.has_value() ||
      RankCount(resume->former.trainer()) != run.ranks->size()) {
    return false;
  }
  auto& parts = resume->checkpoint.parts;
  // Rank 0 saved it alone, as a step failed.
  if (!parts.contains(kRanksPart)) return false;
  if (TensorFile own =
          Under(parts.at(kRanksPart),
                absl::StrCat(run.ranks->rank(), "/", kCallbacksPart, "/"));
      !own.tensors.empty() || !own.metadata.empty()) {
    parts[kCallbacksPart] = std::move(own);
  }
  for (const char* const part : kOwnParts) {
    parts[part] = Under(parts.at(kRanksPart),
                        absl::StrCat(run.ranks->rank(), "/", part, "/"));
    if (parts[part].tensors.empty() && parts[part].metadata.empty())
      parts.erase(part);
  }
  return true;
}

void SeedRank(const RunState& run) {
  if (!Leads(run.ranks.get())) at::manual_seed(SeedOfRank(run));
}

void SeedNewDevice(const RunState& run, const Checkpoint& checkpoint) {
  const at::Device device = run.data->device();
  if (device.is_cpu() || checkpoint.parts.contains(kDeviceRandomPart)) return;
  at::Generator generator = at::globalContext().defaultGenerator(device);
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(SeedOfRank(run));
}

}  // namespace sconce::internal
