#include "sconce/modules/tree/tree.h"

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "sconce/modules/tree/module_records.h"

namespace sconce::internal {
namespace {

class Lister {
 public:
  std::vector<NamedNode> List(TreeNode root) && {
    Add("", root, false);
    // The list grows meanwhile, so that non-modules of non-modules are found.
    for (std::size_t next = 0; next < nodes_.size();) {
      const NamedNode owner = nodes_[next++];
      if (const ModuleRecords* records = RecordsOf(owner.node.module)) {
        for (const auto& [name, module] : records->non_modules) {
          Add(JoinPath(owner.path, name), AsTreeNode(module), true);
        }
      }
    }
    return std::move(nodes_);
  }

 private:
  void Add(const std::string& path, TreeNode node, bool in_non_module) {
    if (node.identity() == nullptr) return;
    if (!visited_.insert(node.identity()).second) return;
    if (node.module != nullptr) {
      for (const auto& child : node.module->named_children()) {
        Add(JoinPath(path, child.key()), AsTreeNode(child.value()),
            in_non_module);
      }
    }
    if (node.updateable != nullptr) {
      for (const auto& [name, object] : node.updateable->held()) {
        Add(JoinPath(path, name), AsTreeNode(object), in_non_module);
      }
    }
    nodes_.push_back({path, node, in_non_module});
  }

  absl::flat_hash_set<const void*> visited_;
  std::vector<NamedNode> nodes_;
};

}  // namespace

std::vector<NamedNode> ListTree(TreeNode root) { return Lister().List(root); }

std::string JoinPath(std::string_view parent, std::string_view name) {
  return absl::StrCat(parent, parent.empty() || name.empty() ? "" : ".", name);
}

}  // namespace sconce::internal
