#ifndef SCONCE_TRAINER_DISTRIBUTED_FSDP_SHARDED_MODEL_H_
#define SCONCE_TRAINER_DISTRIBUTED_FSDP_SHARDED_MODEL_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "sconce/modules/model.h"
#include "sconce/trainer/distributed/fsdp/block_schedule.h"
#include "sconce/trainer/distributed/fsdp/sharded_parameter.h"
#include "sconce/trainer/distributed/model_shards.h"
#include "sconce/trainer/distributed/ranks.h"

namespace sconce::internal {

struct ShardingOptions {
  // They are as FindBlocks takes them.
  std::vector<std::string> blocks;
  std::size_t bucket_bytes = 0;
  // The blocks' 32-bit weights are gathered as this.
  at::ScalarType compute_type = at::kFloat;
};

class ShardedModel final : public ModelShards {
 public:
  // Divides the parameters of `model`, which must then keep this. Call it
  // within Pager::Run.
  ShardedModel(Model& model, std::shared_ptr<Ranks> ranks,
               const ShardingOptions& options);

  BlockSchedule& schedule() { return schedule_; }
  bool IsDivided(const at::Tensor& parameter) const;
  // It throws if the model's parameters have become others.
  void CheckFits(const Model& model) const;

  // It is BlockSchedule::Run, with the parameters in their whole shapes.
  void Run(absl::FunctionRef<void()> passes, const at::Tensor* weight);

  void Run(absl::FunctionRef<void()> passes) override { Run(passes, nullptr); }
  std::int64_t WholeNumel(const at::Tensor& parameter) const override;
  TensorFile TakeShards(TensorFile& part) const override;
  void KeepOwnShards(TensorFile& part) const override;
  void MakeWhole(TensorFile& part) const override;
  TensorDict JoinNorms(const TensorDict& norms, double p) override;
  void JoinFlag(const at::Tensor& flag) override;

 private:
  using Change = absl::FunctionRef<at::Tensor(
      const std::string& name, const at::Tensor&, const ShardedParameter&)>;

  const ShardedParameter* Find(const at::Tensor& parameter) const;
  // Replaces each tensor that stands for a divided parameter.
  void ChangeEach(TensorFile& part, bool are_whole, Change change) const;

  std::shared_ptr<Ranks> ranks_;
  BlockSchedule schedule_;
  std::deque<ShardedParameter> parameters_;
  std::map<const c10::TensorImpl*, const ShardedParameter*> by_tensor_;
  // It has the divided ones, under each of their names.
  std::map<std::string, const ShardedParameter*, std::less<>> by_name_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_FSDP_SHARDED_MODEL_H_
