#ifndef SCONCE_MODULES_LAYERS_FUSION_GUARD_H_
#define SCONCE_MODULES_LAYERS_FUSION_GUARD_H_

#include <torch/nn/module.h>
#include <torch/nn/modules/linear.h>

#include <memory>
#include <vector>

#include "sconce/modules/child.h"

namespace sconce::internal {

// Tells a module whether it may compute its children's joint result without
// calling them, because nobody would see a difference.
class FusionGuard {
 public:
  // Call it once `module` has all its descendants.
  void Remember(torch::nn::Module& module);

  // Whether none of them is tapped, adapted or checkpointed, and none has been
  // replaced.
  bool can_fuse() const;
  // Whether none is tapped, and none has been replaced.
  bool is_untouched() const;

  // Calls `layer`, which is one of them. If it may, it adds the bias within the
  // product, which torch::nn::Linear does only for a matrix.
  at::Tensor Linear(const Child<torch::nn::LinearImpl>& layer,
                    const at::Tensor& x) const;

 private:
  struct Part {
    std::shared_ptr<const ChildSlot> slot;
    std::weak_ptr<torch::nn::Module> original;
  };

  std::vector<Part> parts_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_LAYERS_FUSION_GUARD_H_
