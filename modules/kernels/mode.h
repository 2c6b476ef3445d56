// The switch for Sconce's own CPU kernels. See docs/kernels.md.

#ifndef SCONCE_MODULES_KERNELS_MODE_H_
#define SCONCE_MODULES_KERNELS_MODE_H_

#include <c10/core/DispatchKey.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

namespace sconce::internal {

// While it lives, this thread's calls of some ATen operations on float32 CPU
// tensors go to faster kernels, which also make their backward pass. Depend on
// //modules/kernels to link them all.
class FastKernels {
 public:
  // Above autograd and autocast, and unused by LibTorch itself.
  static constexpr c10::DispatchKey kKey = c10::DispatchKey::DeferredInit;

  // With false, it turns them off instead.
  explicit FastKernels(bool on = true);
  ~FastKernels();

  FastKernels(const FastKernels&) = delete;
  FastKernels& operator=(const FastKernels&) = delete;

  // Whether they are on, and neither autocast nor a tracer is.
  static bool enabled();

  // Whether only autocast to bfloat16 keeps them from being enabled.
  static bool enabled_but_for_bf16();

 private:
  bool was_on_;
};

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_KERNELS_MODE_H_
