// Layer norm and RMS norm, on raw memory.

#ifndef SCONCE_MODULES_KERNELS_NORM_ROWS_H_
#define SCONCE_MODULES_KERNELS_NORM_ROWS_H_

#include <cstdint>

namespace sconce::internal::kernels {

// What both passes read. All matrices are contiguous.
struct NormOperands {
  std::int64_t rows = 0;
  std::int64_t width = 0;
  // Layer norm subtracts the mean, and RMS norm does not.
  bool centred = true;
  double epsilon = 0;
  const float* x = nullptr;
  // It may be null.
  const float* weight = nullptr;
};

// `bias` may be null. `moments` gets each row's mean and inverse deviation.
void Normalize(const NormOperands& in, const float* bias, float* moments,
               float* result);

struct NormGradients {
  // It may be the memory of the result's gradient.
  float* x = nullptr;
  // These may be null.
  float* weight = nullptr;
  float* bias = nullptr;
  // What reaches x around the norm, to be added to its gradient.
  const float* residual = nullptr;
};

void DifferentiateNorm(const NormOperands& in, const float* moments,
                       const float* gradient, const NormGradients& out);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_NORM_ROWS_H_
