#include "sconce/trainer/distributed/fsdp/pager.h"

#include <ATen/ATen.h>
#include <torch/library.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "sconce/checkpoint/store/crc32c.h"
#include "sconce/trainer/device/threads.h"
#include "sconce/trainer/distributed/fsdp/released.h"

namespace sconce::internal {
namespace {

// It comes before autograd, so even an operation that does nothing arrives.
constexpr c10::DispatchKey kKey = c10::DispatchKey::TESTING_ONLY_GenericWrapper;
constexpr std::size_t kLeastBytes = 1 << 14;
// Code may hold a pointer into a tensor while it makes a few others.
constexpr std::size_t kWholeAtOnce = 4;
constexpr char kPagedOut[] =
    "under trainer.strategy=fsdp, a model that is being built must reach its "
    "large tensors through operations, and not through pointers";

thread_local Pager* current_pager = nullptr;

std::vector<c10::StorageImpl*> StoragesIn(c10::ArrayRef<c10::IValue> values) {
  std::vector<c10::StorageImpl*> storages;
  const auto add = [&](const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().has_storage())
      storages.push_back(value.toTensor().storage().unsafeGetStorageImpl());
  };
  for (const c10::IValue& value : values) {
    add(value);
    if (value.isList()) std::ranges::for_each(value.toListRef(), add);
  }
  return storages;
}

at::Tensor BytesOf(c10::intrusive_ptr<c10::StorageImpl> storage) {
  const at::Device device = storage->device();
  return at::empty({0}, at::device(device).dtype(at::kByte))
      .set_(c10::Storage(std::move(storage)));
}

}  // namespace

TORCH_LIBRARY_IMPL(_, TESTING_ONLY_GenericWrapper, library) {
  library.fallback(
      torch::CppFunction::makeFromBoxedFunction<&Pager::Intercept>());
}

void Pager::Run(Ranks& ranks, absl::FunctionRef<void()> work) {
  Pager pager(ranks);
  const absl::Cleanup restore = [outer = std::exchange(current_pager, &pager)] {
    current_pager = outer;
  };
  {
    // Other threads would not be intercepted.
    const ScopedThreads alone(1);
    const c10::impl::IncludeDispatchKeyGuard intercepted(kKey);
    work();
  }
  for (Page& page : pager.pages_) pager.Fetch(page);
}

Pager& Pager::current() {
  TORCH_INTERNAL_ASSERT(current_pager != nullptr);
  return *current_pager;
}

void Pager::Pinning(absl::FunctionRef<void()> work) {
  const absl::Cleanup restore = [this, was = std::exchange(pins_, true)] {
    pins_ = was;
  };
  work();
}

at::Tensor Pager::Joined(const at::Tensor& own, std::int64_t room,
                         at::IntArrayRef shape) {
  const c10::impl::ExcludeDispatchKeyGuard unseen(kKey);
  const at::Tensor slice = at::zeros({room}, own.scalar_type());
  slice.narrow(0, 0, own.numel()).copy_(own.detach());
  at::Tensor whole = at::empty(shape, own.scalar_type());
  c10::StorageImpl* const storage = whole.storage().unsafeGetStorageImpl();
  Release(*storage, kPagedOut);
  Adopt(storage, slice.view(at::kByte));
  return whole;
}

void Pager::Intercept(const c10::OperatorHandle& operation,
                      torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard unseen(kKey);
  Pager& pager = current();
  const c10::FunctionSchema& schema = operation.schema();
  const Storages inputs =
      StoragesIn(torch::jit::last(*stack, schema.arguments().size()));
  pager.Use(inputs);
  // The call may free its inputs, and a result must not take one's address.
  std::vector<c10::intrusive_ptr<c10::StorageImpl>> held;
  for (c10::StorageImpl* const input : inputs)
    held.push_back(c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(input));
  operation.callBoxed(stack);
  if (pager.pins_) return;
  const Storages results =
      StoragesIn(torch::jit::last(*stack, schema.returns().size()));
  for (c10::StorageImpl* const result : results) {
    if (result->nbytes() >= kLeastBytes && result->resizable() &&
        !result->device().is_meta() && pager.Find(result) == nullptr &&
        std::ranges::count(inputs, result) == 0)
      pager.Adopt(result, {});
  }
  pager.Use(results);
}

Pager::Page* Pager::Find(const c10::StorageImpl* storage) {
  const auto found = std::ranges::find(pages_, storage, [](const Page& page) {
    return page.storage._unsafe_get_target();
  });
  return found == pages_.end() ? nullptr : &*found;
}

void Pager::Adopt(c10::StorageImpl* storage, at::Tensor slice) {
  pages_.push_back(
      {c10::weak_intrusive_ptr<c10::StorageImpl>(
           c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage)),
       std::move(slice), static_cast<std::int64_t>(storage->nbytes())});
}

void Pager::Use(const Storages& storages) {
  std::size_t used = 0;
  for (const c10::StorageImpl* const storage : storages) {
    Page* const page = Find(storage);
    if (page == nullptr) continue;
    Fetch(*page);
    std::erase(recent_, page->storage);
    recent_.push_back(page->storage);
    ++used;
  }
  if (used == 0) return;
  std::erase_if(pages_,
                [](const Page& page) { return page.storage.expired(); });
  for (; recent_.size() > std::max(kWholeAtOnce, used); recent_.pop_front()) {
    if (Page* const page = Find(recent_.front()._unsafe_get_target()))
      Evict(*page);
  }
}

bool Pager::IsSameOnAllRanks(std::int64_t number) {
  const std::vector<std::int64_t> extremes = ranks_.Max({number, -number});
  return extremes[0] == -extremes[1];
}

void Pager::Evict(Page& page) {
  const auto storage = page.storage.lock();
  const at::Tensor bytes = BytesOf(storage).cpu();
  page.checksum = Crc32c(
      {static_cast<const char*>(bytes.const_data_ptr()), bytes.nbytes()});
  if (!IsSameOnAllRanks(page.checksum)) return;
  const std::int64_t room = bytes.numel() / ranks_.size() + 1;
  const at::Tensor own =
      bytes.slice(0, room * ranks_.rank(), room * (ranks_.rank() + 1));
  page.slice = at::zeros({room}, at::kByte);
  page.slice.narrow(0, 0, own.numel()).copy_(own);
  Release(*storage, kPagedOut);
}

void Pager::Fetch(Page& page) {
  const auto storage = page.storage.lock();
  if (!storage || !page.slice.defined()) return;
  TORCH_CHECK(IsSameOnAllRanks(page.checksum),
              "under trainer.strategy=fsdp every rank must build the model "
              "with the same operations in the same order");
  const at::Tensor slice = std::exchange(page.slice, {});
  const at::Tensor rows = at::empty({ranks_.size(), slice.numel()}, at::kByte);
  rows[ranks_.rank()].copy_(slice);
  ranks_.StartGather(rows)();
  Refill(*storage, rows.to(storage->device()));
}

}  // namespace sconce::internal
