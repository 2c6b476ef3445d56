#ifndef SCONCE_TRAINER_SETUP_MEMORY_BUDGET_H_
#define SCONCE_TRAINER_SETUP_MEMORY_BUDGET_H_

#include <c10/core/Allocator.h>

#include <cstdint>

namespace sconce::internal {

// The bytes that this process can still take, under its cgroup's limit too.
std::int64_t FreeMemory();

// While it lives, making tensors on the CPU that together hold more than
// `bytes` throws c10::OutOfMemoryError. Linux would grant the memory, and kill
// the process when it is used. One may exist at a time.
class MemoryBudget {
 public:
  explicit MemoryBudget(std::int64_t bytes);
  ~MemoryBudget();

  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;

  // Whether it has refused a tensor.
  bool exceeded() const;

 private:
  c10::Allocator* former_;
  std::int64_t former_refusals_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_SETUP_MEMORY_BUDGET_H_
