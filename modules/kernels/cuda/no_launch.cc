#include "sconce/modules/kernels/cuda/launch.h"

namespace sconce::internal::kernels {

void Launch(at::Device gpu, const CudaLaunch& /*launch*/,
            std::initializer_list<const void*> /*arguments*/) {
  TORCH_CHECK(false,
              "this program was built without CUDA, so it has no kernel for ",
              gpu);
}

}  // namespace sconce::internal::kernels
