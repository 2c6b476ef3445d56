#ifndef SCONCE_CHECKPOINT_STORE_SNAPSHOT_H_
#define SCONCE_CHECKPOINT_STORE_SNAPSHOT_H_

#include <cstddef>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sconce/checkpoint/checkpoint.h"

namespace sconce {

// This is memory for one copy of a checkpoint, kept from one copy to the next
// so that only the first pays for its pages.
class SnapshotBuffer {
 public:
  SnapshotBuffer() = default;
  ~SnapshotBuffer();
  SnapshotBuffer(const SnapshotBuffer&) = delete;
  SnapshotBuffer& operator=(const SnapshotBuffer&) = delete;

  // Copies the tensors, from any device, into contiguous ones on the CPU. Tied
  // ones stay tied. The result is valid until the next call.
  absl::StatusOr<Checkpoint> Take(const Checkpoint& live);

  // Sets aside the memory that `Take` would fill, and returns it untouched.
  absl::StatusOr<std::span<char>> MakeRoomFor(const Checkpoint& live);

 private:
  absl::Status Reserve(std::size_t bytes);
  void Free();

  std::span<char> memory_;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_SNAPSHOT_H_
