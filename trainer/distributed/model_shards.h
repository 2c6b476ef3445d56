#ifndef SCONCE_TRAINER_DISTRIBUTED_MODEL_SHARDS_H_
#define SCONCE_TRAINER_DISTRIBUTED_MODEL_SHARDS_H_

#include <ATen/core/Tensor.h>
#include <torch/nn/module.h>

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/modules/tree/module_records.h"

namespace sconce::internal {

// Stands for the division of a model's parameters among the ranks. Between
// passes, a sharded parameter is this rank's stretch of its flattened values,
// and so is its gradient. Vectors and scalars are whole on every rank.
class ModelShards {
 public:
  // Null for a model that is whole.
  static ModelShards* Of(torch::nn::Module& model) {
    const ModuleRecords* const records = RecordsOf(&model);
    return records == nullptr ? nullptr : records->shards.get();
  }

  virtual ~ModelShards() = default;

  virtual std::int64_t WholeNumel(const at::Tensor& parameter) const = 0;

  // These three change the tensors of a checkpoint's part that stand for a
  // sharded parameter: those with its name and shape, as "NAME", "NAME/STATE"
  // or "STATE[NAME]". The first returns them, and leaves placeholders. The
  // second cuts whole ones down, and the third is its reverse. Call the last
  // two within Strategy::WithPaging.
  virtual TensorFile TakeShards(TensorFile& part) const = 0;
  virtual void KeepOwnShards(TensorFile& part) const = 0;
  virtual void MakeWhole(TensorFile& part) const = 0;

  // Every rank must call the rest.

  // Runs `passes`, in which the model may be called without gradients, and any
  // number of times on each rank.
  virtual void Run(absl::FunctionRef<void()> passes) = 0;

  // From the p-norms of this rank's gradients, by their parameters' names, it
  // returns those of the whole gradients.
  virtual TensorDict JoinNorms(const TensorDict& norms, double p) = 0;

  // Sets the scalar `flag`, 0 or 1, if it is set on any rank.
  virtual void JoinFlag(const at::Tensor& flag) = 0;
};

// These work for a whole model too.
inline void RunPasses(torch::nn::Module& model,
                      absl::FunctionRef<void()> passes) {
  ModelShards* const shards = ModelShards::Of(model);
  if (shards == nullptr) {
    passes();
  } else {
    shards->Run(passes);
  }
}

inline std::int64_t WholeNumel(torch::nn::Module& model,
                               const at::Tensor& parameter) {
  const ModelShards* const shards = ModelShards::Of(model);
  return shards == nullptr ? parameter.numel() : shards->WholeNumel(parameter);
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_MODEL_SHARDS_H_
