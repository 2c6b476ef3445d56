#include "sconce/trainer/distributed/fsdp/block_schedule.h"

#include <ATen/SequenceNumber.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/recompute/subgraph.h"
#include "sconce/trainer/profiling/sections.h"

namespace sconce::internal {
namespace {

using kernels::MakeNode;
using kernels::NodePointer;
using torch::autograd::Node;

// Passes the gradient down its first edge, and nothing down the others.
struct Root : Node {
  std::string name() const override { return "sconce::ShardedBackward"; }
  kernels::Tensors apply(kernels::Tensors&& gradients) override {
    gradients.resize(num_outputs());
    return std::move(gradients);
  }
};

}  // namespace

// It is made right after a block's nodes. Autograd runs later nodes first, so
// it runs right before them, whichever of the block's results were used.
struct BlockSchedule::Marker : Node {
  Marker(BlockSchedule& schedule, std::size_t block, Block earlier)
      : schedule(schedule), block(block), earlier(earlier) {
    add_input_metadata(undefined_input());
  }
  std::string name() const override { return "sconce::GatherBlock"; }
  Tensors apply(Tensors&& /*gradients*/) override {
    schedule.MoveBackTo(block, earlier);
    return {};
  }

  BlockSchedule& schedule;
  std::size_t block;
  Block earlier;
};

ParameterUnit& BlockSchedule::AddBlock() {
  successors_.emplace_back();
  return blocks_.emplace_back(ranks_, bucket_bytes_);
}

void BlockSchedule::Run(absl::FunctionRef<void()> passes,
                        const at::Tensor* weight) {
  const absl::Cleanup reset = [this] {
    is_running_ = false;
    last_called_ = open_ = last_marked_ = std::nullopt;
    markers_.clear();
    finish_reduce_ = nullptr;
  };
  is_running_ = true;
  weight_ = weight;
  {
    const TimedSection section("ranks");
    root_.StartGather();
    root_.FinishGather();
  }
  passes();
  while (Exchange({.goes_on = false})) {
  }
  if (weight == nullptr) return;
  const TimedSection section("ranks");
  const at::NoGradGuard no_grad;
  root_.Free();
  root_.Reduce(*weight, finish_reduce_);
  if (finish_reduce_) finish_reduce_();
}

BlockSchedule::Tensors BlockSchedule::Call(std::size_t block,
                                           const BlockCall& call) {
  TORCH_CHECK(is_running_,
              "under trainer.strategy=fsdp only the trainer may call the "
              "model; load its run to use it");
  if (last_called_.has_value()) successors_[*last_called_] = block;
  last_called_ = block;
  Exchange({.gather = block, .prefetch = successors_[block]});
  const std::uint64_t first_node = at::sequence_number::peek();
  Tensors results = call.first();
  // A result may be a view of a parameter.
  for (at::Tensor& result : results) {
    if (blocks_[block].Holds(result)) result = result.clone();
  }
  blocks_[block].Free();
  if (weight_ != nullptr && at::sequence_number::peek() != first_node) {
    markers_.emplace_back(MakeNode<Marker, NodePointer>(
                              *this, block, std::exchange(last_marked_, block)),
                          0);
  }
  return results;
}

void BlockSchedule::Backward(
    const at::Tensor& objective,
    absl::FunctionRef<void(const at::Tensor&)> backward) {
  last_called_ = last_marked_ = std::nullopt;
  markers_.insert(markers_.begin(),
                  torch::autograd::impl::gradient_edge(objective));
  const NodePointer root = MakeNode<Root, NodePointer>();
  root->set_next_edges(std::exchange(markers_, {}));
  backward(AsResultOf(root, objective));
  MoveBackTo(std::nullopt, std::nullopt);
}

void BlockSchedule::MoveBackTo(Block block, Block next) {
  Block closed = std::exchange(open_, block);
  if (closed.has_value()) {
    blocks_[*closed].Free();
    if (!blocks_[*closed].trains()) closed.reset();
  }
  Exchange({.gather = block, .prefetch = next, .reduce = closed});
}

bool BlockSchedule::Exchange(const Needs& needs) {
  const TimedSection section("ranks");
  const at::NoGradGuard no_grad;
  const std::size_t count = blocks_.size();
  // It has a flag to gather each block, one to reduce each, and `goes_on`.
  std::vector<std::int64_t> flags(2 * count);
  flags.push_back(needs.goes_on ? 1 : 0);
  for (std::size_t i = 0; i < count; ++i) {
    if (needs.gather != i) blocks_[i].DropGather();
    const bool is_wanted = needs.gather == i || needs.prefetch == i;
    flags[i] = is_wanted && !blocks_[i].is_gathering() ? 1 : 0;
    flags[count + i] = needs.reduce == i ? 1 : 0;
  }
  flags = ranks_.Max(std::move(flags));
  for (std::size_t i = 0; i < count; ++i) {
    if (flags[i] != 0) blocks_[i].StartGather();
  }
  for (std::size_t i = 0; i < count; ++i) {
    if (flags[count + i] != 0) blocks_[i].Reduce(*weight_, finish_reduce_);
  }
  if (needs.gather.has_value()) blocks_[*needs.gather].FinishGather();
  return flags.back() != 0;
}

}  // namespace sconce::internal
