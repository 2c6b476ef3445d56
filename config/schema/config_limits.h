// The limits that docs/config.md states.

#ifndef SCONCE_CONFIG_SCHEMA_CONFIG_LIMITS_H_
#define SCONCE_CONFIG_SCHEMA_CONFIG_LIMITS_H_

#include <cstddef>
#include <string_view>

namespace sconce {

// Of one file, text or override; and of all that links copy, together.
inline constexpr std::size_t kMaxConfigBytes = std::size_t{1} << 20;
// Of a resolved config as it is printed, which defaults, layout and further
// files make larger than any of its sources.
inline constexpr std::size_t kMaxPrintedBytes = std::size_t{16} << 20;
// The first line of a printed config that is larger than kMaxConfigBytes. Such
// a text loads up to twice kMaxPrintedBytes, since a run may add to its config.
inline constexpr std::string_view kLargeConfigLine =
    "# A resolved config, which may exceed the limit on one file.\n";
// Of messages inside messages, and of links that lead to links.
inline constexpr int kMaxConfigDepth = 64;
inline constexpr std::size_t kMaxBaseFiles = 64;
inline constexpr int kMaxMapEntries = 1000;
inline constexpr std::size_t kMaxMapKeyBytes = 256;
inline constexpr std::size_t kMaxSweepRuns = 10'000;

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_CONFIG_LIMITS_H_
