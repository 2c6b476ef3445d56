#include "sconce/modules/kernels/mode.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/instance_norm_ops.h>
#include <ATen/ops/normal_ops.h>
#include <ATen/ops/uniform_ops.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <torch/library.h>

#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace sconce::internal {
namespace {

// The dispatcher passes a kernel nothing but the operation's arguments.
thread_local bool kernels_are_on = false;
thread_local bool skips_draws = false;
thread_local const BatchNormOverride* batch_norm_override = nullptr;

constexpr c10::DispatchKeySet kBelow(c10::DispatchKeySet::FULL_AFTER,
                                     kInterceptKey);

void UpdateKey() {
  c10::impl::tls_set_dispatch_key_included(
      kInterceptKey,
      kernels_are_on || skips_draws || batch_norm_override != nullptr);
}

// Whatever turned on another key, such as a tracer, must see ATen's operations.
bool IsOnAlone(c10::impl::LocalDispatchKeySet keys) {
  constexpr c10::DispatchKeySet kUsual({kInterceptKey,
                                        c10::DispatchKey::BackendSelect,
                                        c10::DispatchKey::ADInplaceOrView});
  if (!kernels_are_on) return false;
  if ((keys.included_ | kUsual) == kUsual) return true;
  TORCH_WARN_ONCE("Sconce's fast kernels are off while this thread has ",
                  keys.included_ - kUsual);
  return false;
}

bool Autocasts(c10::impl::LocalDispatchKeySet keys) {
  return !keys.excluded_.has(c10::DispatchKey::AutocastCPU);
}

// LibTorch builds it on batch_norm, but its statistics are each sample's own.
at::Tensor InstanceNorm(c10::DispatchKeySet keys, const at::Tensor& input,
                        const std::optional<at::Tensor>& weight,
                        const std::optional<at::Tensor>& bias,
                        const std::optional<at::Tensor>& running_mean,
                        const std::optional<at::Tensor>& running_variance,
                        bool training, double momentum, double epsilon,
                        bool cudnn) {
  const absl::Cleanup restore =
      [outer = std::exchange(batch_norm_override, nullptr)] {
        batch_norm_override = outer;
      };
  return at::_ops::instance_norm::redispatch(
      keys & kBelow, input, weight, bias, running_mean, running_variance,
      training, momentum, epsilon, cudnn);
}

template <typename Operation>
at::Tensor& Draw(c10::DispatchKeySet keys, at::Tensor& self, double a, double b,
                 std::optional<at::Generator> generator) {
  if (skips_draws && self.numel() >= SkipLargeDraws::kFewestElements)
    return self.zero_();
  return Operation::redispatch(keys & kBelow, self, a, b, std::move(generator));
}

}  // namespace

TORCH_LIBRARY_IMPL(_, DeferredInit, library) {
  library.fallback(torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, DeferredInit, library) {
  library.impl("instance_norm", TORCH_FN(InstanceNorm));
  library.impl("normal_", TORCH_FN(Draw<at::_ops::normal_>));
  library.impl("uniform_", TORCH_FN(Draw<at::_ops::uniform_>));
}

FastKernels::FastKernels(bool on) : was_on_(std::exchange(kernels_are_on, on)) {
  UpdateKey();
}

FastKernels::~FastKernels() {
  kernels_are_on = was_on_;
  UpdateKey();
}

bool FastKernels::enabled() {
  const c10::impl::LocalDispatchKeySet keys =
      c10::impl::tls_local_dispatch_key_set();
  return IsOnAlone(keys) && !Autocasts(keys);
}

bool FastKernels::enabled_but_for_bf16() {
  const c10::impl::LocalDispatchKeySet keys =
      c10::impl::tls_local_dispatch_key_set();
  return IsOnAlone(keys) && Autocasts(keys) &&
         at::autocast::get_autocast_dtype(at::kCPU) == at::kBFloat16;
}

SkipLargeDraws::SkipLargeDraws() {
  skips_draws = true;
  UpdateKey();
}

SkipLargeDraws::~SkipLargeDraws() {
  skips_draws = false;
  UpdateKey();
}

const BatchNormOverride* BatchNormOverride::current() {
  return batch_norm_override;
}

BatchNormOverride::BatchNormOverride()
    : outer_(std::exchange(batch_norm_override, this)) {
  UpdateKey();
}

BatchNormOverride::~BatchNormOverride() {
  batch_norm_override = outer_;
  UpdateKey();
}

}  // namespace sconce::internal
