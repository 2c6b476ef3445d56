#include "sconce/trainer/distributed/messages.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "sconce/base/status.h"
#include "sconce/checkpoint/formats/safetensors.h"
#include "sconce/checkpoint/formats/tensors/memory_file.h"

namespace sconce::internal {
namespace {

TensorFile Decode(std::string bytes) {
  return OrThrow(
      ReadSafetensors(MemoryFile(std::move(bytes)), "another rank's message"));
}

// They are on one device, those with the widest elements first.
void ShareAsOneMessage(Ranks& ranks, std::span<const at::Tensor> tensors) {
  std::vector<at::Tensor> pieces;
  for (const at::Tensor& tensor : tensors)
    pieces.push_back(
        tensor.contiguous().as_strided({tensor.numel()}, {1}).view(at::kByte));
  const at::Tensor message = at::cat(pieces);
  ranks.Broadcast(message);
  if (ranks.is_rank_zero()) return;
  std::int64_t offset = 0;
  for (const at::Tensor& tensor : tensors) {
    const auto length = static_cast<std::int64_t>(tensor.nbytes());
    tensor.copy_(message.narrow(0, offset, length)
                     .view(tensor.scalar_type())
                     .view(tensor.sizes()));
    offset += length;
  }
}

}  // namespace

std::string EncodeMessage(const TensorFile& content) {
  MemoryFile file;
  OrThrow(WriteSafetensors(content, file));
  return file.bytes();
}

std::vector<TensorFile> DecodeAll(std::vector<std::string> messages) {
  std::vector<TensorFile> files;
  files.reserve(messages.size());
  for (std::string& bytes : messages) files.push_back(Decode(std::move(bytes)));
  return files;
}

void ShareFile(Ranks& ranks, TensorFile& file) {
  std::string bytes =
      ranks.Broadcast(ranks.is_rank_zero() ? EncodeMessage(file) : "");
  if (!ranks.is_rank_zero()) file = Decode(std::move(bytes));
}

void ShareTensors(Ranks& ranks, std::vector<at::Tensor> tensors) {
  constexpr std::size_t kBytesInAMessage = std::size_t{32} << 20;
  const at::NoGradGuard no_grad;
  // One whose elements share memory cannot be written to, by training either.
  std::erase_if(tensors, [](const at::Tensor& tensor) {
    return !tensor.defined() || tensor.is_meta() || tensor.numel() == 0 ||
           tensor.layout() != at::kStrided ||
           (!tensor.is_non_overlapping_and_dense() &&
            std::ranges::count(tensor.strides(), 0) > 0);
  });
  std::ranges::stable_sort(tensors, std::greater(), &at::Tensor::element_size);
  for (auto first = tensors.begin(); first != tensors.end();) {
    auto last = first;
    for (std::size_t bytes = 0;
         last != tensors.end() && bytes < kBytesInAMessage &&
         last->device() == first->device();
         ++last) {
      bytes += last->nbytes();
    }
    ShareAsOneMessage(ranks, {first, last});
    first = last;
  }
}

}  // namespace sconce::internal
