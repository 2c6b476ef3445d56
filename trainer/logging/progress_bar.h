#ifndef SCONCE_TRAINER_LOGGING_PROGRESS_BAR_H_
#define SCONCE_TRAINER_LOGGING_PROGRESS_BAR_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "sconce/trainer/logging/console.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

// Shows the loss, the pace and the time left: as a bar on a terminal, and
// elsewhere as a line every ten seconds. Each validation gets a line that
// stays.
class ProgressBar {
 public:
  using Clock = std::chrono::steady_clock;

  ProgressBar(Console& console, std::int64_t first_step,
              std::optional<std::int64_t> total_steps, Clock::time_point now);

  // Call it after each step. `line` is what the step logged, if anything.
  void Update(const Progress& progress, const Metrics& line, bool validated,
              Clock::time_point now);

  // Shows what a SpeedMeter measured, from the next update on.
  void SetSpeed(const Metrics& speed);

 private:
  std::string Place(const Progress& progress) const;
  std::string Pace(const Progress& progress, Clock::time_point now) const;
  std::string Bar(const Progress& progress, Clock::time_point now) const;

  Console& console_;
  std::int64_t first_step_;
  std::optional<std::int64_t> total_steps_;
  Clock::time_point start_;
  Clock::time_point last_shown_;
  bool on_terminal_;
  // The last loss that was logged, ready to print.
  std::string loss_;
  std::string lr_;
  std::string speed_;
};

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_LOGGING_PROGRESS_BAR_H_
