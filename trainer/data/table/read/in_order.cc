#include "sconce/trainer/data/table/read/in_order.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "sconce/base/cgroup.h"

namespace sconce::internal {
namespace {

class Jobs {
 public:
  explicit Jobs(absl::FunctionRef<absl::StatusOr<ParallelPart>()> next)
      : next_(next) {}

  // Returns false if there are no more jobs to run.
  bool RunOne() {
    std::unique_lock taking(take_mutex_);
    if (is_over_) return false;
    const std::int64_t number = taken_++;
    absl::Status status;
    std::exception_ptr thrown;
    SerialPart finish;
    try {
      absl::StatusOr<ParallelPart> work = next_();
      status = work.status();
      if (work.ok() && *work != nullptr) {
        taking.unlock();
        finish = (*work)();
      }
    } catch (...) {
      thrown = std::current_exception();
    }
    if (finish == nullptr) is_over_ = true;
    if (taking.owns_lock()) taking.unlock();

    std::unique_lock turn(turn_mutex_);
    turn_changed_.wait(turn, [&] { return finished_ == number; });
    if (status_.ok() && thrown_ == nullptr) {
      try {
        status_ = finish == nullptr ? status : finish();
        thrown_ = thrown;
      } catch (...) {
        thrown_ = std::current_exception();
      }
      if (!status_.ok() || thrown_ != nullptr) is_over_ = true;
    }
    ++finished_;
    turn_changed_.notify_all();
    return !is_over_;
  }

  absl::Status Result() const {
    if (thrown_ != nullptr) std::rethrow_exception(thrown_);
    return status_;
  }

 private:
  absl::FunctionRef<absl::StatusOr<ParallelPart>()> next_;
  std::atomic<bool> is_over_ = false;
  std::mutex take_mutex_;
  std::int64_t taken_ = 0;
  std::mutex turn_mutex_;
  std::condition_variable turn_changed_;
  std::int64_t finished_ = 0;
  absl::Status status_;
  std::exception_ptr thrown_;
};

}  // namespace

absl::Status RunInOrder(
    absl::FunctionRef<absl::StatusOr<ParallelPart>()> next) {
  Jobs jobs(next);
  const auto work = [&] {
    while (jobs.RunOne()) {
    }
  };
  // So few jobs are not worth a thread.
  if (jobs.RunOne() && jobs.RunOne()) {
    std::vector<std::jthread> helpers;
    const int cores = std::min(UsableProcessors(), 8);
    try {
      while (std::ssize(helpers) + 1 < cores) helpers.emplace_back(work);
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch)
      // The threads that there are do all of the work.
    }
    work();
  }
  return jobs.Result();
}

}  // namespace sconce::internal
