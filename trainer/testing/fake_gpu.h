// Two pretended GPUs in host memory, "testgpu:0" and "testgpu:1", for testing
// placement on any machine. They compute with the CPU's kernels, and have a
// generator each. As with CUDA:
//
//  - an operation refuses operands on different devices, but for a CPU scalar
//    in a pointwise operation, and CPU indices;
//  - the backward pass runs on a thread of the device's;
//  - what a side stream has copied may be used only after an event.

#ifndef SCONCE_TRAINER_TESTING_FAKE_GPU_H_
#define SCONCE_TRAINER_TESTING_FAKE_GPU_H_

#include <c10/core/Device.h>
#include <c10/core/Storage.h>

#include <cstdint>
#include <string>
#include <vector>

namespace sconce::internal::fake_gpu {

// Makes them LibTorch's accelerator, for good. Call it before any tensor work.
void Install();

// The operations since the last call for which CUDA would have made the host
// wait: reads, results whose shape depends on values, and copies to the device
// that are blocking or from pageable memory.
std::vector<std::string> TakeWaits();

// The copies from pinned memory on a side stream, so far.
std::int64_t SideStreamCopies();

// Beyond this many bytes in use, allocating throws c10::OutOfMemoryError.
inline constexpr std::int64_t kUsualCapacity = std::int64_t{1} << 30;
void SetCapacity(std::int64_t bytes);

// The rest is for the device's kernels.
void RegisterKernels();
void NoteWait(const std::string& operation);
void NoteCopyToDevice(bool is_asynchronous);
// Throws if a copy on a side stream has not been waited for.
void CheckStreamOrder(const std::string& operation);
bool IsPinned(const c10::Storage& storage);
// The seed of the device's next random operation.
std::uint64_t DrawSeed(at::Device device);

}  // namespace sconce::internal::fake_gpu

#endif  // SCONCE_TRAINER_TESTING_FAKE_GPU_H_
