// The test device's runtime: memory, streams, events and generators.

#include "sconce/trainer/testing/fake_gpu.h"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/alloc_cpu.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <utility>

namespace sconce::internal::fake_gpu {
namespace {

constexpr at::DeviceType kType = at::DeviceType::PrivateUse1;
constexpr int kDevices = 2;

thread_local at::DeviceIndex current_device = 0;
// 0 is the default stream, and 1 the only other.
thread_local c10::StreamId current_stream = 0;
std::atomic<std::int64_t> side_copies = 0;
// Those that the default stream has waited for.
std::atomic<std::int64_t> ordered_copies = 0;

// It guards the rest.
std::mutex mutex;
std::vector<std::string> waits;
std::int64_t capacity = kUsualCapacity;
std::array<c10::CachingAllocator::Stat, kDevices> bytes_in_use;

struct Block {
  void* data;
  std::size_t size;
  at::DeviceIndex device;
};

void FreeBlock(void* context) {
  const std::unique_ptr<Block> block(static_cast<Block*>(context));
  c10::free_cpu(block->data);
  const std::scoped_lock lock(mutex);
  bytes_in_use.at(block->device).decrease(block->size);
}

class DeviceMemory : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(std::size_t size) override {
    const std::scoped_lock lock(mutex);
    auto& in_use = bytes_in_use.at(current_device);
    TORCH_CHECK_WITH(OutOfMemoryError,
                     std::cmp_less_equal(in_use.current + size, capacity),
                     "testgpu out of memory. Tried to allocate ", size, ".");
    in_use.increase(size);
    auto* const block = new Block{c10::alloc_cpu(size), size, current_device};
    return {block->data, block, &FreeBlock, {kType, current_device}};
  }
  void copy_data(void* to, const void* from, std::size_t size) const override {
    default_copy_data(to, from, size);
  }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {}
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(
      at::DeviceIndex device) override {
    const std::scoped_lock lock(mutex);
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes[0] = stats.reserved_bytes[0] =
        bytes_in_use.at(device);
    return stats;
  }
  void resetAccumulatedStats(at::DeviceIndex /*device*/) override {}
  void resetPeakStats(at::DeviceIndex device) override {
    const std::scoped_lock lock(mutex);
    bytes_in_use.at(device).reset_peak();
  }
  std::pair<std::size_t, std::size_t> getMemoryInfo(
      at::DeviceIndex device) override {
    const std::scoped_lock lock(mutex);
    return {capacity - std::min(capacity, bytes_in_use.at(device).current),
            capacity};
  }
};

void FreePinned(void* data) { c10::free_cpu(data); }

class PinnedMemory : public c10::Allocator {
 public:
  c10::DataPtr allocate(std::size_t size) override {
    void* const data = c10::alloc_cpu(size);
    return {data, data, &FreePinned, at::kCPU};
  }
  void copy_data(void* to, const void* from, std::size_t size) const override {
    default_copy_data(to, from, size);
  }
};

// A seed and a count of operations, as CUDA's is.
class Generator : public c10::GeneratorImpl {
 public:
  explicit Generator(at::Device device)
      : GeneratorImpl(device,
                      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  void set_current_seed(std::uint64_t seed) override { state_ = {seed, 0}; }
  std::uint64_t current_seed() const override { return state_[0]; }
  std::uint64_t seed() override { return state_[0]; }
  void set_offset(std::uint64_t offset) override { state_[1] = offset; }
  std::uint64_t get_offset() const override { return state_[1]; }
  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    TORCH_CHECK(state.numel() == sizeof(state_), "RNG state is wrong size");
    std::memcpy(state_.data(), state.data(), sizeof(state_));
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::Tensor state = at::empty({sizeof(state_)}, at::kByte);
    std::memcpy(state.mutable_data_ptr(), state_.data(), sizeof(state_));
    return state.getIntrusivePtr();
  }

 private:
  Generator* clone_impl() const override {
    auto* const clone = new Generator(device());
    clone->state_ = state_;
    return clone;
  }

