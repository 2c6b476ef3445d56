#include "sconce/checkpoint/testing/fuzzing.h"

#include <cstdlib>
#include <iostream>
#include <memory>
#include <string_view>

#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"
#include "sconce/checkpoint/formats/tensors/tensor_bytes.h"
#include "sconce/checkpoint/formats/torch/torch_writer.h"
#include "sconce/checkpoint/formats/weights_reader.h"

namespace sconce {
namespace {

void Require(bool condition, std::string_view message) {
  if (condition) return;
  std::cerr << message << '\n';
  std::abort();
}

absl::StatusOr<TensorFile> Read(const MemoryFile& file,
                                const std::string& shard,
                                const ReadOptions& options) {
  return ReadOpenWeights(
      file,
      [&](const std::string&) { return std::make_unique<MemoryFile>(shard); },
      options);
}

void RequireSame(const TensorFile& content, const MemoryFile& written) {
  const auto again = Read(written, "", {.verbatim = true});
  Require(again.ok(), again.status().message());
  Require(again->tensors.names() == content.tensors.names(), "names differ");
  for (const auto& [name, tensor] : content.tensors) {
    const at::Tensor& other = again->tensors.at(name);
    Require(other.sizes() == tensor.sizes() &&
                BytesOf(Packed(other)) == BytesOf(Packed(tensor)),
            "values differ");
  }
}

}  // namespace

void FuzzWeights(const std::string& bytes, const std::string& shard) {
  const MemoryFile file(bytes);
  const absl::StatusOr<TensorFile> content = Read(file, shard, {});
  // An exception from LibTorch would show that a check is missing.
  Require(!absl::IsUnknown(content.status()), content.status().message());
  if (!content.ok()) return;
  Read(file, shard, {.prefix = "a.", .dtype = at::kFloat}).IgnoreError();

  // Expanded tensors may be large, and writing them would only be slow.
  constexpr std::size_t kMostBytesToWrite = std::size_t{1} << 20;
  std::size_t total = 0;
  for (const auto& [name, tensor] : content->tensors) total += tensor.nbytes();
  if (total > kMostBytesToWrite) return;
  for (const auto write : {&WriteSafetensors, &WriteTorchZip}) {
    MemoryFile written;
    if (write(*content, written).ok()) RequireSame(*content, written);
  }
}

}  // namespace sconce
