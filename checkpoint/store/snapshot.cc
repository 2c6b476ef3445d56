#include "sconce/checkpoint/store/snapshot.h"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/store/pages.h"

namespace sconce {
namespace {

constexpr std::size_t kAlignment = 64;

std::size_t RoundUp(std::size_t size, std::size_t unit) {
  return (size + unit - 1) / unit * unit;
}

// Equal for tensors that are the same view of the same memory.
auto ViewOf(const at::Tensor& tensor) {
  return std::tuple(reinterpret_cast<std::uintptr_t>(tensor.const_data_ptr()),
                    tensor.device().type(), tensor.device().index(),
                    tensor.scalar_type(), tensor.sizes().vec(),
                    tensor.strides().vec(), tensor.is_conj(), tensor.is_neg());
}

// A distinct tensor, and its place in the buffer.
struct Slot {
  at::Tensor live;
  std::size_t offset = 0;
  at::Tensor copy;
};

struct Layout {
  std::map<decltype(ViewOf({})), Slot> slots;
  std::size_t bytes = 0;
};

absl::StatusOr<Layout> LayOut(const Checkpoint& live) {
  Layout layout;
  for (const auto& [part, content] : live.parts) {
    for (const auto& [name, tensor] : content.tensors) {
      if (!tensor.defined() || tensor.is_meta() || tensor.is_nested() ||
          tensor.is_quantized() || tensor.layout() != at::kStrided) {
        return absl::InvalidArgumentError(absl::StrCat(
            "cannot save \"", name, "\" of the part \"", part,
            "\": the tensor is undefined, meta, nested, quantized or sparse"));
      }
      const Slot slot = {.live = tensor, .offset = layout.bytes};
      if (layout.slots.emplace(ViewOf(tensor), slot).second) {
        layout.bytes += RoundUp(tensor.nbytes(), kAlignment);
      }
    }
  }
  return layout;
}

bool IsPlainBytes(const at::Tensor& tensor) {
  return tensor.is_cpu() && tensor.is_contiguous() && !tensor.is_conj() &&
         !tensor.is_neg() && !tensor._is_zerotensor();
}

// Copies the slots, which are in the buffer's order. Threads take a huge page
// at a time, so none waits for another's page fault, and the sizes of the
// tensors do not matter.
void CopyPlainBytes(const std::vector<const Slot*>& slots, char* buffer,
                    std::size_t bytes) {
  const auto end_of = [](const Slot* slot) {
    return slot->offset + slot->live.nbytes();
  };
  const auto copy_page = [&](std::size_t begin) {
    const std::size_t end = begin + kHugePageBytes;
    for (auto slot = std::ranges::upper_bound(slots, begin, {}, end_of);
         slot != slots.end() && (*slot)->offset < end; ++slot) {
      const std::size_t from = std::max(begin, (*slot)->offset);
      std::memcpy(buffer + from,
                  static_cast<const char*>((*slot)->live.const_data_ptr()) +
                      (from - (*slot)->offset),
                  std::min(end, end_of(*slot)) - from);
    }
  };
  const auto pages = static_cast<std::int64_t>(RoundUp(bytes, kHugePageBytes) /
                                               kHugePageBytes);
  std::atomic<std::int64_t> next = 0;
  at::parallel_for(0, pages, 1, [&](auto /*begin*/, auto /*end*/) {
    for (std::int64_t page = next++; page < pages; page = next++) {
      copy_page(page * kHugePageBytes);
    }
  });
}

void CopyInto(char* buffer, Layout& layout) {
  const at::NoGradGuard no_grad;
  std::vector<const Slot*> plain;
  for (auto& [view, slot] : layout.slots) {
    slot.copy = at::from_blob(buffer + slot.offset, slot.live.sizes(),
                              at::TensorOptions(slot.live.scalar_type()));
    if (slot.live.numel() == 0) continue;
    if (IsPlainBytes(slot.live)) {
      plain.push_back(&slot);
    } else {
      slot.copy.copy_(slot.live);
    }
  }
  std::ranges::sort(plain, {}, &Slot::offset);
  CopyPlainBytes(plain, buffer, layout.bytes);
}

}  // namespace

SnapshotBuffer::~SnapshotBuffer() { Free(); }

void SnapshotBuffer::Free() {
  if (!memory_.empty()) munmap(memory_.data(), memory_.size());
  memory_ = {};
}

absl::Status SnapshotBuffer::Reserve(std::size_t bytes) {
  if (bytes < memory_.size()) return absl::OkStatus();
  Free();
  // State that grows a little then keeps its pages. Untouched ones are free.
  const std::size_t capacity = RoundUp(bytes + (bytes / 8) + 1, kHugePageBytes);
  void* start = mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "no memory for a checkpoint's snapshot of ", bytes, " bytes"));
  }
  memory_ = {static_cast<char*>(start), capacity};
  PreferHugePages(memory_);
  return absl::OkStatus();
}

absl::StatusOr<std::span<char>> SnapshotBuffer::MakeRoomFor(
    const Checkpoint& live) {
  ABSL_ASSIGN_OR_RETURN(const Layout layout,
                        CatchAsStatus([&] { return LayOut(live); }));
  ABSL_RETURN_IF_ERROR(Reserve(layout.bytes));
  return memory_.first(layout.bytes);
}

absl::StatusOr<Checkpoint> SnapshotBuffer::Take(const Checkpoint& live) {
  return CatchAsStatus([&]() -> absl::StatusOr<Checkpoint> {
    ABSL_ASSIGN_OR_RETURN(Layout layout, LayOut(live));
    ABSL_RETURN_IF_ERROR(Reserve(layout.bytes));
    CopyInto(memory_.data(), layout);
    Checkpoint snapshot = live;
    for (auto& [part, content] : snapshot.parts) {
      content.tensors.Transform(
          [&](const std::string& /*name*/, const at::Tensor& tensor) {
            return layout.slots.at(ViewOf(tensor)).copy;
          });
    }
    return snapshot;
  });
}

}  // namespace sconce
