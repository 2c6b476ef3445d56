#ifndef SCONCE_TRAINER_STEP_CUDA_GRAPH_H_
#define SCONCE_TRAINER_STEP_CUDA_GRAPH_H_

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/sized_batch.h"

namespace sconce::internal {

// Replays a step's forward and backward passes as one CUDA graph, which gives
// the same bits as queueing each kernel does. The optimizer stays outside, so
// its rates and its kind do not matter.
class CudaGraphStep {
 public:
  // Gives the model's parameters their gradients, and returns the detached
  // loss.
  using Passes = absl::FunctionRef<Loss(std::span<const SizedBatch>)>;

  // Has the effect of `passes(batches)`. It records a graph once the batches'
  // shapes and the model have stayed the same for some steps, unless a tap is
  // attached, or the passes wait for the GPU or draw numbers on the host.
  Loss Run(Model& model, std::span<const SizedBatch> batches, Passes passes);

 private:
  // All that a recording depends on. It is empty for a step that cannot be one.
  using Key = std::vector<std::int64_t>;

  struct Recording {
    Key key;
    std::function<void()> replay;
    // What the graph reads and writes.
    std::vector<SizedBatch> batches;
    Loss loss;
    std::vector<std::pair<at::Tensor, at::Tensor>> gradients;
  };

  Loss Probe(std::span<const SizedBatch> batches, Passes passes);
  void Record(Model& model, std::span<const SizedBatch> batches, Passes passes);
  Loss Replay(std::span<const SizedBatch> batches);

  Recording recording_;
  // The key of the last steps that were not replayed, and their number.
  Key candidate_;
  int repeats_ = 0;
  // Each recording takes as long as many steps, so a run makes only so many.
  int tries_left_ = 16;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_STEP_CUDA_GRAPH_H_
