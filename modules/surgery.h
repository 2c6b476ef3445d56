// Changes a model between steps. Patterns are as find.h describes, and one that
// matches nothing is an error.
//
// Modules remember options and replacements, and weights files carry them, so
// that they come back when the weights are loaded or the run resumes.

#ifndef SCONCE_MODULES_SURGERY_H_
#define SCONCE_MODULES_SURGERY_H_

#include <torch/nn/module.h>

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "sconce/modules/module.h"

namespace sconce {
namespace internal {

class AlterationRecord;

// `record` says how to make `module` again; null if only its caller can.
absl::Status Replace(Module& root, std::string_view path,
                     std::shared_ptr<torch::nn::Module> module,
                     TensorFunction forward, const AlterationRecord* record);

}  // namespace internal

// Sets an option of each matching module that has it: one of those in
// surgery.proto, or one that the module's SetOwnOption takes. Fails if none has
// it, and stops at the first that refuses the values.
absl::Status SetOption(Module& root, std::string_view pattern,
                       std::string_view option,
                       const std::vector<double>& values);

// A frozen parameter gets no gradient and no update, and keeps its optimizer
// state. A frozen batch norm uses its statistics, and training leaves them
// alone.
absl::Status Freeze(torch::nn::Module& root, std::string_view pattern = "*");
absl::Status Unfreeze(torch::nn::Module& root, std::string_view pattern = "*");

// Replaces a child that its parent added with AddChild. `module` has the type
// that the parent holds or, if both map one tensor to one, any type. It takes
// the root's device and type and the parent's mode, and its parameters start
// with fresh optimizer state. Added during an UpdateStep, it gets that update.
//
// No file can rebuild `module`, so for the run to resume, call this from an
// UpdateStep, which is replayed; or use ApplySurgery.
template <typename T>
absl::Status ReplaceModule(Module& root, std::string_view path,
                           std::shared_ptr<T> module) {
  internal::TensorFunction forward;
  if constexpr (internal::MapsTensor<T>) {
    forward = [module](const at::Tensor& x) { return module->forward(x); };
  }
  return internal::Replace(root, path, std::move(module), std::move(forward),
                           nullptr);
}

template <typename T>
absl::Status ReplaceModule(Module& root, std::string_view path,
                           const torch::nn::ModuleHolder<T>& module) {
  return ReplaceModule(root, path, module.is_empty() ? nullptr : module.ptr());
}

}  // namespace sconce

#endif  // SCONCE_MODULES_SURGERY_H_
