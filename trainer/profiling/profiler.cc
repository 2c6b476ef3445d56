#include "sconce/trainer/profiling/profiler.h"

#include <torch/csrc/autograd/profiler_kineto.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "sconce/base/status.h"
#include "sconce/trainer/device/gpus.h"
#include "sconce/trainer/profiling/sections.h"

namespace sconce::internal {
namespace {

namespace kineto = torch::autograd::profiler;

using Row = std::pair<std::string, TimeSpent>;

std::string FormatTable(const std::string& heading, std::vector<Row> rows,
                        double total_seconds) {
  constexpr std::size_t kMostRows = 25;
  std::ranges::stable_sort(rows, std::greater(),
                           [](const Row& row) { return row.second.seconds; });
  rows.resize(std::min(rows.size(), kMostRows));
  std::string text = absl::StrFormat("%-40s %9s %11s %11s %6s", heading,
                                     "calls", "total ms", "mean us", "share");
  for (const auto& [name, spent] : rows) {
    absl::StrAppendFormat(
        &text, "\n%-40.40s %9d %11.3f %11.1f %5.1f%%", name, spent.calls,
        1e3 * spent.seconds,
        1e6 * spent.seconds / static_cast<double>(spent.calls),
        100 * spent.seconds / total_seconds);
  }
  return text;
}

class SectionProfiler : public Profiler {
 public:
  SectionProfiler() { TimedSection::CollectInto(&times_); }
  ~SectionProfiler() override { TimedSection::CollectInto(nullptr); }

  std::string Finish() override {
    TimedSection::CollectInto(nullptr);
    return FormatTable(
        "Section", {times_.begin(), times_.end()},
        std::chrono::duration<double>(TimedSection::Clock::now() - start_)
            .count());
  }

 private:
  TimeBySection times_;
  TimedSection::Clock::time_point start_ = TimedSection::Clock::now();
};

// Each operator's time, less that of the operators that it called.
std::map<std::string, TimeSpent> OwnTimes(
    const std::vector<kineto::KinetoEvent>& events) {
  std::vector<const kineto::KinetoEvent*> ordered;
  ordered.reserve(events.size());
  for (const kineto::KinetoEvent& event : events) {
    if (event.deviceType() == at::kCPU) ordered.push_back(&event);
  }
  std::ranges::stable_sort(ordered, {}, [](const kineto::KinetoEvent* event) {
    return std::tuple(event->startThreadId(), event->startNs(),
                      ~event->durationNs());
  });
  std::map<std::string, TimeSpent> times;
  std::vector<const kineto::KinetoEvent*> callers;
  for (const kineto::KinetoEvent* event : ordered) {
    while (!callers.empty() &&
           (callers.back()->startThreadId() != event->startThreadId() ||
            callers.back()->startNs() + callers.back()->durationNs() <=
                event->startNs())) {
      callers.pop_back();
    }
    const double seconds = 1e-9 * static_cast<double>(event->durationNs());
    times[event->name()].seconds += seconds;
    ++times[event->name()].calls;
    if (!callers.empty()) times[callers.back()->name()].seconds -= seconds;
    callers.push_back(event);
  }
  return times;
}

std::map<std::string, TimeSpent> KernelTimes(
    const std::vector<kineto::KinetoEvent>& events) {
  std::map<std::string, TimeSpent> times;
  for (const kineto::KinetoEvent& event : events) {
    if (event.deviceType() == at::kCPU) continue;
    times[event.name()].seconds +=
        1e-9 * static_cast<double>(event.durationNs());
    ++times[event.name()].calls;
  }
  return times;
}

std::string FormatShares(const std::string& heading,
                         const std::map<std::string, TimeSpent>& times) {
  double total = 0;
  for (const auto& [name, spent] : times) total += spent.seconds;
  return FormatTable(heading, {times.begin(), times.end()}, total);
}

// Records three steps, after two that warm the caches up. A shorter run gets
// its last step.
class OperatorProfiler : public Profiler {
 public:
  OperatorProfiler(std::filesystem::path trace_path, at::Device device)
      : trace_path_(std::move(trace_path)), device_(device) {}
  ~OperatorProfiler() override {
    CatchAsStatus([&] { Stop(); }).IgnoreError();
  }

  void BeginStep() override {
    if (steps_ > kWarmUpSteps) return;
    const kineto::ProfilerConfig config(kineto::ProfilerState::KINETO);
    std::set activities = {kineto::ActivityType::CPU};
    if (device_.is_cuda()) activities.insert(kineto::ActivityType::CUDA);
    kineto::prepareProfiler(config, activities);
    kineto::enableProfiler(config, activities);
    recording_ = true;
  }

  void EndStep() override {
    ++steps_;
    if (steps_ <= kWarmUpSteps || steps_ == kWarmUpSteps + kRecordedSteps)
      Stop();
  }

  std::string Finish() override {
    Stop();
    return table_;
  }

 private:
  static constexpr std::int64_t kWarmUpSteps = 2;
  static constexpr std::int64_t kRecordedSteps = 3;

  void Stop() {
    if (!std::exchange(recording_, false)) return;
    // Kernels that are still queued would be missing.
    CatchAsStatus([&] { WaitFor(device_); }).IgnoreError();
    const auto result = kineto::disableProfiler();
    table_ = FormatShares("Operator (own time)", OwnTimes(result->events()));
    if (const auto kernels = KernelTimes(result->events()); !kernels.empty())
      table_ += "\n\n" + FormatShares("GPU kernel or copy", kernels);
    if (!trace_path_.empty()) result->save(trace_path_.string());
  }

  std::filesystem::path trace_path_;
  at::Device device_;
  std::int64_t steps_ = 0;
  bool recording_ = false;
  std::string table_ = "No step was profiled.";
};

}  // namespace

std::unique_ptr<Profiler> Profiler::Create(TrainerConfig::Profiler kind,
                                           std::filesystem::path trace_path,
                                           at::Device device) {
  if (kind == TrainerConfig::SIMPLE) return std::make_unique<SectionProfiler>();
  if (kind == TrainerConfig::PYTORCH)
    return std::make_unique<OperatorProfiler>(std::move(trace_path), device);
  return nullptr;
}

}  // namespace sconce::internal
