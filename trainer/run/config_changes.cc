#include "sconce/trainer/run/config_changes.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sconce::internal {
namespace {

// An entry that ends in '.' stands for all fields below it.
constexpr std::string_view kFreeOnResume[] = {
    "name",
    "checkpoint.every_n_epochs",
    "checkpoint.every_n_minutes",
    "checkpoint.every_n_steps",
    "checkpoint.top_k",
    "checkpoint.weights_only",
    // The data's fingerprint tells whether it only moved.
    "data.path",
    "schedule.total_steps",
    "trainer.check_val_every_n_epoch",
    "trainer.default_root_dir",
    "trainer.enable_checkpointing",
    "trainer.enable_progress_bar",
    "trainer.log_every_n_steps",
    "trainer.max_epochs",
    "trainer.max_steps",
    "trainer.resume_from_checkpoint",
    "trainer.terminate_on_nan",
    "trainer.threads",
};

constexpr std::string_view kAlsoFreeOnBranch[] = {"checkpoint.", "optimizer.",
                                                  "schedule", "schedule.",
                                                  "trainer.gradient_clip_val"};

bool Covers(std::span<const std::string_view> entries, std::string_view path) {
  return std::ranges::any_of(entries, [&](std::string_view entry) {
    return entry.ends_with('.') ? path.starts_with(entry) : path == entry;
  });
}

// A run needs its first weights only once, so they may move or go.
bool WeightsMovedOrWent(const ConfigChange& change) {
  using Path = std::filesystem::path;
  if (!change.path.ends_with(".weights")) return false;
  if (change.after == "unset") return true;
  if (Path(change.before).filename() != Path(change.after).filename())
    return false;
  // The value is "PATH" or "PATH:module", in quotes.
  const std::string before = change.before.substr(1, change.before.size() - 2);
  std::error_code ignored;
  return !std::filesystem::exists(before, ignored) &&
         !std::filesystem::exists(before.substr(0, before.rfind(':')), ignored);
}

void DropWhatIsYetToCome(std::int64_t step, ExperimentConfig& config) {
  config.clear_taps();
  auto& surgery = *config.mutable_surgery();
  const auto dropped = std::ranges::remove_if(
      surgery, [&](const SurgeryConfig& item) { return item.step() >= step; });
  surgery.erase(dropped.begin(), dropped.end());
}

}  // namespace

std::vector<ConfigChange> BreakingChanges(ExperimentConfig before,
                                          ExperimentConfig after,
                                          std::int64_t step,
                                          Continuation continuation) {
  DropWhatIsYetToCome(step, before);
  DropWhatIsYetToCome(step, after);
  std::vector<ConfigChange> changes = DiffConfigs(before, after);
  std::erase_if(changes, [&](const ConfigChange& change) {
    return Covers(kFreeOnResume, change.path) || WeightsMovedOrWent(change) ||
           (continuation == Continuation::kBranch &&
            Covers(kAlsoFreeOnBranch, change.path));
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
