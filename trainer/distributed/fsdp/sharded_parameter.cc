#include "sconce/trainer/distributed/fsdp/sharded_parameter.h"

#include <ATen/ATen.h>

#include <cstdint>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sconce/trainer/distributed/fsdp/released.h"

namespace sconce::internal {
namespace {

std::int64_t RoomFor(const at::Tensor& parameter, int ranks) {
  return (parameter.numel() + ranks - 1) / ranks;
}

// Calls `pair` for the matching parts of `flat` and `columns`. Only the last
// rank's row may have room to spare.
template <typename Pair>
void PairUp(const at::Tensor& flat, const at::Tensor& columns,
            const Pair& pair) {
  const std::int64_t last = columns.size(0) - 1;
  const std::int64_t before = last * columns.size(1);
  pair(flat.slice(0, 0, before).view({last, -1}), columns.slice(0, 0, last));
  pair(flat.slice(0, before), columns[last].slice(0, 0, flat.numel() - before));
}

}  // namespace

bool ShardedParameter::CanDivide(const at::Tensor& parameter, int ranks) {
  return parameter.dim() >= 2 && parameter.is_floating_point() &&
         parameter.layout() == at::kStrided && !parameter.is_meta() &&
         parameter.is_non_overlapping_and_dense() &&
         RoomFor(parameter, ranks) * (ranks - 1) < parameter.numel();
}

ShardedParameter::ShardedParameter(at::Tensor parameter)
    : parameter_(std::move(parameter)),
      shard_(parameter_),
      room_(parameter_.numel()) {}

ShardedParameter::ShardedParameter(std::string name, at::Tensor parameter,
                                   int rank, int ranks, at::ScalarType type)
    : name_(std::move(name)),
      parameter_(std::move(parameter)),
      whole_(at::empty_strided(parameter_.sizes(), parameter_.strides(),
                               parameter_.options().dtype(type))),
      room_(RoomFor(parameter_, ranks)),
      begin_(room_ * rank) {
  Free();
  shard_ = Cut(parameter_);
  parameter_.mutable_grad().reset();
  parameter_.set_data(shard_);
}

at::Tensor ShardedParameter::Cut(const at::Tensor& whole) const {
  return whole.detach().reshape(-1).slice(0, begin_, begin_ + room_).clone();
}

void ShardedParameter::BeginPasses() {
  gradient_ = std::exchange(parameter_.mutable_grad(), {});
  if (!is_divided()) return;
  shard_ = parameter_.variable_data();
  version_ = parameter_._version();
  parameter_.set_data(whole_);
}

void ShardedParameter::EndPasses() {
  if (is_divided()) {
    Free();
    parameter_.set_data(shard_);
  }
  parameter_.mutable_grad() = std::exchange(gradient_, {});
}

void ShardedParameter::CheckUnchanged() const {
  TORCH_CHECK(!is_divided() || parameter_._version() == version_, name_,
              ": a pass changed it in place, which trainer.strategy=fsdp "
              "would forget");
}

void ShardedParameter::Fill(const at::Tensor& columns) const {
  Refill(*whole_.storage().unsafeGetStorageImpl(),
         at::empty({whole_.numel()}, whole_.options()));
  const bool is_direct = whole_.is_contiguous();
  const at::Tensor flat =
      is_direct ? whole_.view(-1) : whole_.new_empty({whole_.numel()});
  PairUp(flat, columns,
         [](const at::Tensor& to, const at::Tensor& from) { to.copy_(from); });
  if (!is_direct) whole_.copy_(flat.view(whole_.sizes()));
}

void ShardedParameter::Free() {
  Release(
      *whole_.storage().unsafeGetStorageImpl(),
      absl::StrCat(name_,
                   ": under trainer.strategy=fsdp it has values only while "
                   "its block is called or the loss is differentiated, and "
                   "this use is outside; trainer.blocks chooses the blocks"));
}

void ShardedParameter::SendGradient(const at::Tensor& columns,
                                    const at::Tensor& weight) const {
  const at::Tensor gradient = std::exchange(parameter_.mutable_grad(), {});
  if (!gradient.defined()) {
    columns.zero_();
    return;
  }
  const at::Tensor flat =
      gradient.to_dense().reshape(-1).to(columns.scalar_type());
  if (is_divided()) {
    PairUp(flat, columns, [&](const at::Tensor& from, at::Tensor to) {
      at::mul_out(to, from, weight);
    });
  } else {
    columns.copy_(flat * weight);
  }
}

void ShardedParameter::ReceiveGradient(const at::Tensor& columns) {
  at::Tensor sum =
      columns.slice(1, 0, shard_.numel()).sum(0).view(shard_.sizes());
  gradient_ = gradient_.defined() ? gradient_.add_(sum) : std::move(sum);
}

}  // namespace sconce::internal
