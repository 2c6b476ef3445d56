#ifndef SCONCE_MODULES_WEIGHTS_H_
#define SCONCE_MODULES_WEIGHTS_H_

#include <torch/nn/module.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/checkpoint/formats/assign.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {

// Loads "PATH" or "PATH:module.name", in any format that ReadAnyWeights reads.
// A path that exists as written is taken whole, whatever colons it has.
//
// Before loading, it gives `module` the shapes that the weights have: it
// replays UpdateStep for the last step that they took, and redoes their
// surgery. After loading, it replays UpdateStep with the file's epoch and step,
// or 0 for a file without them. After an error, the module's tensors, options
// and children are as before; docs/components.md names the two exceptions.
absl::StatusOr<LoadReport> LoadWeights(
    torch::nn::Module& module, std::string_view weights,
    Strictness strictness = Strictness::kStrict);

// The module's own tensors, with what LoadWeights needs beside them, ready for
// WriteWeights. `step` steps are done, the last of them in `epoch`.
TensorFile WeightsOf(torch::nn::Module& module, std::int64_t epoch,
                     std::int64_t step);

namespace internal {

// The part of a file that "PATH:module.name" names, with its history.
absl::StatusOr<TensorFile> ReadNamedWeights(std::string_view weights);

// As LoadWeights, for what ReadNamedWeights gave.
absl::StatusOr<LoadReport> LoadWeightsFrom(torch::nn::Module& module,
                                           const TensorFile& file,
                                           Strictness strictness);

// A run whose base is another run's result keeps a copy here, since that result
// changes if its run goes on.
inline constexpr char kKeptBase[] = "model_files/base.safetensors";

// If a model with adapters wrote them, it returns the `weights` of that model's
// base, which may be empty, or else of the copy in their run.
std::optional<std::string> BaseOfAdapters(std::string_view weights);

// Makes a freshly built `module` exactly what it was when WeightsOf saw it.
absl::Status RestoreWeights(torch::nn::Module& module, const TensorFile& file);

}  // namespace internal
}  // namespace sconce

#endif  // SCONCE_MODULES_WEIGHTS_H_
