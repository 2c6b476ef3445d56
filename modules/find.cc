#include "sconce/modules/find.h"

#include "sconce/modules/tree/patterns.h"
#include "sconce/modules/tree/tree.h"

namespace sconce {
namespace {

using Tensors = torch::OrderedDict<std::string, at::Tensor>;

// LibTorch's named_modules needs the root to be in a shared_ptr.
template <typename Root, typename Visit>
void VisitModules(Root& module, const std::string& path, const Visit& visit) {
  visit(path, module);
  for (const auto& child : module.named_children()) {
    VisitModules<Root>(*child.value(), internal::JoinPath(path, child.key()),
                       visit);
  }
}

TensorDict Matching(const Tensors& tensors, std::string_view pattern) {
  TensorDict found;
  for (const auto& tensor : tensors) {
    if (internal::MatchesPathOrParent(pattern, tensor.key())) {
      found.Set(tensor.key(), tensor.value());
    }
  }
  return found;
}

}  // namespace

absl::StatusOr<torch::nn::Module*> FindModule(torch::nn::Module& root,
                                              std::string_view path) {
  std::vector<std::string> paths;
  for (const NamedModule& candidate : FindModules(root, "*")) {
    if (candidate.path == path) return candidate.module;
    paths.push_back(candidate.path);
  }
  return internal::NoMatchError("module", path, std::move(paths));
}

absl::StatusOr<at::Tensor> FindTensor(const torch::nn::Module& root,
                                      std::string_view path) {
  const TensorDict state = StateDict(root);
  if (const at::Tensor* tensor = state.Find(path)) return *tensor;
  return internal::NoMatchError("parameter or buffer", path, state.names());
}

std::vector<NamedModule> FindModules(torch::nn::Module& root,
                                     std::string_view pattern) {
  std::vector<NamedModule> found;
  VisitModules(root, "",
               [&](const std::string& path, torch::nn::Module& module) {
                 if (internal::MatchesPath(pattern, path)) {
                   found.push_back({path, &module});
                 }
               });
  return found;
}

TensorDict FindParameters(const torch::nn::Module& root,
                          std::string_view pattern) {
  return Matching(root.named_parameters(), pattern);
}

TensorDict FindBuffers(const torch::nn::Module& root,
                       std::string_view pattern) {
  return Matching(root.named_buffers(), pattern);
}

TensorDict StateDict(const torch::nn::Module& root) {
  TensorDict state;
  VisitModules(
      root, "", [&](const std::string& path, const torch::nn::Module& module) {
        for (const Tensors& own :
             {module.named_parameters(false), module.named_buffers(false)}) {
          for (const auto& tensor : own) {
            state.Set(internal::JoinPath(path, tensor.key()), tensor.value());
          }
        }
      });
  return state;
}

}  // namespace sconce
