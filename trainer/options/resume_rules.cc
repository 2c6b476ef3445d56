#include "sconce/trainer/options/resume_rules.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/config/options.pb.h"
#include "sconce/modules/surgery.pb.h"

namespace sconce::internal {
namespace {

// A run needs its first weights only once, so they may move or go.
bool FileMovedOrWent(const ConfigChange& change) {
  using Path = std::filesystem::path;
  if (change.after == "unset") return true;
  if (Path(change.before).filename() != Path(change.after).filename())
    return false;
  // The value is "PATH" or "PATH:module", in quotes.
  const std::string before = change.before.substr(1, change.before.size() - 2);
  std::error_code ignored;
  return !std::filesystem::exists(before, ignored) &&
         !std::filesystem::exists(before.substr(0, before.rfind(':')), ignored);
}

bool MayChange(const ConfigChange& change, Continuation continuation) {
  const auto rules = [](const google::protobuf::FieldDescriptor* of) {
    return of->options().GetExtension(field);
  };
  const int section = change.fields.front()->number();
  // The optimizer's state fits no other kind of optimizer.
  if (section == ExperimentConfig::kOptimizerFieldNumber &&
      change.fields.size() == 1)
    return false;
  // The data's fingerprint tells whether its files have only moved.
  const auto* const last = change.fields.back();
  if (section == ExperimentConfig::kDataFieldNumber &&
      (rules(last).path() || last->name() == "path"))
    return true;
  // BuildModule finds the `weights` of any slot by that name.
  if (last->name() == "weights" &&
      last->type() == google::protobuf::FieldDescriptor::TYPE_STRING &&
      FileMovedOrWent(change))
    return true;
  if (rules(last).kept() && change.after != "unset" && FileMovedOrWent(change))
    return true;
  return std::ranges::any_of(change.fields, [&](const auto* around) {
    const FieldRules::MayChange rule = rules(around).may_change();
    return rule == FieldRules::ON_RESUME ||
           (rule == FieldRules::ON_BRANCH &&
            continuation == Continuation::kBranch);
  });
}

ExperimentConfig WithoutLaterSurgery(ExperimentConfig config,
                                     std::int64_t step) {
  auto& surgery = *config.mutable_surgery();
  const auto dropped = std::ranges::remove_if(
      surgery, [&](const SurgeryConfig& item) { return item.step() >= step; });
  surgery.erase(dropped.begin(), dropped.end());
  return config;
}

}  // namespace

std::vector<ConfigChange> BreakingChanges(const ExperimentConfig& before,
                                          const ExperimentConfig& after,
                                          std::int64_t step,
                                          Continuation continuation) {
  std::vector<ConfigChange> changes = DiffConfigs(
      WithoutLaterSurgery(before, step), WithoutLaterSurgery(after, step));
  std::erase_if(changes, [&](const ConfigChange& change) {
    return MayChange(change, continuation);
  });
  return changes;
}

std::string FormatChanges(const std::vector<ConfigChange>& changes) {
  return absl::StrJoin(changes, "; ", [](std::string* out, const auto& change) {
    absl::StrAppend(out, change.path, ": ", change.before, " -> ",
                    change.after);
  });
}

}  // namespace sconce::internal
