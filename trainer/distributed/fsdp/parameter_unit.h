#ifndef SCONCE_TRAINER_DISTRIBUTED_FSDP_PARAMETER_UNIT_H_
#define SCONCE_TRAINER_DISTRIBUTED_FSDP_PARAMETER_UNIT_H_

#include <ATen/core/Tensor.h>

#include <cstddef>
#include <functional>
#include <vector>

#include "sconce/trainer/distributed/fsdp/sharded_parameter.h"
#include "sconce/trainer/distributed/ranks.h"

namespace sconce::internal {

// The parameters that are whole at the same time: a block's, or all the others.
// They travel in messages of one type, and of about `bucket_bytes`.
class ParameterUnit {
 public:
  ParameterUnit(Ranks& ranks, std::size_t bucket_bytes)
      : ranks_(ranks), bucket_bytes_(bucket_bytes) {}

  void Add(ShardedParameter& parameter) { parameters_.push_back(&parameter); }
  bool trains() const;
  // Whether Free would take the memory of `tensor`.
  bool Holds(const at::Tensor& tensor) const;

  // Every rank must start a gather. Each then either finishes it, which gives
  // the parameters their values until Free, or drops it.
  void StartGather();
  bool is_gathering() const { return !gathers_.empty(); }
  void FinishGather();
  void DropGather();
  void Free();

  // Every rank must call it. It sends the gradients, times `weight`, to the
  // ranks that keep them. `finish` ends the message that is under way, if any,
  // and is replaced by what ends the last of these.
  void Reduce(const at::Tensor& weight, std::function<void()>& finish);

 private:
  using Bucket = std::vector<ShardedParameter*>;

  struct Gather {
    Bucket bucket;
    at::Tensor rows;
    Ranks::Wait wait;
  };

  std::vector<Bucket> Buckets(const Bucket& parameters,
                              bool of_gradients) const;

  Ranks& ranks_;
  std::size_t bucket_bytes_;
  Bucket parameters_;
  std::vector<Gather> gathers_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_FSDP_PARAMETER_UNIT_H_
