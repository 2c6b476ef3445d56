#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <bit>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/tensors/names.h"

namespace sconce {
namespace {

static_assert(std::endian::native == std::endian::little,
              "Tensor files are little-endian.");

constexpr std::size_t kWhole = std::numeric_limits<std::size_t>::max();

}  // namespace

std::optional<std::uint64_t> ByteCount(at::IntArrayRef shape,
                                       at::ScalarType type) {
  if (shape.size() > kMostDimensions) return std::nullopt;
  // A zero counts as one here, since an empty tensor's strides must fit too.
  auto bytes = static_cast<std::int64_t>(c10::elementSize(type));
  for (const std::int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(
                        bytes, std::max<std::int64_t>(size, 1), &bytes)) {
      return std::nullopt;
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bytes;
}

std::string ShapeText(at::IntArrayRef shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

absl::StatusOr<at::Tensor> FillTensor(
    at::IntArrayRef shape, at::ScalarType type, std::size_t piece_bytes,
    absl::FunctionRef<absl::Status(std::span<char>)> fill) {
  const std::size_t bytes = ByteCount(shape, type).value_or(0);
  at::Tensor tensor = at::empty(shape, type);
  std::span<char> rest(static_cast<char*>(tensor.mutable_data_ptr()), bytes);
  while (!rest.empty()) {
    const std::span<char> piece =
        rest.first(std::min(rest.size(), piece_bytes));
    ABSL_RETURN_IF_ERROR(fill(piece));
    if (type == at::kBool) {
      // Kernels assume that a bool is 0 or 1.
      for (char& byte : piece) byte = static_cast<char>(byte != 0);
    }
    rest = rest.subspan(piece.size());
  }
  return tensor;
}

absl::StatusOr<at::Tensor> ReadTensorAt(const ReadableFile& file,
                                        std::uint64_t offset,
                                        at::IntArrayRef shape,
                                        at::ScalarType type) {
  // In one call, which a file may share among threads.
  return FillTensor(shape, type, kWhole, [&](std::span<char> memory) {
    return file.ReadAt(offset, memory);
  });
}

at::Tensor Converted(const at::Tensor& tensor, const ReadOptions& options) {
  const at::ScalarType type = tensor.scalar_type();
  // LibTorch cannot unpack pairs of 4-bit values.
  const bool casts =
      tensor.is_floating_point() && type != at::kFloat4_e2m1fn_x2;
  return tensor.to(options.device.value_or(tensor.device()),
                   casts ? options.dtype.value_or(type) : type);
}

absl::Status CheckDense(std::string_view name, const at::Tensor& tensor) {
  const auto refuse = [&](std::string_view why) {
    return absl::InvalidArgumentError(
        absl::StrCat("tensor ", Quoted(name), " is ", why));
  };
  if (!tensor.defined()) return refuse("undefined");
  if (tensor.is_meta()) return refuse("on the meta device, and has no values");
  if (tensor.is_quantized()) return refuse("quantized; dequantize it first");
  if (tensor.layout() != at::kStrided || tensor.is_nested()) {
    return refuse("not dense; convert it with to_dense() first");
  }
  return absl::OkStatus();
}

at::Tensor Packed(const at::Tensor& tensor) {
  return tensor.detach().resolve_conj().resolve_neg().contiguous().cpu();
}

std::string_view BytesOf(const at::Tensor& packed) {
  return {static_cast<const char*>(packed.const_data_ptr()), packed.nbytes()};
}

std::string ViewIdentity(const at::Tensor& tensor) {
  return absl::StrCat(absl::Hex(tensor.storage().unsafeGetStorageImpl()), " ",
                      tensor.storage_offset(), ShapeText(tensor.sizes()),
                      ShapeText(tensor.strides()),
                      c10::toString(tensor.scalar_type()),
                      tensor.is_conj() ? "*" : "", tensor.is_neg() ? "-" : "");
}

}  // namespace sconce
