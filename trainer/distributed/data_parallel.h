#ifndef SCONCE_TRAINER_DISTRIBUTED_DATA_PARALLEL_H_
#define SCONCE_TRAINER_DISTRIBUTED_DATA_PARALLEL_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sconce/trainer/distributed/ranks.h"
#include "sconce/trainer/distributed/reducer.h"
#include "sconce/trainer/distributed/strategy.h"
#include "sconce/trainer/plugin.h"
#include "sconce/trainer/trainer_options.pb.h"

namespace sconce::internal {

// Every rank holds the whole model, and the ranks add up their gradients.
class DataParallel : public Strategy {
 public:
  DataParallel(const RankPlace& place, const TrainerConfig& config);

  const std::shared_ptr<Ranks>& ranks() const { return ranks_; }
  int rank() const override { return ranks_->rank(); }
  int size() const override { return ranks_->size(); }

  std::vector<std::int64_t> Max(std::vector<std::int64_t> numbers) override;
  std::string Broadcast(std::string bytes) override;
  void BroadcastState(StateRegistry state) override;
  void BroadcastCheckpoint(Checkpoint& checkpoint) override;
  void BroadcastWeights(Model& model) override;
  void BroadcastBuffers(Model& model) override;
  std::vector<std::string> AllGather(const std::string& bytes) override;
  std::vector<TensorFile> AllGatherTensors(const TensorFile& mine) override;
  std::vector<TensorFile> GatherTensors(const TensorFile& mine) override;
  void Average(Metrics& metrics) override;
  void FollowParameters(Model& model) override;
  void Forward(const SizedBatch& batch,
               absl::FunctionRef<void()> forward) override;
  Loss Differentiate(Parameters parameters, std::span<const SizedBatch> batches,
                     Passes passes) override;
  absl::Status Fail(const absl::Status& error) override;
  bool IsLostRank(const absl::Status& error) const override;

 protected:
  std::size_t bucket_bytes() const { return bucket_bytes_; }

 private:
  struct Known {
    at::Tensor parameter;
    std::vector<std::int64_t> sizes;
  };

  void FollowRows(Model& model);
  GradientReducer& ReducerFor(const std::string& name,
                              const TensorDict& parameters);

  // A sharded model may outlive its run.
  std::shared_ptr<Ranks> ranks_;
  bool sync_batchnorm_;
  std::size_t bucket_bytes_;
  // It is the model's, once there is one.
  std::optional<at::Device> device_;
  std::vector<Known> known_;
  std::vector<std::shared_ptr<void>> row_arbiters_;
  std::map<std::string, std::unique_ptr<GradientReducer>> reducers_;
  // This rank's gradients are divided by it in the step under way.
  std::shared_ptr<at::Tensor> unit_ = std::make_shared<at::Tensor>();
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_DATA_PARALLEL_H_
