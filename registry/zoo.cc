#include "sconce/registry/zoo.h"

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace sconce {

Zoo& Zoo::Global() {
  static auto* const kGlobal = new Zoo();
  return *kGlobal;
}

absl::Status Zoo::Check(const ZooEntry& entry) const {
  if (entry.name.empty()) {
    return absl::InvalidArgumentError("a zoo entry needs a name");
  }
  if (entries_.contains(entry.name)) {
    return absl::AlreadyExistsError(absl::StrCat("two zoo entries are named \"",
                                                 entry.name, "\"; rename one"));
  }
  if (!entry.build || !entry.make_batch || !entry.forward || !entry.transform) {
    return absl::InvalidArgumentError(
        absl::StrCat("zoo entry \"", entry.name,
                     "\" needs build, make_batch, forward and transform"));
  }
  return absl::OkStatus();
}

absl::Status Zoo::Add(ZooEntry entry) {
  const absl::Status checked = Check(entry);
  status_.Update(checked);
  ABSL_RETURN_IF_ERROR(checked);
  std::string name = entry.name;
  entries_.emplace(std::move(name), std::move(entry));
  return absl::OkStatus();
}

absl::StatusOr<const ZooEntry*> Zoo::Find(std::string_view name) const {
  const auto found = entries_.find(name);
  if (found != entries_.end()) return &found->second;
  return absl::NotFoundError(
      absl::StrCat("no zoo entry is named \"", name, "\""));
}

std::vector<std::string> Zoo::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

absl::StatusOr<Zoo> Zoo::Containing(std::string_view keyword) const {
  Zoo part = *this;
  std::erase_if(part.entries_, [&](const auto& named) {
    return !absl::StrContains(named.first, keyword);
  });
  if (!part.entries_.empty()) return part;
  return absl::NotFoundError(
      absl::StrCat("no zoo entry's name contains \"", keyword, "\""));
}

absl::StatusOr<Zoo> Zoo::Where(
    const std::function<bool(const ZooAttributes&)>& wanted) const {
  Zoo part = *this;
  std::erase_if(part.entries_, [&](const auto& named) {
    return !wanted(named.second.attributes);
  });
  if (!part.entries_.empty()) return part;
  return absl::NotFoundError("no zoo entry has the wanted attributes");
}

}  // namespace sconce
