#ifndef SCONCE_TRAINER_DISTRIBUTED_FSDP_FULLY_SHARDED_H_
#define SCONCE_TRAINER_DISTRIBUTED_FSDP_FULLY_SHARDED_H_

#include <span>

#include "sconce/trainer/distributed/data_parallel.h"
#include "sconce/trainer/distributed/fsdp/sharded_model.h"

namespace sconce::internal {

// Each rank holds a shard of the parameters, their gradients and so the
// optimizer's state. See docs/memory.md.
class FullySharded final : public DataParallel {
 public:
  FullySharded(const RankPlace& place, const TrainerConfig& config);

  bool is_sharded() const override { return true; }
  void WithPaging(absl::FunctionRef<void()> work) override;
  void Shard(Model& model) override;
  void FollowParameters(Model& model) override;
  Loss Differentiate(Parameters parameters, std::span<const SizedBatch> batches,
                     Passes passes) override;

 private:
  ShardingOptions options_;
  // It is the one that FollowParameters saw last.
  Model* model_ = nullptr;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_FSDP_FULLY_SHARDED_H_
