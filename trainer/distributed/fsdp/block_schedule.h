#ifndef SCONCE_TRAINER_DISTRIBUTED_FSDP_BLOCK_SCHEDULE_H_
#define SCONCE_TRAINER_DISTRIBUTED_FSDP_BLOCK_SCHEDULE_H_

#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/edge.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/modules/child.h"
#include "sconce/trainer/distributed/fsdp/parameter_unit.h"
#include "sconce/trainer/distributed/ranks.h"

namespace sconce::internal {

// Gathers each block for its forward and backward pass, and sends its gradients
// away. Ranks may call different blocks, or none. So before each message they
// say what they need, and all take part in all of it.
class BlockSchedule {
 public:
  using Tensors = std::vector<at::Tensor>;

  BlockSchedule(Ranks& ranks, std::size_t bucket_bytes)
      : ranks_(ranks),
        bucket_bytes_(bucket_bytes),
        root_(ranks, bucket_bytes) {}

  // It has the parameters that are whole throughout the passes.
  ParameterUnit& root() { return root_; }
  // Blocks are numbered from 0, in the order of these calls.
  ParameterUnit& AddBlock();

  // Every rank must call it. `weight` is null for passes without Backward.
  // Otherwise this rank's gradients count times its value at that time.
  void Run(absl::FunctionRef<void()> passes, const at::Tensor* weight);

  // These are for `passes`. The second takes the calls since the last one back.
  Tensors Call(std::size_t block, const BlockCall& call);
  void Backward(const at::Tensor& objective,
                absl::FunctionRef<void(const at::Tensor&)> backward);

 private:
  using Block = std::optional<std::size_t>;
  struct Marker;

  struct Needs {
    Block gather;
    Block prefetch;
    Block reduce;
    bool goes_on = true;
  };

  // Returns whether any rank goes on.
  bool Exchange(const Needs& needs);
  // Ends the backward pass of the open block, and opens `block`.
  void MoveBackTo(Block block, Block next);

  Ranks& ranks_;
  std::size_t bucket_bytes_;
  ParameterUnit root_;
  std::deque<ParameterUnit> blocks_;
  // For each block, it has the one that was called after it the last time.
  std::vector<Block> successors_;

  bool is_running_ = false;
  const at::Tensor* weight_ = nullptr;
  Block last_called_;
  // Its backward pass is under way.
  Block open_;
  Block last_marked_;
  torch::autograd::edge_list markers_;
  std::function<void()> finish_reduce_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_FSDP_BLOCK_SCHEDULE_H_
