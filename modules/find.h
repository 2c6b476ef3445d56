// Finds modules, parameters and buffers by dotted path or pattern.
//
// A pattern is a shell pattern whose `*` crosses dots too: "*.bias",
// "layers.[01]". For tensors, a pattern that matches a module takes all below.

#ifndef SCONCE_MODULES_FIND_H_
#define SCONCE_MODULES_FIND_H_

#include <torch/nn/module.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"

namespace sconce {

struct NamedModule {
  std::string path;
  torch::nn::Module* module = nullptr;
};

// The empty path is `root`. The error lists the paths that exist.
absl::StatusOr<torch::nn::Module*> FindModule(torch::nn::Module& root,
                                              std::string_view path);

// A parameter or a buffer. The error lists the paths that exist.
absl::StatusOr<at::Tensor> FindTensor(const torch::nn::Module& root,
                                      std::string_view path);

// All matches, parents first. What is shared appears under each of its paths.
std::vector<NamedModule> FindModules(torch::nn::Module& root,
                                     std::string_view pattern);
TensorDict FindParameters(const torch::nn::Module& root,
                          std::string_view pattern = "*");
TensorDict FindBuffers(const torch::nn::Module& root,
                       std::string_view pattern = "*");

// Parameters and buffers under the names, and in the order, of Python's
// `state_dict`. They are the module's own tensors, not copies.
TensorDict StateDict(const torch::nn::Module& root);

}  // namespace sconce

#endif  // SCONCE_MODULES_FIND_H_
