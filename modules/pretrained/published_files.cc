#include "sconce/modules/pretrained/published_files.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <ranges>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sconce/base/json_object.h"
#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/modules/pretrained/published_folder.h"
#include "sconce/modules/tree/patterns.h"

namespace sconce::internal {
namespace {

using Json = nlohmann::json;
using Setting = PublishedLayout::Setting;

std::optional<std::string> Renamed(std::string_view name,
                                   const PublishedLayout::Rename& rename) {
  const std::pair<std::string_view, std::string_view> ends =
      absl::StrSplit(rename.from, '*');
  if (!absl::ConsumePrefix(&name, ends.first) ||
      !absl::ConsumeSuffix(&name, ends.second)) {
    return std::nullopt;
  }
  return absl::StrReplaceAll(rename.to, {{"*", name}});
}

// The name in `to` that the renames lead to, or else `name`.
std::string OwnName(const std::string& name, const TensorDict& to,
                    const PublishedLayout& layout) {
  std::vector<std::string> choices = {name};
  for (const PublishedLayout::Rename& rename : layout.renames) {
    for (std::size_t i = 0, earlier = choices.size(); i < earlier; ++i) {
      if (auto next = Renamed(choices[i], rename)) choices.push_back(*next);
    }
  }
  const auto found = std::ranges::find_if(
      choices, [&](const std::string& choice) { return to.contains(choice); });
  return found == choices.end() ? name : *found;
}

TensorDict UnderOwnNames(const TensorDict& from, const TensorDict& to,
                         const PublishedLayout& layout,
                         std::vector<std::string>& ignored) {
  TensorDict renamed;
  for (const auto& [name, tensor] : from) {
    std::string own = OwnName(name, to, layout);
    // A second entry for one tensor keeps its name, and so is left over.
    if (from.contains(own) || renamed.contains(own)) own = name;
    const auto matches = [&path = name](const std::string& pattern) {
      return MatchesPath(pattern, path);
    };
    if (!to.contains(own) && std::ranges::any_of(layout.ignored, matches)) {
      ignored.push_back(name);
    } else {
      renamed.Set(own, tensor);
    }
  }
  return renamed;
}

// Why a head starts fresh. Empty if it must load like any other module.
std::string ReasonToReplace(const TensorDict& theirs, const TensorDict& ours) {
  if (ours.empty()) return "";
  if (theirs.empty()) return "the weights lack it";
  if (theirs.size() != ours.size()) return "";
  std::string reason;
  for (const auto& [name, target] : ours) {
    const at::Tensor* const source = theirs.Find(name);
    if (source == nullptr || source->dim() != target.dim()) return "";
    if (source->sizes() == target.sizes()) continue;
    if (source->sizes().slice(1) != target.sizes().slice(1)) return "";
    reason = absl::StrCat("it has ", target.size(0),
                          " outputs, and the weights have ", source->size(0));
  }
  return reason;
}

TensorDict Without(const TensorDict& tensors, const std::string& prefix,
                   std::vector<std::string>& removed) {
  TensorDict rest;
  for (const auto& [name, tensor] : tensors) {
    if (name.starts_with(prefix)) {
      removed.push_back(name);
    } else {
      rest.Set(name, tensor);
    }
  }
  return rest;
}

// Files from before PyTorch 0.4.1 lack the batch norms' counters, and Python
// loads them all the same.
TensorDict WithoutAbsentCounters(TensorDict targets, const TensorDict& sources,
                                 std::vector<std::string>& removed) {
  for (const std::string& name : targets.names()) {
    if (name.ends_with(".num_batches_tracked") && !sources.contains(name)) {
      targets = Without(targets, name, removed);
    }
  }
  return targets;
}

// The scaling of a regression's targets goes with its head, so it stays the
// model's own unless the file has one for as many targets.
void LeaveOutOtherScaling(TensorDict& sources, TensorDict& targets,
                          std::vector<std::string>& skipped,
                          std::vector<std::string>& missed) {
  for (const char* const name : {"target_mean", "target_deviation"}) {
    if (sources.contains(name) && targets.contains(name) &&
        sources.at(name).sizes() == targets.at(name).sizes()) {
      continue;
    }
    sources = Without(sources, name, skipped);
    targets = Without(targets, name, missed);
  }
}

Json AsJson(const Setting::Value& value) {
  return std::visit([](const auto& held) { return Json(held); }, value);
}

std::string Text(const Json& value) {
  if (value.is_number()) return absl::StrCat(value.get<double>());
  return value.is_structured() ? value.type_name() : value.dump().substr(0, 80);
}

bool Agree(const Json& a, const Json& b) {
  if (!a.is_number() || !b.is_number()) return a == b;
  // Either side may have passed through a float.
  return std::abs(a.get<double>() - b.get<double>()) <=
         1e-6 * std::abs(a.get<double>());
}

// Null if the key is absent, or set to null.
const Json* Lookup(const Json& root, const std::string& key) {
  const Json* value = &root;
  for (const std::string_view part : absl::StrSplit(key, '.')) {
    const auto found = value->find(part);
    if (found == value->end()) return nullptr;
    value = &*found;
  }
  return value->is_null() ? nullptr : value;
}

// How `config` contradicts `setting`, or nothing.
std::string Contradiction(const Json& config, const Setting& setting) {
  const auto compare = [&](const std::string& key, const Json& theirs) {
    for (const Setting::Value& ours : setting.values) {
      if (Agree(AsJson(ours), theirs)) return std::string();
    }
    return absl::StrCat(key, " is ", Text(theirs), ", but the model has ",
                        Text(AsJson(setting.values.at(0))),
                        setting.field.empty()
                            ? " and no option for that"
                            : absl::StrCat(" (set ", setting.field, ")"));
  };
  if (!setting.model_type.empty() &&
      ValueOr<Json>(config, "model_type", setting.model_type) !=
          setting.model_type)
    return "";
  for (const std::string& key : setting.keys) {
    if (setting.if_null.has_value() && config.contains(key) &&
        config[key].is_null())
      return compare(key, AsJson(*setting.if_null));
    if (const Json* theirs = Lookup(config, key)) return compare(key, *theirs);
  }
  if (!setting.implied.has_value() || !config.contains("model_type")) return "";
  return compare(setting.keys.at(0) + ", by default,",
                 AsJson(*setting.implied));
}

thread_local int heads_will_be_filled = 0;

}  // namespace

HeadsWillBeFilled::HeadsWillBeFilled() { ++heads_will_be_filled; }
HeadsWillBeFilled::~HeadsWillBeFilled() { --heads_will_be_filled; }

absl::StatusOr<LoadReport> AssignPublished(const TensorDict& from,
                                           const TensorDict& to,
                                           const PublishedLayout& layout,
                                           Strictness strictness) {
  std::vector<std::string> skipped;
  std::vector<std::string> missed;
  std::vector<std::string> notices;
  TensorDict sources = UnderOwnNames(from, to, layout, skipped);
  TensorDict targets = to;
  for (const std::string& head : layout.replaceable_heads) {
    const std::string prefix = head + ".";
    const std::string reason =
        ReasonToReplace(sources.Under(prefix), targets.Under(prefix));
    if (reason.empty()) continue;
    sources = Without(sources, prefix, skipped);
    targets = Without(targets, prefix, missed);
    notices.push_back(absl::StrCat(head, " starts fresh: ", reason));
  }
  targets = WithoutAbsentCounters(targets, sources, missed);
  LeaveOutOtherScaling(sources, targets, skipped, missed);
  ABSL_ASSIGN_OR_RETURN(LoadReport report,
                        AssignTensors(sources, targets, strictness));
  for (const std::string& notice : notices)
    LOG_IF(WARNING, heads_will_be_filled == 0) << notice;
  report.skipped.insert(report.skipped.end(), skipped.begin(), skipped.end());
  report.missed.insert(report.missed.end(), missed.begin(), missed.end());
  return report;
}

std::string LastHeadOf(const TensorDict& own, const PublishedLayout& layout) {
  for (const std::string& head :
       std::views::reverse(layout.replaceable_heads)) {
    if (!own.Under(head + ".").empty()) return head;
  }
  return "";
}

std::map<std::string, std::string> OwnNames(
    const std::vector<std::string>& names, const TensorDict& own,
    const PublishedLayout& layout) {
  std::map<std::string, std::string> found;
  for (const std::string& name : names)
    found[name] = OwnName(name, own, layout);
  return found;
}

std::string PublishedName(std::string own, const PublishedLayout& layout) {
  for (const PublishedLayout::Rename& rename :
       std::views::reverse(layout.renames))
    own = Renamed(own, {rename.to, rename.from}).value_or(own);
  return own;
}

absl::Status CheckPublishedSettings(const std::filesystem::path& weights,
                                    const PublishedLayout& layout) {
  if (std::error_code ignored;
      std::filesystem::exists(weights / "adapter_config.json", ignored) &&
      !std::filesystem::exists(weights / "config.json", ignored))
    return absl::InvalidArgumentError(
        absl::StrCat(weights.string(),
                     ": is an adapter for PEFT, which Sconce does not read; "
                     "start from its run, or from a merged model"));
  const std::filesystem::path folder = FolderOfWeights(weights);
  if (layout.settings.empty() || folder.empty()) return absl::OkStatus();
  const std::filesystem::path path = folder / "config.json";
  ABSL_ASSIGN_OR_RETURN(const Json config, ReadJsonObject(path));
  std::vector<std::string> faults;
  for (const Setting& setting : layout.settings) {
    std::string fault = Contradiction(config, setting);
    if (!fault.empty() && std::ranges::count(faults, fault) == 0)
      faults.push_back(std::move(fault));
  }
  if (faults.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat(path.string(), ": ", absl::StrJoin(faults, "; ")));
}

}  // namespace sconce::internal
