#ifndef SCONCE_CHECKPOINT_STORE_BACKGROUND_SAVER_H_
#define SCONCE_CHECKPOINT_STORE_BACKGROUND_SAVER_H_

#include <atomic>
#include <functional>
#include <thread>

#include "absl/status/status.h"
#include "sconce/checkpoint/checkpoint.h"
#include "sconce/checkpoint/store/snapshot.h"

namespace sconce {

// Runs one write at a time, on a snapshot and in a thread of its own. One
// thread calls it.
class BackgroundSaver {
 public:
  using Write = std::function<absl::Status(const Checkpoint& snapshot)>;

  BackgroundSaver() = default;
  // Waits, and logs an error that nobody has seen.
  ~BackgroundSaver();

  // Waits for the last write. Unless that failed, copies `live` and starts the
  // next.
  absl::Status Start(const Checkpoint& live, Write write);

  // Starts to map the memory for a copy of `live`, unless the thread is in use.
  absl::Status Reserve(const Checkpoint& live);

  // Returns the last write's error, if it has ended with one that `Wait` has
  // yet to return.
  absl::Status status();

  absl::Status Wait();

 private:
  SnapshotBuffer buffer_;
  std::thread thread_;
  // The thread owns `result_` while this is set.
  std::atomic<bool> writing_ = false;
  absl::Status result_;
  bool result_seen_ = false;
};

}  // namespace sconce

#endif  // SCONCE_CHECKPOINT_STORE_BACKGROUND_SAVER_H_
