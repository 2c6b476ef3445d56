#include "sconce/modules/tree/row_changes.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

namespace sconce::internal {
namespace {

using Call = std::function<void(RowChange&)>;
using Calls = std::vector<std::weak_ptr<Call>>;

struct Entry {
  // It keeps another tensor from getting this one's address.
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
  Calls before;
  Calls after;
};

struct Table {
  std::mutex mutex;
  std::map<const c10::TensorImpl*, Entry> entries;
};

Table& Growables() {
  static auto* const kTable = new Table();
  return *kTable;
}

std::shared_ptr<void> Add(const at::Tensor& tensor, Calls Entry::* list,
                          Call call) {
  Table& table = Growables();
  const std::scoped_lock lock(table.mutex);
  const auto found = table.entries.find(tensor.unsafeGetTensorImpl());
  if (found == table.entries.end()) return nullptr;
  Calls& calls = found->second.*list;
  std::erase_if(calls, [](const auto& one) { return one.expired(); });
  auto added = std::make_shared<Call>(std::move(call));
  calls.push_back(added);
  return added;
}

void CallEach(const at::Tensor& tensor, Calls Entry::* list,
              RowChange& change) {
  Table& table = Growables();
  std::unique_lock lock(table.mutex);
  const Calls calls = table.entries.at(tensor.unsafeGetTensorImpl()).*list;
  lock.unlock();
  for (const auto& one : calls) {
    if (const auto call = one.lock()) (*call)(change);
  }
}

}  // namespace

void RowChange::ApplyTo(const at::Tensor& tensor,
                        const at::Tensor& new_rows) const {
  if (tensor.size(0) != former_rows) return;
  const at::Tensor kept = tensor.index_select(0, keep.to(tensor.device()));
  ReplaceData(tensor, at::cat({kept, new_rows.to(kept)}).contiguous());
}

void DeclareGrowable(const at::Tensor& tensor) {
  Table& table = Growables();
  const std::scoped_lock lock(table.mutex);
  std::erase_if(table.entries,
                [](const auto& one) { return one.second.tensor.expired(); });
  table.entries.try_emplace(
      tensor.unsafeGetTensorImpl(),
      Entry{.tensor = decltype(Entry::tensor)(tensor.getIntrusivePtr())});
}

bool IsGrowable(const at::Tensor& tensor) {
  Table& table = Growables();
  const std::scoped_lock lock(table.mutex);
  return table.entries.contains(tensor.unsafeGetTensorImpl());
}

std::shared_ptr<void> BeforeRowChange(const at::Tensor& tensor,
                                      std::function<void(RowChange&)> arbiter) {
  return Add(tensor, &Entry::before, std::move(arbiter));
}

std::shared_ptr<void> AfterRowChange(
    const at::Tensor& tensor, std::function<void(const RowChange&)> listener) {
  return Add(tensor, &Entry::after, std::move(listener));
}

void AgreeOnRowChange(const at::Tensor& tensor, RowChange& change) {
  CallEach(tensor, &Entry::before, change);
}

void AnnounceRowChange(const at::Tensor& tensor, const RowChange& change) {
  RowChange shown = change;
  CallEach(tensor, &Entry::after, shown);
}

void ReplaceData(const at::Tensor& tensor, const at::Tensor& data) {
  tensor.set_data(data);
  if (tensor.grad().defined()) tensor.mutable_grad().reset();
  // A graph that is still alive keeps a node that knows the former shape.
  if (torch::autograd::impl::try_get_grad_accumulator(tensor) != nullptr) {
    using Node = decltype(torch::autograd::impl::grad_accumulator(tensor));
    using Weak = decltype(torch::autograd::AutogradMeta::grad_accumulator_);
    torch::autograd::impl::set_grad_accumulator(tensor, Weak(Node()));
  }
}

}  // namespace sconce::internal