  std::array<std::uint64_t, 2> state_ = {};
};

// An event is the number of side copies that came before it.
class Streams : public c10::impl::DeviceGuardImplInterface {
 public:
  at::DeviceType type() const override { return kType; }
  at::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  at::Device getDevice() const override { return {kType, current_device}; }
  void setDevice(at::Device device) const override { exchangeDevice(device); }
  at::Device exchangeDevice(at::Device device) const override {
    TORCH_CHECK(device.has_index() && device.index() < kDevices, "there is no ",
                device);
    return {kType, std::exchange(current_device, device.index())};
  }
  void uncheckedSetDevice(at::Device device) const noexcept override {
    current_device = device.index();
  }
  c10::Stream getStream(at::Device device) const override {
    return StreamOf(device, current_stream);
  }
  c10::Stream getDefaultStream(at::Device device) const override {
    return StreamOf(device, 0);
  }
  c10::Stream getStreamFromGlobalPool(at::Device device, bool) const override {
    return StreamOf(device, 1);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return StreamOf(stream.device(),
                    std::exchange(current_stream, stream.id()));
  }
  void record(void** event, const c10::Stream& stream, at::DeviceIndex,
              c10::EventFlag) const override {
    if (*event == nullptr) *event = new std::int64_t;
    *static_cast<std::int64_t*>(*event) =
        stream.id() == 0 ? 0 : side_copies.load();
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event == nullptr || stream.id() != 0) return;
    ordered_copies =
        std::max(ordered_copies.load(), *static_cast<std::int64_t*>(event));
  }
  void destroyEvent(void* event, at::DeviceIndex) const noexcept override {
    delete static_cast<std::int64_t*>(event);
  }
  void synchronizeDevice(at::DeviceIndex) const override {
    NoteWait("synchronize");
  }

 private:
  c10::Stream StreamOf(at::Device device, c10::StreamId id) const {
    return c10::Stream(c10::Stream::UNSAFE,
                       device.has_index() ? device : getDevice(), id);
  }
};

class Hooks : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(at::DeviceIndex) const override { return true; }
  at::DeviceIndex deviceCount() const override { return kDevices; }
  at::Allocator* getPinnedMemoryAllocator() const override { return &pinned_; }
  const at::Generator& getDefaultGenerator(
      at::DeviceIndex index) const override {
    return generators_.at(index < 0 ? current_device : index);
  }

 private:
  mutable PinnedMemory pinned_;
  std::array<at::Generator, kDevices> generators_ = {
      at::make_generator<Generator>(at::Device(kType, 0)),
      at::make_generator<Generator>(at::Device(kType, 1))};
};

}  // namespace

void Install() {
  static auto* const kMemory = new DeviceMemory;
  static auto* const kStreams = new Streams;
  static auto* const kHooks = new Hooks;
  c10::register_privateuse1_backend("testgpu");
  c10::SetAllocator(kType, kMemory);
  const c10::impl::DeviceGuardImplRegistrar registrar(kType, kStreams);
  at::RegisterPrivateUse1HooksInterface(kHooks);
  RegisterKernels();
}

std::vector<std::string> TakeWaits() {
  const std::scoped_lock lock(mutex);
  return std::exchange(waits, {});
}

std::int64_t SideStreamCopies() { return side_copies; }

void SetCapacity(std::int64_t bytes) {
  const std::scoped_lock lock(mutex);
  capacity = bytes;
}

void NoteWait(const std::string& operation) {
  const std::scoped_lock lock(mutex);
  waits.push_back(operation);
}

void NoteCopyToDevice(bool is_asynchronous) {
  if (!is_asynchronous) {
    NoteWait("a blocking copy to the device");
  } else if (current_stream != 0) {
    ++side_copies;
  }
}

void CheckStreamOrder(const std::string& operation) {
  TORCH_CHECK(current_stream != 0 || ordered_copies == side_copies, operation,
              " does not wait for a copy on the side stream");
}

bool IsPinned(const c10::Storage& storage) {
  return storage.data_ptr().get_deleter() == &FreePinned;
}

std::uint64_t DrawSeed(at::Device device) {
  constexpr std::uint64_t kSpacing = 0x9e3779b97f4a7c15;
  at::Generator generator = at::globalContext().defaultGenerator(device);
  generator.set_offset(generator.get_offset() + 1);
  return generator.current_seed() + kSpacing * generator.get_offset();
}

}  // namespace sconce::internal::fake_gpu
