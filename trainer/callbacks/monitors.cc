// Callbacks that only log.

#include <sys/resource.h>
#include <unistd.h>

#include <chrono>
#include <ctime>
#include <fstream>
#include <string>
#include <utility>

#include "sconce/modules/logger.h"
#include "sconce/registry/registry.h"
#include "sconce/trainer/callback.h"
#include "sconce/trainer/callbacks/monitors.pb.h"
#include "sconce/trainer/device/memory.h"

namespace sconce {
namespace {

class RateMonitor : public Callback {
 public:
  using Config = RateMonitorConfig;

  explicit RateMonitor(Config config) : config_(std::move(config)) {}

  void OnStepStart(RunHandle& run) override {
    if (!Logger::enabled()) return;
    const Logger logger("");
    for (const ParameterGroup& group : run.groups()) {
      const std::string name = "lr-" + group.name;
      logger.Scalar(name, group.lr);
      if (config_.log_momentum() && group.momentum.has_value())
        logger.Scalar(name + "-momentum", *group.momentum);
      if (config_.log_weight_decay())
        logger.Scalar(name + "-weight_decay", group.weight_decay);
    }
  }

 private:
  Config config_;
};

class DeviceStats : public Callback {
 public:
  using Config = DeviceStatsConfig;
  using Clock = std::chrono::steady_clock;

  explicit DeviceStats(const Config& /*config*/) {}

  void OnStepEnd(RunHandle& run) override {
    if (!Logger::enabled()) return;
    constexpr double kKib = 1024;
    const Logger logger("device");
    for (const auto& [name, mib] :
         internal::GpuMemoryMetrics(run.model().device()))
      logger.Scalar("gpu_" + name, mib);
    double mapped_pages = 0;
    double resident_pages = 0;
    if (std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages) {
      logger.Scalar("resident_mib",
                    resident_pages * getpagesize() / kKib / kKib);
    }
    rusage usage = {};
    getrusage(RUSAGE_SELF, &usage);
    logger.Scalar("peak_resident_mib",
                  static_cast<double>(usage.ru_maxrss) / kKib);

    const std::clock_t former_ticks = std::exchange(ticks_, std::clock());
    const Clock::time_point former_time = std::exchange(time_, Clock::now());
    const double busy =
        static_cast<double>(ticks_ - former_ticks) / CLOCKS_PER_SEC;
    logger.Scalar(
        "cpu_percent",
        100 * busy /
            std::chrono::duration<double>(time_ - former_time).count());
  }

 private:
  std::clock_t ticks_ = std::clock();
  Clock::time_point time_ = Clock::now();
};

SCONCE_REGISTER(Callback, RateMonitor);
SCONCE_REGISTER(Callback, DeviceStats);

}  // namespace
}  // namespace sconce
