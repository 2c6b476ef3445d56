#ifndef SCONCE_TRAINER_DISTRIBUTED_STRATEGY_H_
#define SCONCE_TRAINER_DISTRIBUTED_STRATEGY_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sconce/base/tensor_dict.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/formats/tensor_file.h"
#include "sconce/checkpoint/state.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/progress.h"
#include "sconce/trainer/sized_batch.h"

namespace sconce::internal {

// Decides how the processes of a run work together. This class is the strategy
// of one process, and DataParallel and FullySharded override it. Every rank
// must make the same calls in the same order. If a rank is lost, a call throws
// a StatusError that names it.
class Strategy {
 public:
  // The passes that a Learner makes over one batch.
  struct Passes {
    absl::FunctionRef<Loss(const TensorDict&)> forward;
    absl::FunctionRef<void(const at::Tensor&)> backward;
  };

  // The parameters that an update changes. `name` tells one optimizer's from
  // another's.
  struct Parameters {
    const std::string& name;
    absl::FunctionRef<TensorDict()> list;
  };

  // Returns the strategy for work that this process does by itself.
  static const std::shared_ptr<Strategy>& SingleProcess();

  virtual ~Strategy() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }
  // Rank 0 alone writes the run's folder and the console.
  bool is_rank_zero() const { return rank() == 0; }

  // Returns the largest of each number among the ranks.
  virtual std::vector<std::int64_t> Max(std::vector<std::int64_t> numbers) {
    return numbers;
  }
  bool Any(bool mine) { return Max({mine ? 1 : 0}).front() != 0; }

  // These give every rank what rank 0 has.
  virtual std::string Broadcast(std::string bytes) { return bytes; }
  // NOLINTNEXTLINE(performance-unnecessary-value-param): restoring changes it.
  virtual void BroadcastState(StateRegistry /*state*/) {}
  virtual void BroadcastCheckpoint(Checkpoint& /*checkpoint*/) {}
  virtual void BroadcastWeights(Model& /*model*/) {}
  virtual void BroadcastBuffers(Model& /*model*/) {}

  // These return what each rank gave. The last returns it to rank 0 alone.
  virtual std::vector<std::string> AllGather(const std::string& bytes) {
    return {bytes};
  }
  virtual std::vector<TensorFile> AllGatherTensors(const TensorFile& mine) {
    return {mine};
  }
  virtual std::vector<TensorFile> GatherTensors(const TensorFile& mine) {
    return {mine};
  }

  // Makes each metric its mean over the ranks that have it.
  virtual void Average(Metrics& /*metrics*/) {}

  // Whether each rank holds only a shard of the model. If not, the next two do
  // nothing of their own.
  virtual bool is_sharded() const { return false; }

  // Runs `work`, which must be the same on every rank. Each keeps only its
  // share of the large tensors that are made meanwhile, as Pager describes.
  virtual void WithPaging(absl::FunctionRef<void()> work) { work(); }

  // Leaves this rank its shard of a new model. Call it within WithPaging.
  virtual void Shard(Model& /*model*/) {}

  // Call it before the first step, and whenever the model's parameters may have
  // become others.
  virtual void FollowParameters(Model& /*model*/) {}

  // Runs `forward`, which passes `batch` through the model.
  virtual void Forward(const SizedBatch& /*batch*/,
                       absl::FunctionRef<void()> forward) {
    forward();
  }

  // Gives the parameters the gradients of all ranks' `batches`, as if they were
  // joined into one, and returns their detached loss.
  virtual Loss Differentiate(Parameters parameters,
                             std::span<const SizedBatch> batches,
                             Passes passes);

  // Tells the other ranks of the error that ends this one's run, and returns
  // the job's first cause.
  virtual absl::Status Fail(const absl::Status& error) { return error; }
  virtual bool IsLostRank(const absl::Status& /*error*/) const { return false; }
};

// Returns its value and weight without their graph. It throws unless the value
// is one number.
Loss Detached(const Loss& loss);

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_STRATEGY_H_
