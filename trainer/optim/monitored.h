#ifndef SCONCE_TRAINER_OPTIM_MONITORED_H_
#define SCONCE_TRAINER_OPTIM_MONITORED_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sconce/base/status.h"
#include "sconce/trainer/progress.h"

namespace sconce::internal {

// For a config with a `monitor` and a `mode`. A default of MIN would quietly
// take an accuracy's worst value for its best.
template <typename Config>
absl::Status CheckMode(const Config& config) {
  if (config.has_mode() || absl::StrContains(config.monitor(), "loss")) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat("set mode to MIN or MAX, to say which end of ",
                   config.monitor(), " is best"));
}

// The metric that the config's `field` names. Throws StatusError if there is no
// such, listing those that there are.
inline double MonitoredValue(const Metrics& metrics, const std::string& name,
                             std::string_view field) {
  if (const auto found = metrics.find(name); found != metrics.end())
    return found->second;
  const auto key = [](std::string* out, const auto& metric) {
    out->append(metric.first);
  };
  throw StatusError(absl::InvalidArgumentError(absl::StrCat(
      field, ": this run has no \"", name, "\"; ",
      metrics.empty() ? "it does not validate"
                      : "it has " + absl::StrJoin(metrics, ", ", key))));
}

}  // namespace sconce::internal

#endif  // SCONCE_TRAINER_OPTIM_MONITORED_H_
