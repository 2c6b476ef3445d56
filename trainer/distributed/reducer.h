#ifndef SCONCE_TRAINER_DISTRIBUTED_REDUCER_H_
#define SCONCE_TRAINER_DISTRIBUTED_REDUCER_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/trainer/distributed/ranks.h"

namespace sconce::internal {

// Adds up gradients across ranks. It sends a bucket of them as soon as the
// backward pass has made them and all earlier buckets', so that every rank
// sends in one order.
class GradientReducer {
 public:
  // Unless it `overlaps`, it sends nothing before the pass has ended.
  GradientReducer(Ranks& ranks, std::size_t bucket_bytes, bool overlaps)
      : ranks_(ranks), bucket_bytes_(bucket_bytes), overlaps_(overlaps) {}

  // Call it before the forward pass, with the same parameters on every rank.
  void Follow(const std::vector<at::Tensor>& parameters);

  // Runs a window's last backward pass, and meanwhile starts to add up
  // `weight` times each parameter's gradient. `sums` are two doubles: the
  // window's weighted loss, and its total weight.
  void Reduce(const at::Tensor& weight, const at::Tensor& sums,
              absl::FunctionRef<void()> backward);

  // Gives each parameter its sum over the ranks' total weight, until the next
  // Reduce. One that had a gradient on no rank keeps none. Returns the ranks'
  // `sums`.
  at::Tensor Finish();

 private:
  struct Slot {
    at::Tensor parameter;
    // Into the bucket. The second counts the ranks that had a gradient.
    at::Tensor gradient;
    at::Tensor users;
    std::size_t bucket = 0;
    bool filled = false;
    bool used_here = false;
  };

  struct Bucket {
    at::Tensor values;
    at::Tensor users;
    std::size_t slots = 0;
    std::size_t filled = 0;
    Ranks::Wait wait;
  };

  bool Fits(const std::vector<at::Tensor>& parameters) const;
  void AddBucket(const std::vector<at::Tensor>& parameters);
  void Fill(Slot& slot, const at::Tensor& weight);

  Ranks& ranks_;
  std::size_t bucket_bytes_;
  bool overlaps_;
  // Last parameter first, as gradients usually come.
  std::vector<Slot> slots_;
  std::vector<Bucket> buckets_;
  std::size_t sent_ = 0;
  // Room in a bucket, which saves a message. Undefined if none is precise
  // enough.
  at::Tensor room_for_sums_;
  at::Tensor sums_;
  Ranks::Wait wait_for_sums_;
  // Autograd has a thread for each device.
  std::mutex mutex_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_REDUCER_H_
