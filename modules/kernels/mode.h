// The switches that send ATen operations to Sconce's own code. They share one
// dispatch key, which only this file names. See docs/kernels.md.

#ifndef SCONCE_MODULES_KERNELS_MODE_H_
#define SCONCE_MODULES_KERNELS_MODE_H_

#include <ATen/core/Tensor.h>
#include <c10/core/DispatchKey.h>

#include <cstdint>

namespace sconce::internal {

// It comes before autograd and autocast, and LibTorch puts nothing on it.
inline constexpr c10::DispatchKey kInterceptKey =
    c10::DispatchKey::DeferredInit;

// While it lives, this thread's calls of some ATen operations go to faster
// kernels, which also make their backward pass. Depend on //modules/kernels to
// link them all.
class FastKernels {
 public:
  // With false, it turns them off instead.
  explicit FastKernels(bool on = true);
  ~FastKernels();

  FastKernels(const FastKernels&) = delete;
  FastKernels& operator=(const FastKernels&) = delete;

  // Whether they are on, and neither the CPU's autocast nor a tracer is.
  static bool enabled();
  // Whether only the CPU's autocast to bfloat16 keeps them from being enabled.
  static bool enabled_but_for_bf16();

 private:
  bool was_on_;
};

// While it lives, this thread's `normal_` and `uniform_` give large tensors
// zeros and draw nothing, because a file is about to replace them.
class SkipLargeDraws {
 public:
  static constexpr std::int64_t kFewestElements = 1 << 16;

  SkipLargeDraws();
  ~SkipLargeDraws();
  SkipLargeDraws(const SkipLargeDraws&) = delete;
  SkipLargeDraws& operator=(const SkipLargeDraws&) = delete;
};

// While it lives, it computes every batch norm that this thread trains.
class BatchNormOverride {
 public:
  // The innermost that lives on this thread, or null.
  static const BatchNormOverride* current();

  BatchNormOverride(const BatchNormOverride&) = delete;
  BatchNormOverride& operator=(const BatchNormOverride&) = delete;

  // Takes the place of at::batch_norm in training. All but `input` may be
  // undefined.
  virtual at::Tensor Train(const at::Tensor& input, const at::Tensor& weight,
                           const at::Tensor& bias,
                           const at::Tensor& running_mean,
                           const at::Tensor& running_variance, double momentum,
                           double epsilon) const = 0;

 protected:
  BatchNormOverride();
  virtual ~BatchNormOverride();

 private:
  const BatchNormOverride* outer_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_KERNELS_MODE_H_
