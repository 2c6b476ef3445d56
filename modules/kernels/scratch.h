#ifndef SCONCE_MODULES_KERNELS_SCRATCH_H_
#define SCONCE_MODULES_KERNELS_SCRATCH_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>

namespace sconce::internal::kernels {

// Working memory that only grows, for a kernel to keep as a thread_local.
class Scratch {
 public:
  // Uninitialised, aligned to a cache line, and valid until the next call.
  float* Floats(std::int64_t count) {
    if (count > capacity_) {
      data_.reset(static_cast<float*>(::operator new(
          static_cast<std::size_t>(count) * sizeof(float), kAlignment)));
      capacity_ = count;
    }
    return data_.get();
  }

 private:
  static constexpr std::align_val_t kAlignment{64};

  struct Free {
    void operator()(float* data) const { ::operator delete(data, kAlignment); }
  };

  std::unique_ptr<float, Free> data_;
  std::int64_t capacity_ = 0;
};

}  // namespace sconce::internal::kernels

#endif  // SCONCE_MODULES_KERNELS_SCRATCH_H_
