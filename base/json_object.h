#ifndef SCONCE_BASE_JSON_OBJECT_H_
#define SCONCE_BASE_JSON_OBJECT_H_

#include <cstdint>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

#include "absl/status/statusor.h"

namespace sconce::internal {

inline constexpr std::uint64_t kMostJsonBytes = 128 << 20;
inline constexpr int kMostJsonDepth = 64;

// Returns the value at `key`, or `otherwise` if that is absent or null.
template <typename T>
T ValueOr(const nlohmann::json& object, const char* key, T otherwise) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return otherwise;
  return found->get<T>();
}

// Whether JSON text is nested beyond that limit.
bool NestsTooDeep(std::string_view text);

// Parses a file of settings, which must be one object within those limits.
// Errors start with `name`.
absl::StatusOr<nlohmann::json> ParseJsonObject(std::string_view bytes,
                                               std::string_view name);

// A missing file gives an empty object.
absl::StatusOr<nlohmann::json> ReadJsonObject(
    const std::filesystem::path& path);

}  // namespace sconce::internal

#endif  // SCONCE_BASE_JSON_OBJECT_H_
