// What this package's tests share.

#ifndef SCONCE_CHECKPOINT_TESTING_TENSOR_FILES_H_
#define SCONCE_CHECKPOINT_TESTING_TENSOR_FILES_H_

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sconce/base/testing/helpers.h"  // IWYU pragma: export
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {

// A safetensors file with this header.
std::string SafetensorsBytes(std::string_view json, std::string_view data = "");

// The floats 0, 1, 2... as a file holds them.
std::string CountingFloats(int count);

// Random bits of every type that files can hold, each under its type's name.
TensorDict EveryType();

// Expects the same names in the same order, and the same types, shapes and
// bits.
void ExpectSameTensors(const TensorDict& found, const TensorDict& expected);

// ReadWeights of a file that holds `bytes`.
absl::StatusOr<TensorFile> ReadBytes(std::string_view bytes,
                                     const ReadOptions& options = {});

// Expects ReadWeights to fail with the file's name and then `cause`, while the
// process may grow by 64 MiB at most.
void ExpectFileRefused(const std::filesystem::path& path,
                       std::string_view cause);
void ExpectRefused(std::string_view bytes, std::string_view cause);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_TESTING_TENSOR_FILES_H_
