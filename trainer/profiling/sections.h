#ifndef SCONCE_TRAINER_PROFILING_SECTIONS_H_
#define SCONCE_TRAINER_PROFILING_SECTIONS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <string_view>

namespace sconce::internal {

struct TimeSpent {
  double seconds = 0;
  std::int64_t calls = 0;
};

using TimeBySection = std::map<std::string_view, TimeSpent>;

// Times its scope, if this thread's sections are being collected. Otherwise it
// costs a branch. Sections should not nest.
class TimedSection {
 public:
  using Clock = std::chrono::steady_clock;

  // Null stops collecting.
  static void CollectInto(TimeBySection* times) { collected = times; }

  // `name` must be a literal.
  explicit TimedSection(std::string_view name) {
    if (collected == nullptr) return;
    spent_ = &(*collected)[name];
    start_ = Clock::now();
  }

  ~TimedSection() {
    if (spent_ == nullptr) return;
    spent_->seconds +=
        std::chrono::duration<double>(Clock::now() - start_).count();
    ++spent_->calls;
  }

  TimedSection(const TimedSection&) = delete;
  TimedSection& operator=(const TimedSection&) = delete;

 private:
  static inline thread_local TimeBySection* collected = nullptr;
  TimeSpent* spent_ = nullptr;
  Clock::time_point start_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_PROFILING_SECTIONS_H_
