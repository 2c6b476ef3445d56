#include "sconce/trainer/distributed/reducer.h"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/function_hook.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

namespace sconce::internal {
namespace {

// Calls a function once a parameter's gradient has been stored, while it lives.
class GradientHook {
 public:
  GradientHook(const at::Tensor& parameter, std::function<void()> function)
      : node_(torch::autograd::impl::grad_accumulator(parameter)),
        key_(
            node_->add_post_hook(std::make_unique<Call>(std::move(function)))) {
  }
  ~GradientHook() { node_->del_post_hook(key_); }

  GradientHook(const GradientHook&) = delete;
  GradientHook& operator=(const GradientHook&) = delete;

 private:
  using Tensors = torch::autograd::variable_list;

  struct Call : torch::autograd::FunctionPostHook {
    explicit Call(std::function<void()> call) : function(std::move(call)) {}

    Tensors operator()(const Tensors& outputs,
                       const Tensors& /*inputs*/) override {
      function();
      return outputs;
    }

    std::function<void()> function;
  };

  decltype(torch::autograd::impl::grad_accumulator({})) node_;
  std::uintptr_t key_;
};

// Fused optimizers are fastest on aligned memory.
std::int64_t RoomFor(const at::Tensor& parameter) {
  constexpr std::int64_t kAlignment = 16;
  return (parameter.numel() + kAlignment - 1) / kAlignment * kAlignment;
}

bool SameKind(const at::Tensor& a, const at::Tensor& b) {
  return a.scalar_type() == b.scalar_type() && a.device() == b.device();
}

}  // namespace

void GradientReducer::Follow(const std::vector<at::Tensor>& parameters) {
  if (Fits(parameters)) return;
  slots_.clear();
  buckets_.clear();
  room_for_sums_.reset();
  // A small first one gets the network going early, if much is to follow.
  constexpr std::size_t kFirstBytes = std::size_t{1} << 20;
  std::size_t all_bytes = 0;
  for (const at::Tensor& parameter : parameters)
    all_bytes += parameter.nbytes();
  std::size_t limit = all_bytes > 4 * kFirstBytes
                          ? std::min(bucket_bytes_, kFirstBytes)
                          : bucket_bytes_;
  std::vector<at::Tensor> group;
  std::size_t bytes = 0;
  for (const at::Tensor& parameter : std::views::reverse(parameters)) {
    if (!group.empty() &&
        (bytes >= limit || !SameKind(parameter, group.front()))) {
      AddBucket(std::exchange(group, {}));
      bytes = 0;
      limit = bucket_bytes_;
    }
    group.push_back(parameter);
    bytes += parameter.nbytes();
  }
  if (!group.empty()) AddBucket(group);
}

void GradientReducer::Reduce(const at::Tensor& weight, const at::Tensor& sums,
                             absl::FunctionRef<void()> backward) {
  sent_ = 0;
  sums_ = sums;
  if (room_for_sums_.defined()) {
    room_for_sums_.copy_(sums);
  } else {
    wait_for_sums_ = ranks_.StartSum(sums);
  }
  for (Bucket& bucket : buckets_) {
    bucket.filled = 0;
    bucket.users.fill_(1);
  }
  std::vector<std::unique_ptr<GradientHook>> hooks;
  for (Slot& slot : slots_) {
    slot.filled = false;
    if (!overlaps_) continue;
    hooks.push_back(std::make_unique<GradientHook>(
        slot.parameter, [this, &slot, &weight] { Fill(slot, weight); }));
  }
  backward();
  for (Slot& slot : slots_) {
    if (!slot.filled) Fill(slot, weight);
  }
}

at::Tensor GradientReducer::Finish() {
  const at::NoGradGuard no_grad;
  for (Bucket& bucket : buckets_) std::exchange(bucket.wait, nullptr)();
  if (room_for_sums_.defined()) {
    sums_.copy_(room_for_sums_);
  } else {
    std::exchange(wait_for_sums_, nullptr)();
  }
  const at::Tensor total = sums_[1];
  const at::Tensor factor = at::where(total != 0, total.reciprocal(), 0);
  // Only a parameter that was unused here makes the host wait for a device.
  for (const Slot& slot : slots_) {
    if (slot.used_here || slot.users.ne(0).item<bool>())
      slot.parameter.mutable_grad() = slot.gradient.detach();
  }
  for (const Bucket& bucket : buckets_)
    bucket.values.mul_(factor.to(bucket.values.device()));
  return sums_;
}

bool GradientReducer::Fits(const std::vector<at::Tensor>& parameters) const {
  return std::ranges::equal(slots_, std::views::reverse(parameters),
                            [](const Slot& slot, const at::Tensor& parameter) {
                              return slot.parameter.is_same(parameter) &&
                                     SameKind(slot.gradient, parameter) &&
                                     slot.gradient.sizes() == parameter.sizes();
                            });
}

void GradientReducer::AddBucket(const std::vector<at::Tensor>& parameters) {
  const auto count = std::ssize(parameters);
  constexpr std::int64_t kSums = 2;
  std::int64_t size = kSums + count;
  for (const at::Tensor& parameter : parameters) size += RoomFor(parameter);
  const at::Tensor values = at::zeros({size}, parameters.front().options());
  const at::Tensor users = values.narrow(0, size - count, count);
  if (values.scalar_type() == at::kDouble ||
      (values.scalar_type() == at::kFloat && !room_for_sums_.defined()))
    room_for_sums_ = values.narrow(0, size - count - kSums, kSums);
  std::int64_t offset = 0;
  for (std::int64_t i = 0; i < count; ++i) {
    const at::Tensor& parameter = parameters[i];
    const at::Tensor gradient =
        parameter.is_non_overlapping_and_dense()
            ? values.as_strided(parameter.sizes(), parameter.strides(), offset)
            : values.narrow(0, offset, parameter.numel())
                  .view(parameter.sizes());
    slots_.push_back({.parameter = parameter,
                      .gradient = gradient,
                      .users = users[i],
                      .bucket = buckets_.size()});
    offset += RoomFor(parameter);
  }
  buckets_.push_back(
      {.values = values, .users = users, .slots = parameters.size()});
  ranks_.Open(Ranks::Channel::kGradients, values.device());
}

void GradientReducer::Fill(Slot& slot, const at::Tensor& weight) {
  const std::scoped_lock lock(mutex_);
  const at::NoGradGuard no_grad;
  TORCH_CHECK(!std::exchange(slot.filled, true),
              "a parameter got its gradient twice in one backward pass, as "
              "from nested passes; several ranks cannot train that");
  const at::Tensor own = std::exchange(slot.parameter.mutable_grad(), {});
  slot.used_here = own.defined();
  if (slot.used_here) {
    at::mul_out(slot.gradient, own.is_sparse() ? own.to_dense() : own,
                weight.to(own.device()));
  } else {
    slot.gradient.zero_();
    slot.users.zero_();
  }
  ++buckets_[slot.bucket].filled;
  for (; sent_ < buckets_.size() &&
         buckets_[sent_].filled == buckets_[sent_].slots;
       ++sent_) {
    buckets_[sent_].wait =
        ranks_.StartSum(buckets_[sent_].values, Ranks::Channel::kGradients);
  }
}

}  // namespace sconce::internal
