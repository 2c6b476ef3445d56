#include "sconce/trainer/logging/progress_bar.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sconce/trainer/logging/speed.h"

namespace sconce::internal {
namespace {

using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

std::string FormatTime(double seconds) {
  constexpr double kLongest = 9999 * 3600;
  const std::int64_t whole = std::llround(std::min(seconds, kLongest));
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60,
                         whole % 60);
}

}  // namespace

ProgressBar::ProgressBar(Console& console, std::int64_t first_step,
                         std::optional<std::int64_t> total_steps,
                         Clock::time_point now)
    : console_(console),
      first_step_(first_step),
      total_steps_(total_steps),
      start_(now),
      last_shown_(now),
      on_terminal_(console.terminal_width() > 0) {}

void ProgressBar::Update(const Progress& progress, const Metrics& line,
                         bool validated, Clock::time_point now) {
  if (line.contains("train/loss")) {
    loss_ = "  " + FormatMetrics({{"loss", line.at("train/loss")}});
  }
  if (line.contains("lr")) lr_ = absl::StrFormat("  lr %.2g", line.at("lr"));
  if (validated) {
    Metrics shown = line;
    std::erase_if(shown, [](const auto& metric) {
      return !metric.first.starts_with("val/") ||
             std::ranges::count(metric.first, '/') > 1;
    });
    console_.Say(absl::StrCat(
        Place(progress), loss_, shown.empty() ? "" : "  ", FormatMetrics(shown),
        on_terminal_ ? "" : speed_ + Pace(progress, now)));
  } else if (now - last_shown_ < (on_terminal_ ? 100ms : 10s)) {
    return;
  } else if (!on_terminal_) {
    console_.Say(
        absl::StrCat(Place(progress), loss_, lr_, speed_, Pace(progress, now)));
  }
  if (on_terminal_) console_.ShowTransient(Bar(progress, now));
  last_shown_ = now;
}

void ProgressBar::SetSpeed(const Metrics& speed) {
  const bool has_tokens = speed.contains(kTokenRateName);
  const double rate = speed.at(has_tokens ? kTokenRateName : kSampleRateName);
  speed_ = absl::StrFormat("  %.*f %s/s", rate < 10 ? 2 : 0, rate,
                           has_tokens ? "tokens" : "samples");
  if (speed.contains(kShareOfPeakName)) {
    absl::StrAppendFormat(&speed_, "  %.0f%% of peak",
                          100 * speed.at(kShareOfPeakName));
  }
}

std::string ProgressBar::Place(const Progress& progress) const {
  return absl::StrCat("epoch ", progress.epoch_of_last_step(), "  step ",
                      progress.step,
                      total_steps_ ? absl::StrCat("/", *total_steps_) : "");
}

std::string ProgressBar::Pace(const Progress& progress,
                              Clock::time_point now) const {
  const double rate = static_cast<double>(progress.step - first_step_) /
                      std::chrono::duration<double>(now - start_).count();
  std::string text = absl::StrFormat("  %.*f steps/s", rate < 10 ? 2 : 0, rate);
  if (total_steps_.has_value()) {
    const auto left = static_cast<double>(*total_steps_ - progress.step);
    absl::StrAppend(&text, "  ", FormatTime(left / rate), " left");
  }
  return text;
}

std::string ProgressBar::Bar(const Progress& progress,
                             Clock::time_point now) const {
  constexpr int kNarrowest = 8;
  constexpr int kWidest = 30;
  // A line that fills the last column would wrap.
  const int room = std::max(console_.terminal_width() - 1, 0);
  std::string text = absl::StrCat(Place(progress), loss_, Pace(progress, now));
  const auto spare = [&] { return room - static_cast<int>(text.size()) - 3; };
  for (const std::string& extra : {lr_, speed_}) {
    if (spare() - static_cast<int>(extra.size()) >= kWidest / 2) text += extra;
  }
  const int cells = std::min(spare(), kWidest);
  if (!total_steps_.has_value() || cells < kNarrowest) {
    return text.substr(0, room);
  }
  const int done = static_cast<int>(cells * static_cast<double>(progress.step) /
                                    static_cast<double>(*total_steps_));
  return absl::StrCat("[", std::string(done, '#'),
                      std::string(cells - done, '-'), "] ", text);
}

}  // namespace sconce::internal
