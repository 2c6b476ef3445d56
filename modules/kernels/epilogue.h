#ifndef SCONCE_MODULES_KERNELS_EPILOGUE_H_
#define SCONCE_MODULES_KERNELS_EPILOGUE_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <utility>

namespace sconce::internal::kernels {

// While it lives, it asks this thread's next batch norm to add `residual` to
// its result, and to activate the sum, in the same pass. Only the kernel of
// image/batch_norm.cc does so.
class Epilogue {
 public:
  enum class Activation : std::uint8_t { kNone, kRelu, kSilu };

  // `residual` may be undefined, and must be with kSilu.
  explicit Epilogue(Activation activation, at::Tensor residual = {})
      : activation_(activation), residual_(std::move(residual)) {
    Asking() = this;
  }
  ~Epilogue() { Asking() = nullptr; }
  Epilogue(const Epilogue&) = delete;
  Epilogue& operator=(const Epilogue&) = delete;

  // If not, it is the caller's work.
  bool is_done() const { return is_done_; }

  // These are for the kernel. The first is null if none asks.
  static const Epilogue* Take() { return std::exchange(Asking(), nullptr); }
  Activation activation() const { return activation_; }
  const at::Tensor& residual() const { return residual_; }
  void MarkDone() const { is_done_ = true; }

 private:
  static const Epilogue*& Asking() {
    thread_local const Epilogue* asking = nullptr;
    return asking;
  }

  Activation activation_;
  at::Tensor residual_;
  mutable bool is_done_ = false;
};

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_EPILOGUE_H_
