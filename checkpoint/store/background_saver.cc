#include "sconce/checkpoint/store/background_saver.h"

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>

#include "sconce/base/logging.h"
#include "sconce/base/status.h"
#include "sconce/checkpoint/store/pages.h"

namespace sconce {

BackgroundSaver::~BackgroundSaver() {
  const bool seen = result_seen_;
  const absl::Status result = Wait();
  if (!result.ok() && !seen) {
    LOG(ERROR) << "A checkpoint's save failed: " << result.message();
  }
}

absl::Status BackgroundSaver::Start(const Checkpoint& live, Write write) {
  ABSL_RETURN_IF_ERROR(Wait());
  ABSL_ASSIGN_OR_RETURN(Checkpoint snapshot, buffer_.Take(live));
  writing_ = true;
  absl::Status started = CatchAsStatus([&] {
    thread_ = std::thread(
        [this, snapshot = std::move(snapshot), write = std::move(write)] {
          result_ = CatchAsStatus([&] { return write(snapshot); });
          writing_ = false;
        });
  });
  if (!started.ok()) writing_ = false;
  return WithContext(started, "cannot start the thread that saves checkpoints");
}

absl::Status BackgroundSaver::Reserve(const Checkpoint& live) {
  if (thread_.joinable()) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::span<char> memory,
                        buffer_.MakeRoomFor(live));
  return CatchAsStatus([&] {
    thread_ = std::thread([memory] {
      // A piece at a time, since each call holds up the process's own mmaps.
      for (std::size_t at = 0; at < memory.size(); at += kHugePageBytes) {
        MapPagesNow(
            memory.subspan(at, std::min(kHugePageBytes, memory.size() - at)));
      }
    });
  });
}

absl::Status BackgroundSaver::status() {
  if (writing_) return absl::OkStatus();
  result_seen_ = true;
  return result_;
}

absl::Status BackgroundSaver::Wait() {
  if (thread_.joinable()) thread_.join();
  result_seen_ = false;
  return std::exchange(result_, absl::OkStatus());
}

}  // namespace sconce
