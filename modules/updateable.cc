#include "sconce/modules/updateable.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"

namespace sconce {

void Updateable::Hold(std::string name, std::shared_ptr<Updateable> object) {
  if (object == nullptr) {
    throw std::invalid_argument(absl::StrCat("the object ", name, " is null"));
  }
  if (std::ranges::find(held_, name, &Held::first) != held_.end()) {
    throw std::invalid_argument(absl::StrCat("two objects are named ", name));
  }
  const auto* const module = dynamic_cast<torch::nn::Module*>(object.get());
  if (module != nullptr && !module->parameters().empty()) {
    throw std::invalid_argument(absl::StrCat(
        name, " has parameters; add it with AddChild or AddNonModule"));
  }
  held_.emplace_back(std::move(name), std::move(object));
}

namespace internal {
namespace {

using Visited = absl::flat_hash_set<const void*>;

struct Update {
  std::int64_t epoch;
  std::int64_t global_step;
  bool on_load_weights;
};

thread_local std::optional<Update> running_update;

// Returns the dotted path from `from` to `node`, if that lies below it.
std::optional<std::string> PathTo(TreeNode node, TreeNode from,
                                  Visited& visited) {
  if (from.identity() == node.identity()) return "";
  if (!visited.insert(from.identity()).second) return std::nullopt;
  std::vector<std::pair<std::string, TreeNode>> members;
  if (from.module != nullptr) {
    for (const auto& child : from.module->named_children())
      members.emplace_back(child.key(), AsTreeNode(child.value()));
  }
  if (from.updateable != nullptr) {
    for (const auto& [name, object] : from.updateable->held())
      members.emplace_back(name, AsTreeNode(object));
  }
  for (const auto& [name, member] : members) {
    if (const auto below = PathTo(node, member, visited))
      return below->empty() ? name : absl::StrCat(name, ".", *below);
  }
  return std::nullopt;
}

// Runs twice a step, so it builds no paths. It is not cached, since any module
// may gain or lose children at any step.
template <typename Visit>
void VisitChildrenFirst(TreeNode node, Visited& visited, const Visit& visit) {
  if (!visited.insert(node.identity()).second) return;
  if (node.module != nullptr) {
    for (const auto& child : node.module->children()) {
      if (child == nullptr) continue;
      VisitChildrenFirst(AsTreeNode(child), visited, visit);
    }
  }
  if (node.updateable == nullptr) return;
  for (const auto& [name, object] : node.updateable->held()) {
    VisitChildrenFirst(AsTreeNode(object), visited, visit);
  }
  visit(node);
}

template <typename Visit>
void VisitChildrenFirst(TreeNode root, const char* hook, const Visit& visit) {
  constexpr std::size_t kUsualNodes = 28;
  Visited visited(kUsualNodes);
  VisitChildrenFirst(root, visited, [&](TreeNode node) {
    try {
      visit(*node.updateable);
    } catch (...) {
      Visited searched;
      const std::string path = PathTo(node, root, searched).value_or("");
      if (path.empty()) throw;
      OrThrow(WithContext(CurrentExceptionAsStatus(),
                          absl::StrCat(path, ": ", hook)));
    }
  });
}

}  // namespace

void UpdateNodes(TreeNode root, std::int64_t epoch, std::int64_t global_step,
                 bool on_load_weights) {
  const absl::Cleanup restore = [outer = running_update] {
    running_update = outer;
  };
  running_update = {epoch, global_step, on_load_weights};
  VisitChildrenFirst(root, "UpdateStep", [&](Updateable& node) {
    node.UpdateStep(epoch, global_step, on_load_weights);
  });
}

void JoinRunningUpdate(TreeNode newcomer) {
  if (!running_update.has_value()) return;
  const Update update = *running_update;
  UpdateNodes(newcomer, update.epoch, update.global_step,
              update.on_load_weights);
}

void UpdateNodesEnd(TreeNode root, std::int64_t epoch,
                    std::int64_t global_step) {
  VisitChildrenFirst(root, "UpdateStepEnd", [&](Updateable& node) {
    node.UpdateStepEnd(epoch, global_step);
  });
}

}  // namespace internal
}  // namespace sconce
