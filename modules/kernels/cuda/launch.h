// Runs the kernels of kernels.cu. NVRTC compiles each as it is first needed, so
// the build needs no nvcc.

#ifndef SCONCE_MODULES_KERNELS_CUDA_LAUNCH_H_
#define SCONCE_MODULES_KERNELS_CUDA_LAUNCH_H_

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <initializer_list>

namespace sconce::internal::kernels {

struct CudaLaunch {
  const char* kernel;
  // The 16-bit type that the kernel is compiled for.
  at::ScalarType type;
  // The macro WIDTH, for a kernel that keeps a row in registers.
  std::int64_t width = 0;
  std::int64_t blocks;
  int threads;
};

// Queues the kernel on the current stream of `gpu`. `arguments` point to its
// arguments.
void Launch(at::Device gpu, const CudaLaunch& launch,
            std::initializer_list<const void*> arguments);

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_CUDA_LAUNCH_H_
