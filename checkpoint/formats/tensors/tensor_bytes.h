// These functions convert between tensors and the bytes that files hold.
// Whatever makes a tensor may throw.

#ifndef SCONCE_CHECKPOINT_FORMATS_TENSORS_TENSOR_BYTES_H_
#define SCONCE_CHECKPOINT_FORMATS_TENSORS_TENSOR_BYTES_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/base/file_system.h"
#include "sconce/checkpoint/formats/tensor_file.h"

namespace sconce {

inline constexpr std::size_t kMostDimensions = 64;

// Returns a dense tensor's size, or nothing for a shape that none can have.
std::optional<std::uint64_t> ByteCount(at::IntArrayRef shape,
                                       at::ScalarType type);

// Returns text such as "[3, 4]".
std::string ShapeText(at::IntArrayRef shape);

// Makes a contiguous CPU tensor, calling `fill` for each piece of its memory in
// order. `shape` must have a ByteCount.
absl::StatusOr<at::Tensor> FillTensor(
    at::IntArrayRef shape, at::ScalarType type, std::size_t piece_bytes,
    absl::FunctionRef<absl::Status(std::span<char>)> fill);

// Calls FillTensor with the bytes that start at `offset`.
absl::StatusOr<at::Tensor> ReadTensorAt(const ReadableFile& file,
                                        std::uint64_t offset,
                                        at::IntArrayRef shape,
                                        at::ScalarType type);

// Applies the options' device and type.
at::Tensor Converted(const at::Tensor& tensor, const ReadOptions& options);

// Refuses a tensor that is not a plain array of values.
absl::Status CheckDense(std::string_view name, const at::Tensor& tensor);

// Returns the values in row-major order on the CPU. Copies only if it must.
at::Tensor Packed(const at::Tensor& tensor);

// Returns the memory of a Packed tensor.
std::string_view BytesOf(const at::Tensor& packed);

// Returns a key that dense tensors share just if they are one view of one
// memory.
std::string ViewIdentity(const at::Tensor& tensor);

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_FORMATS_TENSORS_TENSOR_BYTES_H_
