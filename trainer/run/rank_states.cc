#include "sconce/trainer/run/rank_states.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "sconce/checkpoint/store/shards.h"
#include "sconce/trainer/options/rank_counts.h"
#include "sconce/trainer/run/checkpoint_parts.h"
#include "sconce/trainer/run/sealed_file.h"

namespace sconce::internal {
namespace {

constexpr const char* kOwnParts[] = {kTrainerPart, kModelStatePart, kUserPart,
                                     kDeviceRandomPart};

bool IsEmpty(const TensorFile& file) {
  return file.tensors.empty() && file.metadata.empty();
}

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

}  // namespace

TensorFile GatherRankStates(Strategy& strategy,
                            absl::FunctionRef<Checkpoint()> capture) {
  if (strategy.size() == 1) return {};
  Checkpoint all = capture();
  // An average of the weights is large, and the same on every rank.
  const std::string callbacks = ChecksumOf(all.parts[kCallbacksPart]);
  const bool has_own_callbacks = strategy.Broadcast(callbacks) != callbacks;
  TensorFile own;
  if (!strategy.is_rank_zero()) {
    const auto add = [&](const char* part) {
      Merge(all.parts[part], absl::StrCat(strategy.rank(), "/", part, "/"),
            own);
    };
    std::ranges::for_each(kOwnParts, add);
    if (has_own_callbacks) add(kCallbacksPart);
  }
  TensorFile others;
  for (const TensorFile& file : strategy.GatherTensors(own))
    Merge(file, "", others);
  return others;
}

TensorFile WithJoinedTensors(TensorFile own, const TensorFile& common) {
  own.tensors.Transform([&](const std::string& name, const at::Tensor& tensor) {
    const at::Tensor* const joined = common.tensors.Find(name);
    return joined != nullptr && IsPlaceholderOf(tensor, *joined) ? *joined
                                                                 : tensor;
  });
  return own;
}

bool TakeUpRankState(const Strategy& strategy, ResumePoint& resume) {
  if (strategy.is_rank_zero()) return true;
  auto& parts = resume.checkpoint.parts;
  // Rank 0 saves alone when a step fails.
  if (RankCount(resume.former.trainer()) != strategy.size() ||
      !parts.contains(kRanksPart))
    return false;
  const auto own = [&](const char* part) {
    return Under(parts.at(kRanksPart),
                 absl::StrCat(strategy.rank(), "/", part, "/"));
  };
  if (!IsEmpty(own(kCallbacksPart)))
    parts[kCallbacksPart] =
        WithJoinedTensors(own(kCallbacksPart), parts[kCallbacksPart]);
  for (const char* const part : kOwnParts) {
    parts[part] = WithJoinedTensors(own(part), parts[part]);
    if (IsEmpty(parts[part])) parts.erase(part);
  }
  return true;
}

}  // namespace sconce::internal
