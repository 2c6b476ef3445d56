#include "sconce/trainer/step/activation_checkpointing.h"

#include <ATen/ThreadLocalState.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "sconce/modules/kernels/mode.h"
#include "sconce/modules/kernels/node.h"
#include "sconce/modules/logger.h"
#include "sconce/modules/recompute/blocks.h"
#include "sconce/modules/recompute/subgraph.h"
#include "sconce/trainer/device/random_state.h"

namespace sconce::internal {
namespace {

using Tensors = Subgraph::Tensors;

// Holds what a block's pass depends on besides its parameters.
class Circumstances {
 public:
  Circumstances(const torch::nn::Module& block, const Tensors& inputs) {
    for (const at::Tensor& buffer : block.buffers())
      buffers_.emplace_back(buffer, buffer.detach().clone());
    for (const at::Tensor& input : inputs) {
      if (input.defined() && !input.is_inference())
        versions_.emplace_back(input, input._version());
    }
  }

  bool HasSameInputs() const {
    return std::ranges::all_of(versions_, [](const auto& input) {
      return input.first._version() == input.second;
    });
  }

  // Until the result ends, the block's buffers are copies of the former ones.
  auto BorrowBuffers() const {
    std::vector<std::pair<at::Tensor, at::Tensor>> present;
    present.reserve(buffers_.size());
    for (const auto& [buffer, former] : buffers_)
      present.emplace_back(buffer, buffer.variable_data());
    for (const auto& [buffer, former] : buffers_)
      buffer.set_data(former.clone());
    return absl::Cleanup([present = std::move(present)] {
      for (const auto& [buffer, data] : present) buffer.set_data(data);
    });
  }

  // Leaves the random state as it is, and logs nothing.
  Tensors Repeat(const std::function<Tensors()>& pass) const {
    const KeepRandomState keep_random_state;
    random_.Restore();
    const at::ThreadLocalStateGuard modes(modes_);
    const FastKernels kernels(has_kernels_);
    const LogCapture silence(nullptr);
    return pass();
  }

 private:
  std::vector<std::pair<at::Tensor, at::Tensor>> buffers_;
  std::vector<std::pair<at::Tensor, std::int64_t>> versions_;
  RandomStates random_;
  at::ThreadLocalState modes_;
  bool has_kernels_ =
      FastKernels::enabled() || FastKernels::enabled_but_for_bf16();
};

struct BlockBackward : torch::autograd::Node {
  std::string name() const override { return "sconce::BlockBackward"; }

  void release_variables() override {
    circumstances.reset();
    again = nullptr;
  }

  Tensors apply(Tensors&& given) override {
    TORCH_CHECK(!at::GradMode::is_enabled() && circumstances.has_value(), path,
                ": trainer.activation_checkpointing gives no second "
                "derivative, and no second pass without retain_graph");
    TORCH_CHECK(circumstances->HasSameInputs(), path,
                ": its input was changed in place afterwards, so "
                "trainer.activation_checkpointing cannot compute it again");
    const auto buffers = circumstances->BorrowBuffers();
    const Subgraph graph;
    const Tensors all = circumstances->Repeat(again);
    Tensors results;
    Tensors gradients;
    for (std::size_t i = 0; i < given.size(); ++i) {
      if (!given[i].defined()) continue;
      TORCH_CHECK(places[i] < all.size() && graph.Made(all[places[i]]), path,
                  ": it gave other results when it was computed again");
      results.push_back(all[places[i]]);
      gradients.push_back(std::move(given[i]));
    }
    if (results.empty()) return Tensors(num_outputs());
    return graph.Differentiate(results, gradients, next_edges());
  }

  std::string path;
  std::optional<Circumstances> circumstances;
  std::function<Tensors()> again;
  // They say which of the block's results each of the node's is.
  std::vector<std::size_t> places;
};

Tensors CallBlock(const std::string& path, const torch::nn::Module& block,
                  const BlockCall& call) {
  if (!at::GradMode::is_enabled()) return call.first();
  TORCH_CHECK(call.again != nullptr, path,
              ": trainer.activation_checkpointing cannot keep its arguments; "
              "pass tensors, numbers, or a struct with kOwnsItsValues");
  const Subgraph graph;
  Circumstances circumstances(block, call.inputs);
  Tensors results = call.first();
  // A block that overwrites its input keeps its activations.
  if (!circumstances.HasSameInputs()) return results;
  Subgraph::Edges exits = graph.Exits(results);
  const auto pointer = kernels::MakeNode<BlockBackward, kernels::NodePointer>();
  auto& node = static_cast<BlockBackward&>(*pointer);
  node.set_next_edges(std::move(exits));
  node.path = path;
  node.circumstances = std::move(circumstances);
  node.again = call.again;
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (!graph.Made(results[i])) continue;
    node.places.push_back(i);
    results[i] = AsResultOf(pointer, results[i]);
  }
  return results;
}

}  // namespace

ActivationCheckpointing::ActivationCheckpointing(
    torch::nn::Module& model, const std::vector<std::string>& patterns) {
  for (const auto& [path, slot] :
       FindBlocks(model, patterns, "trainer.activation_checkpointing")) {
    former_.emplace_back(slot, slot->around_call);
    slot->around_call = [path = path, own = slot.get(),
                         outer = slot->around_call](const BlockCall& call) {
      const auto inner = [&] { return CallBlock(path, *own->module, call); };
      return outer ? outer({.first = inner}) : inner();
    };
  }
}

ActivationCheckpointing::~ActivationCheckpointing() {
  for (auto& [slot, former] : former_) slot->around_call = std::move(former);
}

}  // namespace sconce::internal
