#ifndef SCONCE_TRAINER_DISTRIBUTED_FSDP_PAGER_H_
#define SCONCE_TRAINER_DISTRIBUTED_FSDP_PAGER_H_

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/distributed/ranks.h"

namespace sconce::internal {

// Lets code that was written for one process build, load and write a model that
// no rank has room for. All ranks run that code alike. Of the large tensors
// that it makes, only the few that were used last are whole. Of the others each
// rank keeps a slice, and the ranks join these when an operation needs one. A
// tensor whose values differ among the ranks stays whole.
class Pager {
 public:
  // Tensors that outlive `work` are whole afterwards.
  static void Run(Ranks& ranks, absl::FunctionRef<void()> work);

  // It throws outside Run.
  static Pager& current();

  // The tensors that `work` makes stay whole.
  void Pinning(absl::FunctionRef<void()> work);

  // Returns a tensor on the CPU whose flattened values are the ranks' `own` in
  // their order. All but the last rank's have `room` elements.
  at::Tensor Joined(const at::Tensor& own, std::int64_t room,
                    at::IntArrayRef shape);

  // It is the dispatcher's fallback for every operation within Run.
  static void Intercept(const c10::OperatorHandle& operation,
                        torch::jit::Stack* stack);

 private:
  using Storages = std::vector<c10::StorageImpl*>;

  struct Page {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    // It has this rank's bytes, padded to every rank's size. It is undefined
    // while the storage is whole.
    at::Tensor slice;
    // It tells this tensor from others, and is the same on all ranks.
    std::int64_t checksum = 0;
  };

  explicit Pager(Ranks& ranks) : ranks_(ranks) {}

  Page* Find(const c10::StorageImpl* storage);
  void Adopt(c10::StorageImpl* storage, at::Tensor slice);
  // Makes these whole, and frees those that were used longest ago.
  void Use(const Storages& storages);
  bool IsSameOnAllRanks(std::int64_t number);
  void Evict(Page& page);
  void Fetch(Page& page);

  Ranks& ranks_;
  std::vector<Page> pages_;
  std::deque<c10::weak_intrusive_ptr<c10::StorageImpl>> recent_;
  bool pins_ = false;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_FSDP_PAGER_H_
