// Remembers train and eval mode for each module, since a model may keep a part
// in eval mode while it trains.

#ifndef SCONCE_MODULES_TREE_MODES_H_
#define SCONCE_MODULES_TREE_MODES_H_

#include <torch/nn/module.h>

#include <set>
#include <string>

#include "sconce/modules/find.h"

namespace sconce::internal {

inline std::set<std::string> PathsInEvalMode(torch::nn::Module& root) {
  std::set<std::string> paths;
  for (const auto& [path, module] : FindModules(root, "*")) {
    if (!module->is_training()) paths.insert(path);
  }
  return paths;
}

inline void SetModes(torch::nn::Module& root,
                     const std::set<std::string>& in_eval_mode) {
  // Parents come first, so a child's mode overrides what its parent set.
  for (const auto& [path, module] : FindModules(root, "*")) {
    const bool training = !in_eval_mode.contains(path);
    if (module->is_training() != training) module->train(training);
  }
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_MODES_H_
