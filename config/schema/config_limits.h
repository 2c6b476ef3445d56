// docs/config.md states these limits.

#ifndef SCONCE_CONFIG_SCHEMA_CONFIG_LIMITS_H_
#define SCONCE_CONFIG_SCHEMA_CONFIG_LIMITS_H_

#include <cstddef>
#include <string_view>

namespace sconce {

// This limits one file, text or override, and the sum of what links copy.
inline constexpr std::size_t kMaxConfigBytes = std::size_t{1} << 20;
// This limits a resolved config as it is printed, which defaults, layout and
// further files make larger than any of its sources.
inline constexpr std::size_t kMaxPrintedBytes = std::size_t{16} << 20;
// This line starts a printed config that is larger than kMaxConfigBytes. Such a
// text loads up to twice kMaxPrintedBytes, since a run may add to its config.
inline constexpr std::string_view kLargeConfigLine =
    "# A resolved config, which may exceed the limit on one file.\n";
// This limits messages inside messages, and links that lead to links.
inline constexpr int kMaxConfigDepth = 64;
inline constexpr std::size_t kMaxBaseFiles = 64;
inline constexpr int kMaxMapEntries = 1000;
inline constexpr std::size_t kMaxMapKeyBytes = 256;
inline constexpr std::size_t kMaxSweepRuns = 10'000;

}  // namespace sconce

#endif  // SCONCE_CONFIG_SCHEMA_CONFIG_LIMITS_H_
