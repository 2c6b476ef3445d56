#include "sconce/config/merge/draft.h"

#include <utility>

namespace sconce {
namespace {

template <typename Map>
void EraseByPrefix(Map& map, const std::string& prefix) {
  auto entry = map.lower_bound(prefix);
  while (entry != map.end() && entry->first.starts_with(prefix)) {
    entry = map.erase(entry);
  }
}

}  // namespace

absl::Status Origin::Error(const FieldPath& path,
                           std::string_view cause) const {
  return source->Error(
      line, path.Prefix(absl::InvalidArgumentError(cause)).message());
}

void Draft::SetOrigin(const FieldPath& path, Origin origin) {
  origins_[path.key()] = origin;
}

void Draft::AddLink(Link link) {
  std::string key = link.place.path.key();
  links_.insert_or_assign(std::move(key), std::move(link));
}

void Draft::Forget(const std::string& key) {
  EraseByPrefix(origins_, key);
  EraseByPrefix(links_, key);
}

Link* Draft::LinkAt(const FieldPath& path) {
  const auto found = links_.find(path.key());
  return found == links_.end() ? nullptr : &found->second;
}

Link* Draft::FirstLinkWithin(const FieldPath& path) {
  const auto found = links_.lower_bound(path.key());
  return found != links_.end() && found->first.starts_with(path.key())
             ? &found->second
             : nullptr;
}

absl::Status Draft::Blame(const Violation& violation) const {
  const auto& [path, cause, culprit] = violation;
  for (std::string_view key = culprit.key(); !key.empty();
       key.remove_suffix(1)) {
    if (const auto found = origins_.find(key); found != origins_.end()) {
      return found->second.Error(path, cause.message());
    }
  }
  return path.Prefix(cause);
}

}  // namespace sconce
