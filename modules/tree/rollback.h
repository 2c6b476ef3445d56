#ifndef SCONCE_MODULES_TREE_ROLLBACK_H_
#define SCONCE_MODULES_TREE_ROLLBACK_H_

#include <torch/nn/module.h>

#include <functional>
#include <memory>
#include <vector>

#include "sconce/modules/tree/module_records.h"

namespace sconce::internal {

// Remembers a tree of modules, so that a load that fails can be undone.
//
// Two things are left as they are, since the module's own state knows of them:
// a replacement that its code made, and an option of its own that had no
// earlier value on record.
class Rollback {
 public:
  // `root` must outlive it. Only `with_values` copies the tensors; without, it
  // undoes no change that was made in place.
  Rollback(torch::nn::Module& root, bool with_values);

  // Undoes the surgery since then, replays UpdateStep at the point that the
  // root was last loaded from or else at 0, and restores the tensors.
  void Restore() const;

 private:
  void Save(torch::nn::Module& module, bool with_values);

  torch::nn::Module& root_;
  StepPoint point_;
  // Keeps the modules alive that surgery takes out of the tree.
  std::vector<std::shared_ptr<torch::nn::Module>> members_;
  std::vector<std::function<void()>> undo_surgery_;
  std::vector<std::function<void()>> undo_tensors_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_ROLLBACK_H_
