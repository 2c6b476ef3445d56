#ifndef SCONCE_TRAINER_DISTRIBUTED_FSDP_SHARDED_PARAMETER_H_
#define SCONCE_TRAINER_DISTRIBUTED_FSDP_SHARDED_PARAMETER_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <string>

namespace sconce::internal {

// One parameter of a sharded model. In a message, each rank has a row with
// `room()` columns for it.
class ShardedParameter {
 public:
  // Whether its values can be divided so that each of `ranks` has some.
  static bool CanDivide(const at::Tensor& parameter, int ranks);

  // It stays whole on every rank, and only its gradient travels.
  explicit ShardedParameter(at::Tensor parameter);
  // Cuts `parameter` down to this rank's shard. Passes see it as `type`.
  ShardedParameter(std::string name, at::Tensor parameter, int rank, int ranks,
                   at::ScalarType type);

  const at::Tensor& parameter() const { return parameter_; }
  bool is_divided() const { return whole_.defined(); }
  // These are this rank's values, even during passes.
  const at::Tensor& shard() const { return shard_; }
  at::IntArrayRef whole_shape() const {
    return (is_divided() ? whole_ : parameter_).sizes();
  }
  at::ScalarType type_in_passes() const {
    return (is_divided() ? whole_ : shard_).scalar_type();
  }
  std::int64_t room() const { return room_; }

  // Returns a copy of this rank's stretch of a tensor of the whole shape.
  at::Tensor Cut(const at::Tensor& whole) const;

  // Between these the parameter has its whole shape, and from Fill to Free its
  // values too. Its gradient is set aside meanwhile.
  void BeginPasses();
  void EndPasses();
  void Fill(const at::Tensor& columns) const;
  void Free();
  // It throws if a pass has written to the whole values.
  void CheckUnchanged() const;

  // Moves the passes' gradient, times `weight`, into `columns`, or zeros.
  void SendGradient(const at::Tensor& columns, const at::Tensor& weight) const;
  // Adds the sum of what the ranks sent to the gradient that is set aside.
  void ReceiveGradient(const at::Tensor& columns);

 private:
  std::string name_;
  at::Tensor parameter_;
  at::Tensor shard_;
  at::Tensor whole_;
  at::Tensor gradient_;
  std::int64_t room_ = 0;
  std::int64_t begin_ = 0;
  std::int64_t version_ = 0;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_DISTRIBUTED_FSDP_SHARDED_PARAMETER_H_
