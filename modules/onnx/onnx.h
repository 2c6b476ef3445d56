#ifndef SCONCE_MODULES_ONNX_ONNX_H_
#define SCONCE_MODULES_ONNX_ONNX_H_

#include <torch/nn/module.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/modules/model.h"

namespace sconce {

struct OnnxOptions {
  // They become the file's metadata_props.
  std::map<std::string, std::string> metadata;
  // These inputs are sequences whose length is not that of the first input,
  // such as a decoder's.
  std::vector<std::string> own_lengths;
  // Weights of more bytes than this go to a second file, NAME.data, since a
  // proto holds 2 GiB.
  std::uint64_t most_inline_bytes = 1'900'000'000;
};

// It describes each input and output, as in "input: float [batch, length, 80]".
struct OnnxSignature {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

// Writes what `pass` computes with `model` in eval mode, for any batch size. If
// the first input is integers [samples, length] or floats [samples, length,
// features], the graph takes any length up to the example's, where the model
// allows. The model must be on the CPU, and `example` needs two different
// samples. docs/onnx.md says what is refused.
absl::StatusOr<OnnxSignature> ExportOnnx(
    torch::nn::Module& model,
    const std::function<TensorDict(const TensorDict&)>& pass,
    const TensorDict& example, const std::filesystem::path& path,
    const OnnxOptions& options = {});

// Does the same for the model's `forward`.
absl::StatusOr<OnnxSignature> ExportOnnx(Model& model,
                                         const TensorDict& example,
                                         const std::filesystem::path& path,
                                         const OnnxOptions& options = {});

}  // namespace sconce

#endif  // SCONCE_MODULES_ONNX_ONNX_H_
