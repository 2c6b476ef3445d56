#include "sconce/modules/monitor.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "sconce/modules/find.h"
#include "sconce/modules/tree/module_records.h"
#include "sconce/modules/tree/patterns.h"
#include "sconce/modules/tree/tree.h"

namespace sconce {

TapHandle& TapHandle::operator=(TapHandle&& other) noexcept {
  if (this != &other) {
    Remove();
    tap_ = std::move(other.tap_);
    points_ = std::exchange(other.points_, {});
  }
  return *this;
}

void TapHandle::Remove() {
  for (const std::shared_ptr<TapPoint>& point : points_) {
    std::erase_if(point->taps_, [&](const TapPoint::Attached& attached) {
      return attached.tap == tap_;
    });
  }
  points_.clear();
  tap_.reset();
}

std::shared_ptr<TapPoint> Monitor::Point(const std::string& name) {
  std::shared_ptr<TapPoint>& point = own_points_[name];
  if (point == nullptr) point = std::make_shared<TapPoint>();
  return point;
}

absl::StatusOr<TapHandle> Monitor::AddTap(std::string_view pattern, Tap tap) {
  TapHandle handle;
  handle.tap_ = std::make_shared<const Tap>(std::move(tap));
  std::vector<std::string> names;
  for (const auto& [name, point] : AllPoints()) {
    names.push_back(name);
    // A point inside a shared module has several names.
    if (internal::MatchesPath(pattern, name) &&
        std::ranges::count(handle.points_, point) == 0) {
      point->taps_.push_back({name, handle.tap_});
      handle.points_.push_back(point);
    }
  }
  if (!handle.points_.empty()) return handle;
  if (root_ != nullptr && !FindModules(*root_, pattern).empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("\"", pattern,
                     "\" cannot be tapped: its parent must add it with "
                     "AddChild, or be a sconce::Sequential"));
  }
  return internal::NoMatchError("tap point", pattern, std::move(names));
}

Monitor::Points Monitor::AllPoints() const {
  Points points(own_points_.begin(), own_points_.end());
  if (root_ == nullptr) return points;
  const auto add = [&](const std::string& path, torch::nn::Module* module) {
    if (const internal::ModuleRecords* records = internal::RecordsOf(module)) {
      for (const auto& [name, point] : records->tap_points) {
        points.emplace(internal::JoinPath(path, name), point);
      }
    }
  };
  for (const auto& [path, module] : FindModules(*root_, "*")) add(path, module);
  for (const auto& member : internal::ListTree(internal::AsTreeNode(root_))) {
    if (member.in_non_module) add(member.path, member.node.module);
  }
  return points;
}

}  // namespace sconce
