#include "sconce/tools/version/version.h"

#include <ATen/Version.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <dlfcn.h>
#include <link.h>
#include <torch/cuda.h>
#include <torch/version.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

// Defined only in programs that link //tools/version:commit.
extern "C" [[gnu::weak]] const char* SconceCommit();

namespace sconce::internal {
namespace {

// The folder that LibTorch was loaded from, which a thin package chooses late.
std::string LibTorchFolder() {
  void* const library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  const link_map* map = nullptr;
  if (library == nullptr ||
      dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) {
    return "an unknown folder";
  }
  std::error_code ignored;
  return std::filesystem::weakly_canonical(map->l_name, ignored).parent_path();
}

std::string DescribeLibTorch() {
  const at::CUDAHooksInterface& cuda = at::detail::getCUDAHooks();
  const std::string kind =
      cuda.hasCUDART() ? absl::StrCat("CUDA ", cuda.versionCUDART() / 1000, ".",
                                      cuda.versionCUDART() % 1000 / 10)
                       : "CPU only";
  return absl::StrCat(TORCH_VERSION, ", ", kind, ", in ", LibTorchFolder());
}

std::string ProcessorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);) {
    if (line.starts_with("model name")) {
      return std::string(
          absl::StripAsciiWhitespace(line.substr(line.find(':') + 1)));
    }
  }
  return "unknown";
}

// Asks the driver, which counting the GPUs has loaded and started. LibTorch
// gives the name only through CUDA's headers.
std::string GpuName(int index) {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return "unknown";
  const auto get_device =
      reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto get_name = reinterpret_cast<int (*)(char*, int, int)>(
      dlsym(driver, "cuDeviceGetName"));
  int device = 0;
  std::array<char, 256> name = {};
  const bool found = get_device != nullptr && get_name != nullptr &&
                     get_device(&device, index) == 0 &&
                     get_name(name.data(), name.size() - 1, device) == 0;
  return found ? name.data() : "unknown";
}

std::string DescribeGpus() {
  std::vector<std::string> gpus(torch::cuda::device_count());
  for (int index = 0; std::string& gpu : gpus) {
    gpu = absl::StrCat("cuda:", index, " ", GpuName(index));
    ++index;
  }
  return gpus.empty() ? "none" : absl::StrJoin(gpus, ", ");
}

}  // namespace

bool PrintVersionIfAsked(std::span<const std::string> arguments,
                         std::ostream& out) {
  if (std::ranges::count(arguments, "--version") == 0) return false;
  const std::string gpus = DescribeGpus();
  out << "Sconce:    " << (SconceCommit == nullptr ? "unknown" : SconceCommit())
      << "\nLibTorch:  " << DescribeLibTorch()
      << "\nProcessor: " << ProcessorName() << ", vector level "
      << at::get_cpu_capability() << "\nGPUs:      " << gpus << '\n';
  return true;
}

}  // namespace sconce::internal
