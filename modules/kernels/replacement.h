// How a file puts a kernel in an ATen operation's place:
//
//   std::optional<at::Tensor> Silu(const at::Tensor& x) {
//     if (!IsPlain(x)) return std::nullopt;
//     ...
//   }
//   const Replacement<at::_ops::silu, Silu> kSilu;
//
// Its library needs `alwayslink`, and a place in //modules/kernels' deps.

#ifndef SCONCE_MODULES_KERNELS_REPLACEMENT_H_
#define SCONCE_MODULES_KERNELS_REPLACEMENT_H_

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <string>
#include <utility>

#include "sconce/modules/kernels/mode.h"

namespace sconce::internal::kernels {

// Whether it is an ordinary CPU tensor of that type, with at least one element
// and no forward-mode tangent. It may have any strides.
inline bool IsPlain(const at::Tensor& tensor,
                    at::ScalarType type = at::kFloat) {
  constexpr c10::DispatchKeySet kOrdinary(
      {c10::DispatchKey::CPU, c10::DispatchKey::AutogradCPU,
       c10::DispatchKey::ADInplaceOrView, c10::DispatchKey::AutocastCPU});
  return tensor.defined() && (tensor.key_set() | kOrdinary) == kOrdinary &&
         tensor.scalar_type() == type && tensor.numel() > 0 &&
         !tensor._fw_grad(/*level=*/0).defined();
}

// at::empty, without the dispatcher.
inline at::Tensor NewFloats(at::IntArrayRef shape) {
  return at::detail::empty_cpu(shape, at::kFloat);
}

// The tensor or a contiguous copy, for reading its memory.
inline at::Tensor Dense(const at::Tensor& tensor) {
  return tensor.is_contiguous() ? tensor : tensor.detach().contiguous();
}

// Null for an undefined tensor.
inline const float* Read(const at::Tensor& tensor) {
  return tensor.defined() ? static_cast<const float*>(tensor.const_data_ptr())
                          : nullptr;
}

inline float* Write(const at::Tensor& tensor) {
  return tensor.defined() ? static_cast<float*>(tensor.mutable_data_ptr())
                          : nullptr;
}

// While FastKernels::enabled(), `kKernel` gets the calls of `Operation`, one of
// at::_ops. It returns nullopt for whatever it leaves to ATen, which includes
// all bad arguments, so that the errors are ATen's.
template <typename Operation, auto kKernel, typename Schema = Operation::schema>
class Replacement;

template <typename Operation, auto kKernel, typename Result,
          typename... Arguments>
class Replacement<Operation, kKernel, Result(Arguments...)> {
 public:
  Replacement()
      : library_(torch::Library::IMPL, "aten", kInterceptKey, __FILE__,
                 __LINE__) {
    std::string name = Operation::name;
    if (*Operation::overload_name != '\0')
      name.append(".").append(Operation::overload_name);
    library_.impl(name.c_str(), TORCH_FN(Call));
  }

  static Result Call(c10::DispatchKeySet keys, Arguments... arguments) {
    if (FastKernels::enabled()) {
      if (auto result = kKernel(arguments...)) return *std::move(result);
    }
    constexpr c10::DispatchKeySet kBelow(c10::DispatchKeySet::FULL_AFTER,
                                         kInterceptKey);
    return Operation::redispatch(keys & kBelow,
                                 std::forward<Arguments>(arguments)...);
  }

 private:
  torch::Library library_;
};

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_REPLACEMENT_H_
