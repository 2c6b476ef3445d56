#include "sconce/modules/kernels/cuda/launch.h"

#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"

namespace sconce {
std::string_view CudaKernelsSource();
}  // namespace sconce

namespace sconce::internal::kernels {
namespace {

// The driver cannot be linked, since a program must also start without one.
template <typename Function, typename... Arguments>
void CallDriver(const char* name, Arguments... arguments) {
  static void* const kDriver = dlopen("libcuda.so.1", RTLD_LAZY);
  static auto* const kFunction =
      reinterpret_cast<Function*>(dlsym(kDriver, name));
  TORCH_CHECK(kFunction != nullptr, "NVIDIA's driver has no ", name);
  const CUresult result = kFunction(arguments...);
  TORCH_CHECK(result == CUDA_SUCCESS, name, " failed with CUDA's error ",
              result, "; trainer.stock_kernels=true does without it");
}

std::string Compile(at::Device gpu, const CudaLaunch& launch) {
  cudaDeviceProp properties = {};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, gpu.index()));
  const std::vector<std::string> options = {
      absl::StrCat("-arch=sm_", properties.major, properties.minor),
      absl::StrCat("-DBFLOAT16=", launch.type == at::kBFloat16 ? 1 : 0),
      absl::StrCat("-DWIDTH=", launch.width)};
  const char* const texts[] = {options[0].c_str(), options[1].c_str(),
                               options[2].c_str()};
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, std::string(CudaKernelsSource()).c_str(),
                     "kernels.cu", 0, nullptr, nullptr);
  const absl::Cleanup destroy = [&] { nvrtcDestroyProgram(&program); };
  const bool compiled =
      nvrtcCompileProgram(program, std::size(texts), texts) == NVRTC_SUCCESS;
  std::size_t size = 0;
  (compiled ? nvrtcGetCUBINSize : nvrtcGetProgramLogSize)(program, &size);
  std::string output(size, '\0');
  (compiled ? nvrtcGetCUBIN : nvrtcGetProgramLog)(program, output.data());
  TORCH_CHECK(compiled, "NVRTC cannot compile Sconce's kernels, which ",
              "trainer.stock_kernels=true does without: ", output.c_str());
  return output;
}

CUfunction FunctionFor(at::Device gpu, const CudaLaunch& launch) {
  using Key = std::tuple<int, at::ScalarType, std::int64_t>;
  static std::mutex mutex;
  static auto* const kModules = new std::map<Key, CUmodule>();
  const std::scoped_lock lock(mutex);
  CUmodule& module = (*kModules)[{gpu.index(), launch.type, launch.width}];
  if (module == nullptr) {
    CallDriver<decltype(cuModuleLoadData)>("cuModuleLoadData", &module,
                                           Compile(gpu, launch).c_str());
  }
  CUfunction function = nullptr;
  CallDriver<decltype(cuModuleGetFunction)>("cuModuleGetFunction", &function,
                                            module, launch.kernel);
  return function;
}

}  // namespace

void Launch(at::Device gpu, const CudaLaunch& launch,
            std::initializer_list<const void*> arguments) {
  const c10::cuda::CUDAGuard on_gpu(gpu);
  // It gives a thread that has not used CUDA yet the device's context.
  C10_CUDA_CHECK(cudaSetDevice(gpu.index()));
  CallDriver<decltype(cuLaunchKernel)>(
      "cuLaunchKernel", FunctionFor(gpu, launch),
      static_cast<unsigned>(launch.blocks), 1, 1, launch.threads, 1, 1,
      /*sharedMemBytes=*/0, c10::cuda::getCurrentCUDAStream().stream(),
      const_cast<void**>(arguments.begin()), nullptr);
}

}  // namespace sconce::internal::kernels
