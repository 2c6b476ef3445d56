// Short ways for tests to make a TestConfig.

#ifndef SCONCE_CONFIG_TESTING_LOADING_H_
#define SCONCE_CONFIG_TESTING_LOADING_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sconce/config/load.h"
#include "sconce/config/testing/config.pb.h"  // IWYU pragma: export

namespace sconce {

absl::StatusOr<TestConfig> LoadRequest(const ConfigRequest& request);

// Loads texts named "a", "b" and so on, with "/project" as the working folder.
absl::StatusOr<TestConfig> Load(const std::vector<std::string>& texts,
                                const std::vector<std::string>& overrides = {});

// The field's value on one line, or "unset"; or else the load's error.
std::string Show(const absl::StatusOr<TestConfig>& config,
                 std::string_view field);

// The load's error, or "loaded".
std::string ErrorOf(const absl::StatusOr<TestConfig>& config);

// Parses with Protobuf's own parser: no defaults and no checks.
TestConfig Raw(const std::string& text);

}  // namespace sconce

#endif  // SCONCE_CONFIG_TESTING_LOADING_H_
