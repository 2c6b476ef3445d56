// Walks trees of modules and objects by dotted path.

#ifndef SCONCE_MODULES_TREE_TREE_H_
#define SCONCE_MODULES_TREE_TREE_H_

#include <string>
#include <string_view>
#include <vector>

#include "sconce/modules/updateable.h"

namespace sconce::internal {

struct NamedNode {
  std::string path;  // Empty for the root.
  TreeNode node;
  bool in_non_module = false;
};

// Everything in and under `root`, children first, a shared member under its
// first path. What only non-modules reach comes last.
std::vector<NamedNode> ListTree(TreeNode root);

// "a" and "b" give "a.b"; an empty side gives the other.
std::string JoinPath(std::string_view parent, std::string_view name);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_TREE_H_
