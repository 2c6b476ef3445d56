// These types hold what a smoke run is asked, and what it finds.

#ifndef SCONCE_TOOLS_SMOKE_CLI_RESULT_H_
#define SCONCE_TOOLS_SMOKE_CLI_RESULT_H_

#include <array>
#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

namespace sconce::internal::smoke {

struct Settings {
  // It is "cpu", "cuda", "cuda:N" or, until it is resolved, "auto".
  std::string device = "auto";
  // It is "fp32", "fp64", "bf16_mixed" or "fp16_mixed".
  std::string precision = "fp32";
  // Each entry gets this long.
  double timeout_seconds = 60;
};

// The checks run in this order.
inline constexpr std::array kChecks = {
    "build",  "forward",  "outputs",       "loss",       "gradients",
    "update", "learning", "repeatability", "checkpoint", "agreement"};

struct Result {
  std::string name;
  // Each check that began is "passed", "failed", or "skipped" if one does not
  // apply.
  std::map<std::string, std::string> checks;
  // Both are empty if the entry passed.
  std::string failed_check;
  std::string error;
  // Each is 0 if the entry failed before it was measured.
  std::int64_t parameters = 0;
  double step_seconds = 0;
  std::int64_t peak_memory_bytes = 0;
  // All its checks together took this long.
  double seconds = 0;

  bool passed() const { return failed_check.empty(); }
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Result, name, checks, failed_check, error,
                                   parameters, step_seconds, peak_memory_bytes,
                                   seconds)

// Returns JSON, on one line by default. Bytes that are not UTF-8 are replaced.
inline std::string Dump(const nlohmann::json& value, int indent = -1) {
  return value.dump(indent, ' ', false,
                    nlohmann::json::error_handler_t::replace);
}

}  // namespace sconce::internal::smoke

#endif  // SCONCE_TOOLS_SMOKE_CLI_RESULT_H_
