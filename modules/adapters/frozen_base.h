// Keeps the parameters under a model's adapters out of its weights, which name
// them by a checksum.

#ifndef SCONCE_MODULES_ADAPTERS_FROZEN_BASE_H_
#define SCONCE_MODULES_ADAPTERS_FROZEN_BASE_H_

#include <torch/nn/module.h>

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce::internal {

// Makes the model's frozen parameters its base. `source` says where they came
// from.
void SetFrozenBase(torch::nn::Module& model, const std::string& source);

// Returns those of the model's `tensors` that are not in its base.
TensorDict WithoutFrozenBase(torch::nn::Module& model,
                             const TensorDict& tensors);

// Returns the `source` of the model's base. It is empty if there is none.
std::string FrozenBaseSource(torch::nn::Module& model);

// Notes the model's base, if it has one, in a file of its weights.
void NameFrozenBase(torch::nn::Module& model, TensorFile& file);

// For such a file it returns the base's `source`, which may be empty.
std::optional<std::string> BaseSourceOf(const TensorFile& file);

// Returns the model's tensors that `file` must fill. It fails if the file needs
// another base.
absl::StatusOr<TensorDict> TargetsFor(torch::nn::Module& model,
                                      const TensorFile& file);

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_ADAPTERS_FROZEN_BASE_H_
