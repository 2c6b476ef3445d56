#ifndef SCONCE_TRAINER_DISTRIBUTED_DATA_PARALLEL_H_
#define SCONCE_TRAINER_DISTRIBUTED_DATA_PARALLEL_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/distributed/ranks.h"
#include "sconce/trainer/sized_batch.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

class GradientReducer;

// Gives every rank rank 0's parameters and buffers, non-modules' too.
void ShareWeights(Ranks& ranks, Model& model);

// Makes the ranks' copies of a model learn as one.
class DataParallel {
 public:
  // `ranks` and `model` must outlive this.
  DataParallel(Ranks& ranks, Model& model, const TrainerConfig& config);
  ~DataParallel();

  // Shares the weights at first, and whenever the parameters have become
  // others, since each rank drew its own.
  void FollowParameters();

  // Gives every rank rank 0's.
  void ShareBuffers();

  // Runs a forward pass, with batch norms synchronised if the config says so.
  void Forward(const SizedBatch& batch, absl::FunctionRef<void()> forward);

  struct Passes {
    absl::FunctionRef<Loss(const TensorDict&)> forward;
    absl::FunctionRef<void(const at::Tensor&)> backward;
  };

  // Gives `parameters` the gradients of all ranks' windows joined, and returns
  // their loss. A batch without tensors stands for none. `name` tells one
  // optimizer's parameters from another's.
  Loss Differentiate(const std::string& name, const TensorDict& parameters,
                     std::span<const SizedBatch> window, Passes passes);

 private:
  struct Known {
    at::Tensor parameter;
    std::vector<std::int64_t> sizes;
  };

  GradientReducer& ReducerFor(const std::string& name,
                              const TensorDict& parameters);

  Ranks& ranks_;
  Model& model_;
  bool sync_batchnorm_;
  std::size_t bucket_bytes_;
  std::vector<Known> known_;
  std::map<std::string, std::unique_ptr<GradientReducer>> reducers_;
  // What this rank's gradients are divided by in the window under way.
  std::shared_ptr<at::Tensor> unit_ = std::make_shared<at::Tensor>();
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_DATA_PARALLEL_H_
