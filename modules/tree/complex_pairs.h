// Safetensors has no complex128, so such a tensor is saved as float64 pairs.

#ifndef SCONCE_MODULES_TREE_COMPLEX_PAIRS_H_
#define SCONCE_MODULES_TREE_COMPLEX_PAIRS_H_

#include <ATen/ATen.h>

#include <string>

#include "sconce/base/tensor_dict.h"

namespace sconce::internal {

// The result shares the tensor's memory, unless that is a lazy conjugate.
inline at::Tensor Complex128AsPairs(const at::Tensor& tensor) {
  return tensor.defined() && tensor.scalar_type() == at::kComplexDouble
             ? at::view_as_real(tensor.detach().resolve_conj())
             : tensor;
}

inline TensorDict Complex128AsPairs(TensorDict tensors) {
  tensors.Transform([](const std::string& /*name*/, const at::Tensor& tensor) {
    return Complex128AsPairs(tensor);
  });
  return tensors;
}

// Undoes that where the target of the same name is complex.
inline TensorDict PairsAsComplex(TensorDict saved, const TensorDict& targets) {
  saved.Transform([&](const std::string& name, const at::Tensor& tensor) {
    const at::Tensor* const target = targets.Find(name);
    const bool is_pairs =
        target != nullptr && target->defined() && target->is_complex() &&
        tensor.defined() && tensor.scalar_type() == at::kDouble &&
        tensor.dim() == target->dim() + 1 && tensor.size(-1) == 2;
    return is_pairs ? at::complex(tensor.select(-1, 0), tensor.select(-1, 1))
                    : tensor;
  });
  return saved;
}

}  // namespace sconce::internal

#endif  // SCONCE_MODULES_TREE_COMPLEX_PAIRS_H_
